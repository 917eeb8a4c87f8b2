import json
import shutil
import subprocess
from pathlib import Path

import pytest

DOCKER = Path(__file__).parents[2] / "docker"


@pytest.mark.skipif(not shutil.which("docker-compose"), reason="docker-compose is not on the PATH")
def test_compose_has_no_default_secret_and_keeps_ports_on_loopback(tmp_path):
    def config(secrets):
        files = ("-f", DOCKER / "compose.yaml", "-f", DOCKER / "compose.gpu.yaml")
        command = ["docker-compose", *files, "--env-file", secrets, "config", "--format=json"]
        return subprocess.run(command, capture_output=True, text=True)

    assert "make-env.sh" in config("/dev/null").stderr
    subprocess.run([DOCKER / "make-env.sh", tmp_path / "secrets"], check=True)
    services = json.loads(config(tmp_path / "secrets").stdout)["services"]
    ports = [port for service in services.values() for port in service.get("ports", ())]
    assert {port["host_ip"] for port in ports} == {"127.0.0.1"}

"""Installs the Helm chart on a real API server, and runs each container's command in its image.

    .venv/bin/python -m benchmarks.deployment.chart

It needs the images of `images`, and helm, kubectl, kube-apiserver, etcd and openssl. The API server
is on loopback and has no node, so buildah stands in for one.
"""

import contextlib
import json
import os
import secrets
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import httpx
import yaml

from benchmarks.deployment.environments import FLIGHT, ROOT, expect, run, started
from benchmarks.deployment.images import container
from pipeline_runtime.cli.demo import flights as demo
from tests.support.services import LOOPBACK, free_ports, wait_for

CHART = ROOT / "docker/helm/headrace"
TOKEN = secrets.token_hex()
# What the image's user owns. Mounting these read-only leaves it no place that a pod would not have.
_WRITABLE = ("/home/headrace", "/opt/airflow", "/var/tmp")


@contextlib.contextmanager
def api_server(folder: Path) -> Iterator[dict[str, str]]:
    """Gives the variables that point helm and kubectl at it."""
    client, peer, own = (f"{LOOPBACK}:{port}" for port in free_ports(3))
    run("openssl", "genrsa", "-out", key := folder / "accounts.key", 2048)
    (folder / "users.csv").write_text(f"{TOKEN},admin,1,system:masters\n")
    etcd = ["etcd", f"--data-dir={folder}/etcd", f"--listen-peer-urls=http://{peer}"]
    etcd += [f"--{name}-client-urls=http://{client}" for name in ("listen", "advertise")]
    server = ["kube-apiserver", f"--etcd-servers=http://{client}", f"--cert-dir={folder}"]
    server += [f"--bind-address={LOOPBACK}", f"--secure-port={own.partition(':')[2]}"]
    server += [f"--advertise-address={LOOPBACK}", "--endpoint-reconciler-type=none"]
    server += [f"--service-account-{name}-file={key}" for name in ("key", "signing-key")]
    server += [f"--service-account-issuer=https://{own}", f"--token-auth-file={folder}/users.csv"]
    cluster = {"server": f"https://{own}", "certificate-authority": f"{folder}/apiserver.crt"}
    config = {
        "clusters": [{"name": "here", "cluster": cluster}],
        "users": [{"name": "admin", "user": {"token": TOKEN}}],
        "contexts": [{"name": "here", "context": {"cluster": "here", "user": "admin"}}],
        "current-context": "here",
    }
    (folder / "kubeconfig").write_text(json.dumps(config))
    variables = {**os.environ, "HOME": str(folder), "KUBECONFIG": str(folder / "kubeconfig")}

    def is_ready() -> bool:
        ask = ["kubectl", "get", "--raw=/readyz"]
        return subprocess.run(ask, env=variables, capture_output=True).returncode == 0

    with started(etcd, folder / "etcd.log"), started(server, folder / "api.log"):
        wait_for(is_ready, "the API server", pause=1)
        yield variables


def install(folder: Path, port: int) -> dict[str, Any]:
    """What the API server then holds, by kind."""
    spec = yaml.safe_load(Path(demo.lay_out(folder / "data")).read_text())
    spec["source"]["path"] = "/data/flights/{date}.csv"
    values = {
        "spec": yaml.safe_dump(spec | {"window": 7, "training": {"epochs": 2}}),
        "store": {"existingClaim": "store"},
        "volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}],
        "volumeMounts": [{"name": "data", "mountPath": "/data", "readOnly": True}],
        "server": {"image": "serve", "tokenSecret": {"name": "flights"}, "port": port},
        "nightly": {"enabled": True, "image": "airflow", "args": [f"--date={demo.DATE}", "--json"]},
    }
    values["server"]["args"] = [f"--host={LOOPBACK}"]  # here it shares the machine's network
    (given := folder / "values.yaml").write_text(yaml.safe_dump(values))
    expect("0 chart(s) failed" in run("helm", "lint", "--strict", CHART, "-f", given), "helm lint")
    with api_server(folder) as variables:
        strict = "pod-security.kubernetes.io/warn=restricted"
        run("kubectl", "label", "namespace", "default", strict, env=variables)
        run("helm", "install", "flights", CHART, "-f", given, env=variables)
        again = [
            "kubectl",
            "apply",
            "--dry-run=server",
            "--validate=strict",
            "--warnings-as-errors",
        ]
        (folder / "all.yaml").write_text(run("helm", "get", "manifest", "flights", env=variables))
        run(*again, "--server-side", "--force-conflicts", "-f", folder / "all.yaml", env=variables)
        kinds = "configmap,deployment,service,pdb,hpa,cronjob"
        ours = ["-l", "app.kubernetes.io/name=headrace", "-o", "json"]
        held = json.loads(run("kubectl", "get", kinds, *ours, env=variables))["items"]
    expect(len(held) == 6, "an API server accepts the chart, under its `restricted` rules for pods")
    return {each["kind"]: each for each in held}


@contextlib.contextmanager
def as_pod(pod: dict[str, Any], folder: Path) -> Iterator[list[str]]:
    """The command that runs its container. Each volume is the folder of its name."""
    (own,) = pod["containers"]
    mounts = [f"{folder}/empty:{path}:ro" for path in _WRITABLE]
    for each in own["volumeMounts"]:
        mode = "ro" if each.get("readOnly") else "rw"
        mounts.append(f"{folder / each['name']}:{each['mountPath']}:{mode}")
    variables = {each["name"]: each.get("value", TOKEN) for each in own["env"]}
    with container(own["image"]) as made:
        yield made.command([*own["command"], *own.get("args", ())], variables, mounts)


def main(folder: Path) -> None:
    [port] = free_ports(1)
    held = install(folder, port)
    for name in ("empty", "spec", "store", "tmp"):
        (folder / name).mkdir()
        shutil.chown(folder / name, 1000, 1000)
    for name, text in held["ConfigMap"]["data"].items():
        (folder / "spec" / name).write_text(text)
    server = held["Deployment"]["spec"]["template"]["spec"]
    night = held["CronJob"]["spec"]["jobTemplate"]["spec"]["template"]["spec"]
    client = httpx.Client(base_url=f"http://{LOOPBACK}:{port}", trust_env=False)

    def passes(probe: str) -> bool:
        with contextlib.suppress(httpx.TransportError):
            return client.get(server["containers"][0][probe]["httpGet"]["path"]).is_success
        return False

    with as_pod(server, folder) as command, started(command, folder / "server.log"):
        wait_for(lambda: passes("startupProbe"), "the server")
        is_waiting = passes("livenessProbe") and not passes("readinessProbe")
        expect(is_waiting, "without a model, the server is live and not ready")
        with as_pod(night, folder) as command:
            expect(
                json.loads(run(*command))["status"] == "published", "the CronJob's run publishes"
            )
        wait_for(lambda: passes("readinessProbe"), "the server to take the model")
        route, body = "/v1/models/flights:predict", {"instances": [FLIGHT]}
        expect(client.post(route, json=body).status_code == 401, "a request needs the token")
        answer = client.post(route, json=body, headers={"Authorization": f"Bearer {TOKEN}"})
        expect(answer.is_success, f"and with it gets {answer.text}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="headrace-chart-") as scratch:
        main(Path(scratch))

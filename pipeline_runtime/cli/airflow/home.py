"""The folder of a local Airflow: its settings, login and DAG files."""

import base64
import configparser
import io
import json
import os
import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pipeline_runtime.cpus import cores
from pipeline_runtime.errors import SpecError

HOST = "127.0.0.1"
USER = "admin"
_HEADER = "# Written by `headrace airflow` at each start. Edits are lost.\n"
_LOCAL_SETTINGS = f"{_HEADER}from {__package__}.engine import create_metadata_engine\n"


def hostname() -> str:
    """Airflow's `hostname_callable`. The default one asks a name server."""
    return HOST


def _write_private(path: Path, text: str) -> None:
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w") as file:
        file.write(text)


@dataclass(frozen=True)
class Home:
    folder: Path

    @property
    def environment(self) -> dict[str, str]:
        """Ours, without Airflow's variables: they might name the database of a real Airflow."""
        kept = {key: value for key, value in os.environ.items() if not key.startswith("AIRFLOW_")}
        return {**kept, "AIRFLOW_HOME": str(self.folder)}

    @property
    def password(self) -> str:
        return str(json.loads(self._passwords.read_text())[USER])

    @property
    def _passwords(self) -> Path:
        return self.folder / "passwords.json"

    @property
    def _settings(self) -> Path:
        return self.folder / "airflow.cfg"

    def log(self, name: str) -> Path:
        return self.folder / "logs" / f"{name}.log"

    def create(self) -> None:
        if odd := set(str(self.folder)) & set("%?"):
            raise SpecError(
                f"Airflow can't work in {self.folder}, whose path holds {min(odd)}. "
                "Give another --dir."
            )
        if self._settings.exists() and not self._settings.read_text().startswith(_HEADER):
            raise SpecError(f"{self.folder} belongs to another Airflow. Give another --dir.")
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        for name in ("config", "dags", "logs"):
            (self.folder / name).mkdir(exist_ok=True)

    def write_dags(self, specs: Sequence[str], default_date: str | None = None) -> None:
        paths = ", ".join(repr(os.path.abspath(each)) for each in specs)
        start = f"{_HEADER}# Airflow reads a file only if it says both airflow and dag.\n"
        start += "from pipeline_runtime import orchestration\n\n"
        build = f"dags = orchestration.build_dags({paths})\n"
        if default_date:
            build += f"for dag in dags:\n    dag.params['date'] = {default_date!r}\n"
        for name, body in (("dags", build), ("errors", f"orchestration.check_specs({paths})\n")):
            (self.folder / "dags" / f"headrace_{name}.py").write_text(start + body, "utf-8")

    def write_settings(self, port: int, closed_port: int) -> None:
        """Keys and the password are made once, and kept from start to start."""
        old = configparser.ConfigParser(interpolation=None)
        old.read(self._settings)

        def kept(section: str, key: str, size: int) -> str:
            fresh = base64.urlsafe_b64encode(secrets.token_bytes(size)).decode()
            return old.get(section, key, fallback=fresh)

        address = f"http://{HOST}:{port}"
        sections: dict[str, dict[str, object]] = {
            "core": {
                "executor": "LocalExecutor",
                "parallelism": min(8, max(2, cores())),
                "load_examples": False,
                "dags_are_paused_at_creation": False,
                "dagbag_import_timeout": 120,
                "dagbag_import_error_tracebacks": False,
                "execution_api_server_url": f"{address}/execution/",
                "hostname_callable": f"{__name__}.hostname",
                "simple_auth_manager_users": f"{USER}:admin",
                "simple_auth_manager_passwords_file": self._passwords,
                "fernet_key": kept("core", "fernet_key", 32),
            },
            "api": {
                "host": HOST,
                "port": port,
                "base_url": address,
                "workers": 1,
                "secret_key": kept("api", "secret_key", 32),
            },
            "api_auth": {"jwt_secret": kept("api_auth", "jwt_secret", 64)},
            "dag_processor": {"parsing_processes": 1, "dag_file_processor_timeout": 180},
            # Logs are read from disk. Airflow also asks this port for those of a running task.
            "logging": {"worker_log_server_port": closed_port, "colored_console_log": False},
        }
        new, text = configparser.ConfigParser(interpolation=None), io.StringIO()
        new.read_dict(sections)
        new.write(text)
        _write_private(self._settings, _HEADER + text.getvalue())
        (self.folder / "config" / "airflow_local_settings.py").write_text(_LOCAL_SETTINGS)
        if not self._passwords.exists():
            _write_private(self._passwords, json.dumps({USER: secrets.token_urlsafe(12)}))

"""Installs the wheel with one extra at a time, outside the checkout, and uses each install.

.venv/bin/python -m benchmarks.deployment.extras
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path

import yaml

from benchmarks.deployment.environments import ROOT, bare, expect, installed, run
from pipeline_runtime.cli.demo import flights as demo

UV = Path(sys.executable).with_name("uv")
PARSE = """
from airflow.dag_processing.dagbag import DagBag
from airflow.serialization.serialized_objects import DagSerialization

bag = DagBag("dags")
assert not bag.import_errors, bag.import_errors
for dag in bag.dags.values():
    print("parsed", DagSerialization.from_dict(DagSerialization.to_dict(dag)).dag_id)
"""


def install(source: Path | str, extra: str, folder: Path) -> Path:
    environment = folder / extra.replace(",", "-")
    run(UV, "venv", "--python", sys.executable, environment)
    target = ["--python", environment / "bin/python", "--constraint", "requirements.lock"]
    run(UV, "pip", "install", *target, f"headrace[{extra}] @ {source}")
    return environment


def check_airflow(environment: Path, folder: Path) -> None:
    heavy = {"tensorflow", "keras", "apache-beam"} & set(installed(environment))
    expect(not heavy, "with only `airflow`, TensorFlow, Keras and Beam are absent")
    shutil.copytree(ROOT / "dags", folder / "dags", ignore=shutil.ignore_patterns("__pycache__"))
    output = run("python", "-c", PARSE, cwd=folder, env=bare(environment, folder))
    specs = len(list(folder.glob("dags/pipelines/*.yaml")))
    expect(output.count("parsed headrace_") == specs > 0, f"and its {specs} DAGs parse")


def check_train(environment: Path, beam: Path, folder: Path) -> None:
    heavy = {"apache-beam", "tensorflow-transform", "tfx-bsl", "apache-airflow"}
    absent = not heavy & set(installed(environment))
    expect(absent, "with only `train`, Beam, TFT and Airflow are absent")
    spec = Path(demo.lay_out(folder / "demo"))
    small = {**yaml.safe_load(spec.read_text()), "window": 7, "training": {"epochs": 2}}
    spec.write_text(yaml.safe_dump(small))

    def steps_run(python: Path, until: str) -> set[str]:
        command = ["headrace", "run", spec, "--date", demo.DATE, "--until", until, "--json"]
        result = json.loads(run(*command, cwd=folder, env=bare(python, folder)))
        return {each["step"] for each in result["steps"] if each["action"] == "ran"}

    expect("materialize" in steps_run(beam, "materialize"), "with only `beam`, records are made")
    ran = steps_run(environment, "verify")
    expect({"train", "verify"} <= ran, "with only `train`, train and verify run on them")


def check_demo(source: Path | str, folder: Path) -> None:
    folder.mkdir()
    environment = install(source, "beam,train,demo", folder)
    output = run("headrace", "demo", "--json", cwd=folder, env=bare(environment, folder))
    expect(json.loads(output)["status"] == "published", f"from {source}, the demo publishes")


def main() -> None:
    with tempfile.TemporaryDirectory(prefix="headrace-extras-") as name:
        folder = Path(name)
        run(UV, "build", "--wheel", "--out-dir", folder)
        [wheel] = folder.glob("*.whl")
        check_demo(wheel, folder / "wheel")
        check_demo(f"git+{ROOT.as_uri()}", folder / "git")
        check_airflow(install(wheel, "airflow", folder), folder)
        check_train(install(wheel, "train", folder), install(wheel, "beam", folder), folder)


if __name__ == "__main__":
    main()

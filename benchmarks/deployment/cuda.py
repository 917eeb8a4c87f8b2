"""Installs the `gpu` extra in a clean environment, and runs TensorFlow's own CUDA check there.

It needs no GPU, and downloads about 3 GB:  .venv/bin/python -m benchmarks.deployment.cuda
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.deployment.environments import ROOT, bare, expect, run

UV = Path(sys.executable).with_name("uv")
VERDICT = "from training import cuda; print(cuda.libraries_load())"


def main(folder: Path) -> None:
    environment = folder / "gpu"
    locks = ["--constraint", "requirements.lock", "--constraint", "requirements-gpu.lock"]
    run(UV, "venv", "--python", sys.executable, environment)
    target = ["--python", environment / "bin/python", "--reinstall-package", "headrace"]
    run(UV, "pip", "install", *target, *locks, f"headrace[gpu] @ {ROOT}")
    variables = bare(environment, folder)

    def loads_after(code: str) -> bool:
        return run("python", "-c", f"{code}; {VERDICT}", cwd=folder, env=variables) == "True\n"

    print(f"TensorFlow alone {'passes' if loads_after('import tensorflow') else 'fails'} its check")
    code = "import tensorflow; from pipeline_runtime import load_dataset"
    expect(loads_after(code), "it passes once `load_dataset` is imported")

    # It ends with status 1, since this environment has no Beam.
    doctor = subprocess.run(
        ["headrace", "doctor", "--json"], cwd=folder, env=variables, capture_output=True, text=True
    )
    found = {each["check"]: each["message"] for each in json.loads(doctor.stdout)["checks"]}
    gpu = found.get("gpu", found["train"])
    expect("libraries load" in gpu or "The driver reports" in gpu, f"and in the trainer: {gpu}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="headrace-") as scratch:
        main(Path(scratch))

"""What the doctor found, and the jobs that ask each interpreter."""

from typing import Literal

from pipeline_runtime.frozen import Frozen
from pipeline_runtime.runner.processes.job import Job


class Finding(Frozen):
    check: str
    status: Literal["ok", "warning", "failed"]
    message: str  # unless all is well, it ends with the fix


class InspectPackages(Job[Finding]):
    function = "pipeline_runtime.cli.doctor.packages:inspect"

    name: str
    release: str  # of the parent
    extras: tuple[str, ...]
    modules: tuple[str, ...]  # imported in full, since an install can be whole and still not load


class InspectBeam(InspectPackages):
    child = "beam"


class InspectTrain(InspectPackages):
    child = "train"


class InspectVerify(InspectPackages):
    child = "verify"


class InspectGpu(Job[list[Finding]]):
    child = "train"
    function = "training.fit.diagnosis:inspect_gpu"

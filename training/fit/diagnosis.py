"""The GPU as the trainer's own process finds it, for `headrace doctor`. It takes no GPU memory."""

from pipeline_runtime.cli.doctor.findings import Finding, InspectGpu
from pipeline_runtime.runner.processes.context import JobContext
from training import cuda
from training.fit.cluster import gpu_names, gpu_warning, require_gpu, wanted_device


def inspect_gpu(context: JobContext, job: InspectGpu) -> list[Finding]:
    setting = context.spec.training.device
    require_gpu(setting)
    if warning := gpu_warning(setting):
        return [Finding(check="gpu", status="warning", message=warning)]
    if gpu_names() and wanted_device(setting) != "cpu":
        found = "; ".join(map(str, dict.fromkeys(cuda.find_gpus())))
        message = f"Training will use {cuda.describe(gpu_names())}. The driver reports {found}."
    elif wanted_device(setting) == "cpu" or cuda.is_hidden():
        message = "Training will use the CPU, as asked."
    else:
        libraries = "load" if cuda.libraries_load() else "are absent"
        message = f"No NVIDIA GPU, so training will use the CPU. The CUDA libraries {libraries}."
    return [Finding(check="gpu", status="ok", message=message)]

"""What limits training, and the setting to change."""

from dataclasses import dataclass

from pipeline_runtime.artifacts.dataset import Dataset
from pipeline_runtime.spec import Spec

_NOTABLE = 0.2  # a cost is reported above this share of a step's time
_NOTABLE_WAIT = 0.05


@dataclass(frozen=True)
class Timings:
    stages: dict[str, float]  # rows per second after each, in order
    real: float  # seconds per step
    copied: float  # on one batch that is copied to the device for each step
    repeated: float  # on one batch that stays there
    input_wait: float
    cached: bool
    on_gpu: bool


def _slowest_stage(timings: Timings) -> str:
    """The stage that adds the most time to a row."""
    names = [name for name in timings.stages if not timings.cached or name in ("shuffle", "batch")]
    seconds = [0.0, *(1 / timings.stages[name] for name in names)]
    return max(names, key=lambda name: seconds[names.index(name) + 1] - seconds[names.index(name)])


def _input_advice(stage: str, spec: Spec, dataset: Dataset) -> str:
    service = "spread it over other machines with `training.data_service`"
    if spec.training.data_service:
        return "Start more workers with `headrace service worker`."
    if stage in ("read", "parse") and dataset.layout == "rows":
        return "Set `records.layout: blocks`, or keep parsed rows with `training.cache: disk`."
    if stage in ("read", "parse") and dataset.compression != "none":
        return "Set `records.compression: none`."
    if stage == "read":
        return "Use a faster disk, or raise `training.cache_mb` if the store is remote."
    if stage == "shuffle":
        return "Lower `training.shuffle_mb`: a smaller pool stays in the CPU's cache."
    if dataset.record_schema.has_images:
        return f"Decode images once with `training.cache: memory`, or {service}."
    return "Raise `training.batch_size`." if stage == "batch" else f"Add cores, or {service}."


def judge(timings: Timings, spec: Spec, dataset: Dataset) -> tuple[str, str]:
    """`input`, `copy` or `model`, and what to do about it."""
    # On a CPU, input that never keeps a step waiting still takes cores from it.
    lost = (timings.real - timings.copied) / timings.real
    copy = (timings.copied - timings.repeated) / timings.real
    if copy > _NOTABLE and copy > lost:
        return "copy", "Raise `training.batch_size`, or shrink images, vectors and lists."
    if lost > _NOTABLE or timings.input_wait > _NOTABLE_WAIT:
        stage = _slowest_stage(timings)
        return "input", f"The {stage} stage costs the most. {_input_advice(stage, spec, dataset)}"
    faster = "`training.precision: mixed_float16` or `training.xla: true`"
    return "model", (
        "The input keeps up. For faster epochs, raise `training.batch_size`, shrink `model`, "
        f"or try {faster if timings.on_gpu else 'a GPU'}."
    )

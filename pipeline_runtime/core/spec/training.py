"""`training`: how the model is fitted."""

from pydantic import PositiveInt

from pipeline_runtime.core.frozen import Frozen

# Keys that say where or how fast training runs. They stay out of the model's fingerprint.
NOT_RESULT: set[str] = set()


class Training(Frozen):
    epochs: PositiveInt | None = None
    batch_size: PositiveInt | None = None
    seed: int = 0
    warm_start: bool = False

"""`training`: how the model is fitted, and how its input is read."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import Field, PositiveInt, field_validator, model_validator

from pipeline_runtime.frozen import Frozen
from pipeline_runtime.spec.paths import SpecPath

# Keys that say where or how fast training runs. They stay out of the model's fingerprint.
NOT_RESULT = {"cache_dir", "cache_mb", "checkpoint_seconds", "data_service", "device"}
# So do those that choose a model to start from, because the recipe names the one that was chosen.
NOT_RESULT |= {"warm_start", "incremental", "retrain_every"}

_Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
_Weight = Annotated[float, Field(ge=0, allow_inf_nan=False)]
_Rate = Annotated[float, Field(ge=0, lt=1)]


def service_address(address: str) -> str:
    found = re.fullmatch(r"(?:grpc://)?([^/\s]+:\d{1,5})", address)
    if not found:
        raise ValueError("give the dispatcher's host and port, as in grpc://HOST:5050")
    return f"grpc://{found[1]}"


class Augment(Frozen):
    """Random changes to training images. The numbers are the largest change either way."""

    flip: bool = False
    """Mirror images at random."""
    brightness: float = Field(default=0, ge=0, le=1)
    """The largest change of brightness, either way."""
    contrast: float = Field(default=0, ge=0, le=1)
    """The largest change of contrast, either way."""


class Training(Frozen):
    # The model chooses those of these four that are left out.
    epochs: PositiveInt | None = None
    """The most passes over the rows, or rounds of boosting."""
    batch_size: PositiveInt | None = None
    """Rows in a step, over all devices and workers."""
    learning_rate: _Positive | None = None
    """The peak of the schedule."""
    patience: PositiveInt | None = None
    """Stop after this many epochs with no better validation loss."""

    seed: int = Field(default=0, ge=0, lt=2**31)
    """Decides the first weights, the order of rows, dropout, masking and augmentation."""
    warm_start: bool = False
    """Start from the newest good model of an earlier date. Backfills ignore it."""
    incremental: bool = False
    """Continue the newest good model, with the rows that it has not seen. Backfills ignore it."""
    retrain_every: int = Field(default=14, ge=1, le=100)
    """With `incremental`, the most days between two trainings from scratch."""
    final_fit: bool = False
    """Serve a model that also trained on the held-out rows. On for forecasts and `entities`."""
    class_weights: Literal["balanced"] | dict[str, _Weight] | None = None
    """`balanced`, or weights by class. A class that is left out has 1."""
    feature_masking: _Rate | dict[str, _Rate] = 0.0
    """The share of training rows in which a feature is hidden, or shares by name."""
    augment: Augment = Augment()
    """Random changes to training images."""

    # Its pools are under 32 MB, above which the allocator maps fresh pages for each one.
    shuffle_mb: _Positive = 90
    """Memory for the row shuffle."""
    drop_remainder: bool = False
    """Leave out a training epoch's last, short batch."""
    cache: Literal["auto", "none", "memory", "disk"] = "auto"
    """`auto` keeps training rows in memory if they fit in `shuffle_mb`."""
    cache_dir: SpecPath | None = None
    """For the disk cache and copies of remote shards. By default, the temporary folder."""
    cache_mb: _Positive = 8192
    """The limit on copies of remote shards. Allow for at least four."""
    data_service: str | None = None
    """A tf.data dispatcher, as in `grpc://HOST:5050`."""

    device: Literal["auto", "cpu", "gpu"] = "auto"
    """With `gpu`, a run fails where there is none."""
    precision: Literal["float32", "mixed_float16", "mixed_bfloat16"] = "float32"
    """Of training. The export and its metrics are always float32."""
    xla: bool = False
    """Compile the forward and backward pass with XLA."""
    deterministic: bool = False
    """Use only kernels that give the same result each time. It is slower on a GPU."""
    checkpoint_seconds: float = Field(60, ge=0)
    """Time between checkpoints. 0 writes one after every step."""

    @field_validator("class_weights", "feature_masking", mode="wrap")
    @classmethod
    def _one_message(cls, value: Any, parse: Any, info: Any) -> Any:
        """A union's own errors name each of its branches."""
        try:
            return parse(value)
        except ValueError:
            raise ValueError(
                "give `balanced`, or weights of 0 or more by class, as in {1: 5}"
                if info.field_name == "class_weights"
                else "give a rate from 0 to below 1, or rates by feature, as in {user_id: 0.1}"
            ) from None

    @field_validator("cache_dir")
    @classmethod
    def _local_folder(cls, folder: str | None) -> str | None:
        if folder and "://" in folder:
            raise ValueError("must be a folder on the trainer's own disk")
        return folder

    @field_validator("data_service")
    @classmethod
    def _dispatcher(cls, address: str | None) -> str | None:
        return address and service_address(address)

    @model_validator(mode="after")
    def _one_start(self) -> Self:
        if self.incremental and self.warm_start:
            raise ValueError(
                "`incremental` already starts from an earlier model; drop `warm_start`"
            )
        if "retrain_every" in self.model_fields_set and not self.incremental:
            raise ValueError("`retrain_every` needs `incremental: true`")
        return self

    @model_validator(mode="after")
    def _service_fits(self) -> Self:
        if self.data_service and self.deterministic:
            raise ValueError(
                "`data_service` gives rows in no fixed order; drop it or `deterministic`"
            )
        if self.data_service and self.cache in ("memory", "disk"):
            raise ValueError("with `data_service` the trainer reads no shards; drop it or `cache`")
        return self

"""`records`: how TFRecords are laid out."""

from typing import Any, Literal

from pydantic import PositiveFloat, field_validator

from pipeline_runtime.frozen import Frozen


class Records(Frozen):
    layout: Literal["rows", "blocks"] = "rows"
    """One `tf.train.Example` for each row, or many rows in a record."""
    compression: Literal["none", "gzip", "zlib"] = "none"
    """How shards are compressed."""
    shard_mb: PositiveFloat = 150
    """The size to aim at, before compression."""

    @field_validator("compression", mode="before")
    @classmethod
    def _any_case(cls, value: Any) -> Any:
        return value.lower() if isinstance(value, str) else value

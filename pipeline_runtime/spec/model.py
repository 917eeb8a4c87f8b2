"""`model`: which model is trained."""

from typing import Literal, Self

from pydantic import Field, model_validator

from pipeline_runtime.frozen import Frozen
from pipeline_runtime.spec.limits import EmbeddingSize, LayerWidth, Members
from pipeline_runtime.spec.paths import SpecPath


class Model(Frozen):
    """A size that is left out is chosen from the number of training rows."""

    kind: Literal["mlp", "dcn", "cnn", "trees"] | None = None
    """By default `cnn` with an image, and otherwise `mlp`."""
    file: SpecPath | None = None
    """A Python file with your own Keras model."""
    function: str = "build"
    """The function there that builds it."""
    hidden: tuple[LayerWidth, ...] | None = Field(None, max_length=100)
    """The widths of a network's layers."""
    embedding_size: EmbeddingSize | None = None
    """The width of every id's embedding."""
    ensemble: Members | None = None
    """The number of members, for `mlp` and `trees`."""
    dropout: float | None = Field(None, ge=0, lt=1)
    """A network's dropout rate."""
    leaves: int | None = Field(None, ge=2, le=256)
    """The most leaves of a tree."""

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        built_in = sorted(self.model_dump(exclude_none=True, exclude={"file", "function"}))
        if self.file and built_in:
            raise ValueError(f"`{built_in[0]}` is for built-in models; remove it, or `file`")
        if not self.file and "function" in self.model_fields_set:
            raise ValueError("`function` needs `file`")
        if self.ensemble and self.kind in ("dcn", "cnn"):
            raise ValueError("`ensemble` belongs to `kind: mlp` and `kind: trees`")
        if self.leaves and self.kind != "trees":
            raise ValueError("`leaves` belongs to `kind: trees`")
        for key in ("hidden", "embedding_size", "dropout") if self.kind == "trees" else ():
            if key in built_in:
                raise ValueError(f"`{key}` is for neural networks; remove it, or `kind: trees`")
        return self

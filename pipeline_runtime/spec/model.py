"""`model`: which network is trained."""

from typing import Literal, Self

from pydantic import Field, model_validator

from pipeline_runtime.frozen import Frozen
from pipeline_runtime.spec.limits import EmbeddingSize, LayerWidth, Members
from pipeline_runtime.spec.paths import SpecPath


class Model(Frozen):
    """A size that is left out is chosen from the number of training rows."""

    kind: Literal["mlp", "dcn", "cnn"] | None = None  # cnn if a feature is an image, else mlp
    file: SpecPath | None = None
    function: str = "build"
    hidden: tuple[LayerWidth, ...] | None = Field(None, max_length=100)
    embedding_size: EmbeddingSize | None = None
    ensemble: Members | None = None
    dropout: float | None = Field(None, ge=0, lt=1)

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        built_in = sorted(self.model_dump(exclude_none=True, exclude={"file", "function"}))
        if self.file and built_in:
            raise ValueError(f"`{built_in[0]}` is for built-in models; remove it, or `file`")
        if not self.file and "function" in self.model_fields_set:
            raise ValueError("`function` needs `file`")
        if self.ensemble and self.kind in ("dcn", "cnn"):
            raise ValueError("`ensemble` belongs to `kind: mlp`")
        return self

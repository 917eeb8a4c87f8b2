"""`features` and `preprocessing`: what the model sees."""

from typing import Annotated, ClassVar, Literal

from pydantic import Field, PositiveInt

from pipeline_runtime.frozen import Frozen
from pipeline_runtime.spec.paths import UserFunction

_NUMBERS = ("int", "float", "bool", "timestamp")
_TOKENS = ("string", "int", "bool")


class Op(Frozen):
    """What every op has. `takes` lists the element types that it accepts."""

    takes: ClassVar[tuple[str, ...]]
    takes_lists: ClassVar[bool] = False
    takes_vectors: ClassVar[bool] = False

    def columns_of(self, name: str) -> tuple[str, ...]:
        raise NotImplementedError


class ColumnOp(Op):
    column: str | None = None

    def columns_of(self, name: str) -> tuple[str, ...]:
        return (self.column or name,)


class ListOp(ColumnOp):
    """An op that also applies to each value of a list, cut or padded to `max_length`."""

    takes_lists = True
    max_length: PositiveInt = 50
    keep: Literal["last", "first"] = "last"


class Scale(ListOp):
    takes = _NUMBERS
    takes_vectors = True
    op: Literal["identity", "zscore", "minmax", "log"]


class Quantiles(ListOp):
    takes = _NUMBERS
    op: Literal["quantiles"]
    buckets: int = Field(32, ge=2, le=1000)
    one_hot: bool = False


class Vocabulary(ListOp):
    takes = _TOKENS
    op: Literal["vocabulary"]
    min_count: PositiveInt = 1
    top_k: PositiveInt | None = None
    oov_buckets: PositiveInt = 1
    one_hot: bool = False


class Hash(ListOp):
    takes = _TOKENS
    op: Literal["hash"]
    buckets: PositiveInt = 10_000
    one_hot: bool = False


class Cross(Op):
    takes = _TOKENS
    op: Literal["cross"]
    columns: tuple[str, ...] = Field(min_length=2)
    buckets: PositiveInt = 10_000
    one_hot: bool = False

    def columns_of(self, name: str) -> tuple[str, ...]:
        return self.columns


class Calendar(ColumnOp):
    takes = ("timestamp",)
    op: Literal["calendar"]
    part: Literal["minute", "hour", "weekday", "day", "day_of_year", "month"]
    one_hot: bool = False


class Image(ColumnOp):
    takes = ("image",)
    op: Literal["image"]
    size: tuple[PositiveInt, PositiveInt] = (96, 96)  # height, width
    method: Literal["bilinear", "nearest", "bicubic", "area", "lanczos3"] = "bilinear"


Feature = Annotated[
    Scale | Quantiles | Vocabulary | Hash | Cross | Calendar | Image, Field(discriminator="op")
]


class Preprocessing(UserFunction):
    """A user's TFT function. It is given `columns`: by default all but the label and weight."""

    function: str = "preprocess"
    columns: tuple[str, ...] | None = Field(None, min_length=1)

"""`features` and `preprocessing`: what the model sees."""

from typing import Annotated, ClassVar, Literal, Self, get_args

from pydantic import Field, PositiveInt, model_validator

from pipeline_runtime.frozen import Frozen
from pipeline_runtime.spec.limits import ONE_HOT_IDS, Buckets, ImageSide, ListLength
from pipeline_runtime.spec.paths import UserFunction

_NUMBERS = ("int", "float", "bool", "timestamp")
_TOKENS = ("string", "int", "bool")


# What is gathered of a column: moments and a quantile sketch; its commonest values; or an exact
# count of every training token. Its missing values are always counted.
Statistic = Literal["numbers", "categories", "vocabularies"]


class Op(Frozen):
    """What every op has. `takes` lists the element types that it accepts."""

    takes: ClassVar[tuple[str, ...]]
    takes_lists: ClassVar[bool] = False
    takes_vectors: ClassVar[bool] = False
    needs: ClassVar[tuple[Statistic, ...]] = ()
    is_by_value: ClassVar[bool] = False  # equal strings give equal ids, so it may see each once
    is_ordered: ClassVar[bool] = False  # near ids are alike, so trees split them as numbers
    suits_trees: ClassVar[bool] = True

    @model_validator(mode="after")
    def _one_hot_is_narrow(self) -> Self:
        if getattr(self, "one_hot", False) and getattr(self, "buckets", 0) > ONE_HOT_IDS:
            raise ValueError(f"`one_hot` takes at most {ONE_HOT_IDS:,} buckets. Remove it")
        return self

    def statistics(self) -> tuple[Statistic, ...]:
        return self.needs

    def columns_of(self, name: str) -> tuple[str, ...]:
        raise NotImplementedError


class ColumnOp(Op):
    column: str | None = None

    def columns_of(self, name: str) -> tuple[str, ...]:
        return (self.column or name,)


class ListOp(ColumnOp):
    """An op that also applies to each value of a list, cut or padded to `max_length`."""

    takes_lists = True
    max_length: ListLength = 50
    keep: Literal["last", "first"] = "last"


class Scale(ListOp):
    takes = _NUMBERS
    takes_vectors = True
    needs = ("numbers",)
    op: Literal["identity", "zscore", "minmax", "log"]


class Quantiles(ListOp):
    takes = _NUMBERS
    needs = ("numbers",)
    is_ordered = True
    op: Literal["quantiles"]
    buckets: int = Field(32, ge=2, le=1000)
    one_hot: bool = False


class Vocabulary(ListOp):
    takes = _TOKENS
    needs = ("categories", "vocabularies")
    is_by_value = True
    op: Literal["vocabulary"]
    min_count: PositiveInt = 1
    top_k: PositiveInt | None = None
    oov_buckets: Buckets = 1
    one_hot: bool = False


class Hash(ListOp):
    takes = _TOKENS
    needs = ("categories",)
    is_by_value = True
    op: Literal["hash"]
    buckets: Buckets = 10_000
    one_hot: bool = False


class Cross(Op):
    takes = _TOKENS
    needs = ("categories",)
    op: Literal["cross"]
    columns: tuple[str, ...] = Field(min_length=2)
    buckets: Buckets = 10_000
    one_hot: bool = False

    def columns_of(self, name: str) -> tuple[str, ...]:
        return self.columns


class Calendar(ColumnOp):
    takes = ("timestamp",)
    is_ordered = True
    op: Literal["calendar"]
    part: Literal["minute", "hour", "weekday", "day", "day_of_year", "month", "elapsed"]
    one_hot: bool = False

    def statistics(self) -> tuple[Statistic, ...]:
        return ("numbers",) if self.part == "elapsed" else ()

    @model_validator(mode="after")
    def _ids_only(self) -> Self:
        if self.one_hot and self.part == "elapsed":
            raise ValueError("`elapsed` is a number, so it can't be `one_hot`")
        return self


class Text(ColumnOp):
    takes = ("string",)
    suits_trees = False
    op: Literal["text"]
    buckets: int = Field(2**18, ge=1, le=2**26)
    max_words: int = Field(400, ge=1, le=100_000)
    pairs: bool = True
    pieces: bool = True


class Image(ColumnOp):
    takes = ("image",)
    suits_trees = False
    op: Literal["image"]
    size: tuple[ImageSide, ImageSide] = (96, 96)  # height, width
    method: Literal["bilinear", "nearest", "bicubic", "area", "lanczos3"] = "bilinear"


Feature = Annotated[
    Scale | Quantiles | Vocabulary | Hash | Cross | Calendar | Text | Image,
    Field(discriminator="op"),
]
OPS: dict[str, type[Op]] = {
    name: op for op in get_args(get_args(Feature)[0]) for name in get_args(op.__annotations__["op"])
}


class Preprocessing(UserFunction):
    """A user's TFT function. It is given `columns`: by default all but the label and weight."""

    function: str = "preprocess"
    columns: tuple[str, ...] | None = Field(None, min_length=1)

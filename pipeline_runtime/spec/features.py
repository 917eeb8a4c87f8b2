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

# What an op gives. Models go by this, so a new op needs no change in them.
FeatureKind = Literal[
    "number",
    "bucket",  # ids in order: near ids stand for near values
    "calendar",  # ids in order, each shared by all the rows of an hour or a day
    "token",  # ids from a vocabulary, which each fit may number differently
    "hash",  # ids in no order, the same after every fit
    "text",  # a list of the hashes of a text's words
    "image",
]


class Op(Frozen):
    """What every op has. `takes` lists the element types that it accepts."""

    takes: ClassVar[tuple[str, ...]]
    gives: ClassVar[FeatureKind] = "number"
    takes_lists: ClassVar[bool] = False
    takes_vectors: ClassVar[bool] = False
    needs: ClassVar[tuple[Statistic, ...]] = ()
    is_by_value: ClassVar[bool] = False  # equal strings give equal ids, so it may see each once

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
    """The column to read. By default, the feature's name."""

    def columns_of(self, name: str) -> tuple[str, ...]:
        return (self.column or name,)


class ListOp(ColumnOp):
    """An op that also applies to each value of a list, cut or padded to `max_length`."""

    takes_lists = True
    max_length: ListLength = 50
    """The length to which a list is cut or padded."""
    keep: Literal["last", "first"] = "last"
    """Which end of a longer list is kept."""


class Scale(ListOp):
    takes = _NUMBERS
    takes_vectors = True
    needs = ("numbers",)
    op: Literal["identity", "zscore", "minmax", "log"]
    """Scales a number."""


class Quantiles(ListOp):
    takes = _NUMBERS
    needs = ("numbers",)
    gives = "bucket"
    op: Literal["quantiles"]
    """Gives a number's quantile bucket."""
    buckets: int = Field(32, ge=2, le=1000)
    """The most buckets."""
    one_hot: bool = False
    """Feed the id as a one-hot vector, without an embedding."""


class TokenOp(ListOp):
    takes = _TOKENS
    is_by_value = True
    like: str | None = None
    """The feature whose ids and embeddings this one shares. Networks read such a list in order."""

    def statistics(self) -> tuple[Statistic, ...]:
        return ("categories",) if self.like else self.needs

    @model_validator(mode="after")
    def _takes_its_ids_whole(self) -> Self:
        own = self.model_dump(exclude_defaults=True).keys() - {"op", *TokenOp.model_fields}
        if self.like and own:
            raise ValueError(f"with `like`, `{min(own)}` is that of {self.like!r}. Remove it here")
        return self


class Vocabulary(TokenOp):
    needs = ("categories", "vocabularies")
    gives = "token"
    op: Literal["vocabulary"]
    """Numbers tokens by falling count."""
    min_count: PositiveInt = 1
    """Rarer tokens count as unseen."""
    top_k: PositiveInt | None = None
    """The most tokens to keep."""
    oov_buckets: Buckets = 1
    """The number of ids for unseen tokens."""
    one_hot: bool = False
    """Feed the id as a one-hot vector, without an embedding."""


class Hash(TokenOp):
    needs = ("categories",)
    gives = "hash"
    op: Literal["hash"]
    """Hashes a token."""
    buckets: Buckets = 10_000
    """The number of hashes."""
    one_hot: bool = False
    """Feed the id as a one-hot vector, without an embedding."""


class Cross(Op):
    takes = _TOKENS
    needs = ("categories",)
    gives = "hash"
    op: Literal["cross"]
    """Hashes several columns together."""
    columns: tuple[str, ...] = Field(min_length=2)
    """The columns to cross."""
    buckets: Buckets = 10_000
    """The number of hashes."""
    one_hot: bool = False
    """Feed the id as a one-hot vector, without an embedding."""

    def columns_of(self, name: str) -> tuple[str, ...]:
        return self.columns


class Calendar(ColumnOp):
    takes = ("timestamp",)
    gives = "calendar"
    op: Literal["calendar"]
    """Takes one part of a time."""
    part: Literal["minute", "hour", "weekday", "day", "day_of_year", "month", "elapsed"]
    """`elapsed` is a number, and the others are ids."""
    one_hot: bool = False
    """Feed the id as a one-hot vector, without an embedding."""

    def statistics(self) -> tuple[Statistic, ...]:
        return ("numbers",) if self.part == "elapsed" else ()

    @model_validator(mode="after")
    def _ids_only(self) -> Self:
        if self.one_hot and self.part == "elapsed":
            raise ValueError("`elapsed` is a number, so it can't be `one_hot`")
        return self


class Text(ColumnOp):
    takes = ("string",)
    gives = "text"
    op: Literal["text"]
    """Hashes words, pairs of words and pieces of words."""
    buckets: int = Field(2**18, ge=1, le=2**26)
    """The number of hashes."""
    max_words: int = Field(400, ge=1, le=100_000)
    """Later words are left out."""
    pairs: bool = True
    """Whether to give pairs of words."""
    pieces: bool = True
    """Whether to give pieces of words, which make records far larger."""


class Image(ColumnOp):
    takes = ("image",)
    gives = "image"
    op: Literal["image"]
    """Decodes and resizes an image."""
    size: tuple[ImageSide, ImageSide] = (96, 96)
    """The height and width."""
    method: Literal["bilinear", "nearest", "bicubic", "area", "lanczos3"] = "bilinear"
    """How it is resized."""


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
    """The function's name."""
    columns: tuple[str, ...] | None = Field(None, min_length=1)
    """Its inputs. By default, all but the label and the weight."""

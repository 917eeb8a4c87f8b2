"""What a fitted transform takes and gives. Training and serving are built from this alone."""

from typing import Literal

from pipeline_runtime.frozen import Frozen
from pipeline_runtime.spec.columns import Column
from pipeline_runtime.spec.enrichment import Enrichment, Lookup
from pipeline_runtime.spec.features import OPS, FeatureKind
from pipeline_runtime.spec.recommend import Recommend
from pipeline_runtime.spec.tasks import TASKS, Loss, Task, metrics_of

MISSING_INT = -(2**63)


class RawInput(Frozen):
    column: str
    key: str  # the tensor's name: the column's own, unless TensorFlow can't take that
    type: str
    is_wide: bool = False  # a float of 64 bits

    @property
    def declared(self) -> Column:
        return Column(type=self.type)

    @property
    def dtype(self) -> str:
        """Bools and timestamps (microseconds) travel as int64, and images as bytes."""
        kinds = {
            "float": "float64" if self.is_wide else "float32",
            "string": "string",
            "image": "string",
        }
        return kinds.get(self.declared.element, "int64")


class FeatureInfo(Frozen):
    """One output of the transform, and one key of the records.

    `kind` says how a model should take it:
    number  float32
    flag    float32, 1 where the number of the same name was missing (or is a list's padding)
    id      int64 from 0 up to `cardinality` (excluded); `padding` fills short lists
    image   encoded bytes, to be decoded to `image_size`
    """

    name: str
    key: str  # its name in the graph and in the `transform` signature
    kind: Literal["number", "flag", "id", "image"]
    op: str  # "preprocessing" for an output of the user's function
    columns: tuple[str, ...]
    shape: tuple[int | None, ...] = ()  # of one row; None is a length that varies, padded by batch
    is_list: bool = False  # a list to pool, not a vector
    packed: bool = False  # stored as the little-endian bytes of the row's values
    cardinality: int | None = None
    padding: int = 0
    one_hot: bool = False
    vocabulary: str | None = None  # a file in the transform's `transform_fn/assets`
    like: str | None = None  # the feature whose ids it shares
    oov_buckets: int = 0  # token n of the vocabulary has the id 1 + oov_buckets + n
    low: float | None = None  # the raw column's range in the training rows
    high: float | None = None
    image_size: tuple[int, int] | None = None
    image_method: str | None = None

    @property
    def dtype(self) -> str:
        return {"id": "int64", "image": "string"}.get(self.kind, "float32")

    @property
    def is_built_in(self) -> bool:
        """False for an output of the user's function."""
        return self.op in OPS

    @property
    def id_kind(self) -> FeatureKind | None:
        """What its ids stand for. None if it has none, or if a user's function made them."""
        return OPS[self.op].gives if self.kind == "id" and self.is_built_in else None


class LabelInfo(Frozen):
    """The records' `label`: 0 or 1, an index into `classes`, a 0 or 1 for each, or a float32.

    A class that the training rows did not hold is -1. With `weighted`, records also hold a
    float32 `label_weight`.
    """

    column: str
    task: Task
    classes: tuple[str, ...] = ()  # sorted; a binary label has none
    counts: tuple[int, ...] = ()  # training rows per class; negative then positive for binary
    rows: int = 0  # in training, where `counts` don't add up to them
    threshold: float = 0.5  # in an export, a probability above it predicts 1
    class_weights: tuple[float, ...] = ()  # in an export: they move predictions, not probabilities
    mean: float = 0.0
    deviation: float = 1.0
    offset: float = 0.0  # taken off the records' labels, where float32 could not tell them apart
    weighted: bool = False
    loss: Loss = "squared"
    quantiles: tuple[float, ...] = ()  # rising
    log_moments: tuple[float, float] | None = None  # if quantiles are learnt of its logarithm
    widening: tuple[float, ...] = ()  # in an export: each quantile's shift, in interval widths

    @property
    def metrics(self) -> tuple[str, ...]:
        return metrics_of(self.task, self.loss, self.quantiles)

    @property
    def dtype(self) -> str:
        return TASKS[self.task].dtype

    @property
    def shape(self) -> tuple[int, ...]:
        """Of one row's label."""
        return (len(self.classes),) if TASKS[self.task].is_list else ()


class Schema(Frozen):
    """The `schema` fact of a transform artifact, whose TFT output is its `transform` folder."""

    inputs: tuple[RawInput, ...]
    features: tuple[FeatureInfo, ...]
    label: LabelInfo
    enrichment: Enrichment | None = None  # how the inputs that callers don't send are made
    request: tuple[RawInput, ...] = ()
    wide: tuple[str, ...] = ()  # the floats that have 64 bits on their way to the transform
    shares_lookups: bool = False  # histories of one key do, except in the exports of release 0.1

    @property
    def has_images(self) -> bool:
        return any(feature.kind == "image" for feature in self.features)

    @property
    def recommend(self) -> Recommend | None:
        return self.enrichment.recommend if self.enrichment else None

    @property
    def given_columns(self) -> tuple[RawInput, ...]:
        """Those from which the export makes the rest of a row, and scores it."""
        return self.request or self.inputs

    @property
    def request_columns(self) -> tuple[RawInput, ...]:
        """What `serving_default` takes: those or, for recommendations, only the entity's key."""
        if not (self.enrichment and self.recommend):
            return self.given_columns
        return tuple(raw for raw in self.request if raw.column in self.enrichment.entity_columns)

    @property
    def needed_columns(self) -> tuple[RawInput, ...]:
        """Those of them that reach a feature. A row's time may only say when it is asked."""
        if self.enrichment is None:
            return self.request_columns
        needed = self.enrichment.upstream((raw.column for raw in self.inputs), at_serving=True)
        return tuple(raw for raw in self.request_columns if raw.column in needed)

    def on_the_way(self, name: str, key: str) -> RawInput:
        """A column as the export holds it while it looks up and derives others."""
        assert self.enrichment
        kind = self.enrichment.all_types[name]
        return RawInput(column=name, key=key, type=kind, is_wide=name in self.wide)

    @property
    def made_at_serving(self) -> list[RawInput]:
        """The columns that the export looks up or derives."""
        if (rules := self.enrichment) is None:
            return []
        needed = rules.upstream((raw.column for raw in self.inputs), at_serving=True)
        needed.update(column for lookup in self.lookups for column in lookup.columns)
        names = [name for name in rules.row_made if name in needed and not rules.is_sent(name)]
        return [self.on_the_way(name, f"column_{place}") for place, name in enumerate(names)]

    @property
    def lookups(self) -> list[Lookup]:
        inputs = [raw.column for raw in self.inputs]
        rules = self.enrichment
        return rules.lookups(inputs, are_shared=self.shares_lookups) if rules else []

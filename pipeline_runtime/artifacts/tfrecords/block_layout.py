"""`layout: blocks`: a record is a `tf.train.Example` that holds many rows as raw bytes.

Under FIXED_KEY lie all the columns of fixed size, as one little-endian array with a line for each
row. A line holds the `groups` in order, each padded to whole words. Rows are kept whole because
the reader shuffles them: gathering them from columns made parsing five times slower.

A column whose rows differ in size (images, and lists of any length) has its own key, with two
values: the rows' bytes end to end, and each row's size as a little-endian int64.
"""

import math
from dataclasses import dataclass

from pipeline_runtime.artifacts.tfrecords.schema import FeatureInfo, Schema
from pipeline_runtime.spec.pipeline import LABEL, WEIGHT

# Its name carries the format's version.
FIXED_KEY = "__fixed_v1__"
WORD = 4

SIZES = {"uint8": 1, "uint16": 2, "int32": 4, "float32": 4, "int64": 8}


@dataclass(frozen=True)
class Field:
    """A key of the records. Blocks hold it as `stored`, the least type that fits every value."""

    name: str
    dtype: str
    stored: str
    shape: tuple[int | None, ...] = ()
    packed: bool = False
    padding: int = 0

    @property
    def is_fixed(self) -> bool:
        return self.dtype != "string" and None not in self.shape

    @property
    def width(self) -> int:
        return math.prod(size or 1 for size in self.shape)


@dataclass(frozen=True)
class Group:
    """Fields of one type, side by side, the scalars first."""

    dtype: str
    stored: str
    fields: tuple[Field, ...]

    @property
    def width(self) -> int:
        return sum(field.width for field in self.fields)

    @property
    def words(self) -> int:
        return math.ceil(self.width * SIZES[self.stored] / WORD)


def stored_type(feature: FeatureInfo) -> str:
    if feature.op == "preprocessing" or None in feature.shape:  # nothing bounds a user's values
        return feature.dtype
    if feature.kind == "flag":
        return "uint8"
    limits = (("uint8", 2**8), ("uint16", 2**16), ("int32", 2**31))
    ids = feature.cardinality if feature.kind == "id" else None
    return next((name for name, limit in limits if ids and ids <= limit), feature.dtype)


def record_fields(schema: Schema) -> list[Field]:
    fields = [
        Field(f.name, f.dtype, stored_type(f), f.shape, f.packed, f.padding)
        for f in schema.features
    ]
    label = schema.label
    stored = "uint8" if label.shape else label.dtype.replace("int64", "int32")
    fields.append(Field(LABEL, label.dtype, stored, label.shape))
    return [*fields, Field(WEIGHT, "float32", "float32")] if schema.label.weighted else fields


def groups(fields: list[Field]) -> list[Group]:
    """The fields of fixed size, in an order that depends on nothing but their names and types."""
    found: dict[tuple[str, str], list[Field]] = {}
    for field in sorted(fields, key=lambda f: (f.dtype, f.stored, bool(f.shape), f.name)):
        if field.is_fixed:
            found.setdefault((field.dtype, field.stored), []).append(field)
    return [Group(*types, tuple(members)) for types, members in found.items()]

"""`layout: rows`: where the values lie in a `tf.train.Example` whose features have a fixed shape.

Protobuf accepts padded varints. So with each id padded to the width of the largest that its feature
can have, all such records are one template, and differ only in known bytes.
"""

import functools

import numpy as np
from numpy.typing import NDArray

from pipeline_runtime.artifacts.tfrecords.block_layout import record_fields
from pipeline_runtime.artifacts.tfrecords.schema import Schema
from pipeline_runtime.spec.pipeline import LABEL

# The fields of tf.train.Feature.
BYTES = 1
FLOATS = 2
INTS = 3

# For each key: its kind of list, and its payload's length.
Layout = tuple[tuple[str, int, int], ...]


def varint(number: int) -> bytes:
    groups = [(number >> shift) & 0x7F for shift in range(0, max(number.bit_length(), 1), 7)]
    return bytes([*(group | 0x80 for group in groups[:-1]), groups[-1]])


def opening(field: int, size: int) -> bytes:
    """What comes before a protobuf field of this many bytes."""
    return bytes([field << 3 | 2]) + varint(size)


@functools.lru_cache(maxsize=16)
def template_of(layout: Layout) -> tuple[bytes, NDArray[np.intp]]:
    """An Example whose values are zero bytes, and where those bytes are."""
    body, places = b"", []
    for key, kind, size in layout:
        head = opening(1, size)
        head = opening(kind, len(head) + size) + head
        head = opening(2, len(head) + size) + head
        head = opening(1, len(key.encode())) + key.encode() + head
        body += opening(1, len(head) + size) + head
        places.append(np.arange(len(body), len(body) + size))
        body += bytes(size)
    head = opening(1, len(body))
    return head + body, np.concatenate(places) + len(head)


def varint_widths(schema: Schema) -> dict[str, int]:
    """The bytes that each integer is padded to. One outside its feature's range takes more."""
    counts = {f.name: f.cardinality or 1 for f in schema.features if f.dtype == "int64"}
    if schema.label.dtype == "int64":
        counts[LABEL] = 2 if schema.label.shape else len(schema.label.classes) or 2
    return {name: len(varint(count - 1)) for name, count in counts.items()}


def usual_layout(schema: Schema) -> Layout | None:
    """That of records whose integers are all in range. None where shapes vary."""
    fields, widths = record_fields(schema), varint_widths(schema)
    if not all(field.is_fixed for field in fields):
        return None
    return tuple(
        (f.name, INTS, f.width * widths[f.name])
        if f.name in widths and not f.packed
        else (f.name, BYTES if f.packed else FLOATS, f.width * np.dtype(f.dtype).itemsize)
        for f in fields
    )

"""Reads Examples that fit their schema's template by position, with no protobuf parser."""

from collections.abc import Callable, Sequence

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from pipeline_runtime.records.block_layout import Group
from pipeline_runtime.records.row_layout import INTS, Layout, template_of

Tensors = dict[str, tf.Tensor]
_MORE, _BITS = 0x80, 0x7F  # of a varint's byte
# Reading by position costs time for each byte, and the parser mostly for each key.
_MOST_BYTES_PER_KEY = 8


def is_worthwhile(layout: Layout) -> bool:
    return sum(size for _, _, size in layout) <= _MOST_BYTES_PER_KEY * len(layout)


class Template:
    def __init__(self, layout: Layout, groups: Sequence[Group]) -> None:
        blank, places = template_of(layout)
        ends = np.cumsum([size for _, _, size in layout])
        spans = dict(zip((key for key, _, _ in layout), np.split(places, ends[:-1]), strict=True))
        self._blank = np.frombuffer(blank, np.uint8).copy()
        self._mask = np.full(len(blank), 0xFF, np.uint8)  # the bits that every record shares
        self._mask[places] = 0
        varints = {key for key, kind, _ in layout if kind == INTS}
        # For each group, the places of each of its values' bytes.
        self._places: dict[str, list[NDArray[np.intp]]] = {}
        for group in groups:
            self._places[group.dtype] = []
            for field in group.fields:
                values = spans[field.name].reshape(field.width, -1)
                self._places[group.dtype].extend(values)
                if field.name in varints:
                    self._mask[values], self._blank[values[:, :-1]] = _MORE, _MORE

    def parse(self, records: tf.Tensor, otherwise: Callable[[], Tensors]) -> Tensors:
        """A matrix for each group, or what `otherwise` gives if any record does not fit."""
        size = len(self._blank)

        def by_place() -> Tensors:
            raw = tf.ensure_shape(tf.io.decode_raw(records, tf.uint8), [None, size])
            wrong = tf.bitwise.bitwise_xor(tf.bitwise.bitwise_and(raw, self._mask), self._blank)
            return tf.cond(tf.reduce_max(wrong) == 0, lambda: self._values(raw), otherwise)

        return tf.cond(tf.reduce_all(tf.strings.length(records) == size), by_place, otherwise)

    def _values(self, raw: tf.Tensor) -> Tensors:
        return {
            dtype: _integers(raw, places)
            if dtype == "int64"
            else tf.bitcast(tf.gather(raw, np.stack(places), axis=1), tf.float32)
            for dtype, places in self._places.items()
        }


def _integers(raw: tf.Tensor, places: Sequence[NDArray[np.intp]]) -> tf.Tensor:
    parts = []
    for n in range(max(map(len, places))):
        found = tf.gather(raw, [each[min(n, len(each) - 1)] for each in places], axis=1)
        kept = np.array([_BITS * (n < len(each)) for each in places], np.uint8)
        parts.append(tf.cast(tf.bitwise.bitwise_and(found, kept), tf.int64) * (1 << 7 * n))
    return tf.add_n(parts)

"""Decodes a chunk of `tf.train.Example` messages at once, in NumPy.

The protobuf library costs a Python call per cell, and 3.4 times the CPU time: see
`benchmarks.reading`. tfx-bsl is faster, but would bring TensorFlow and Beam wherever rows are read.
Here each step reads the next field of every message together.
"""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from pipeline_runtime.artifacts.tfrecords.row_layout import BYTES, FLOATS, INTS

Ints = NDArray[np.int64]
# Protocol Buffers' wire types.
_VARINT = 0
_FIXED64 = 1
_SIZED = 2
_FIXED32 = 5
_FEW = 8  # with fewer messages left than this, NumPy's overhead outweighs a Python loop


class Parts(NamedTuple):
    """Ranges of the chunk in order, each with its field number and the row that it belongs to."""

    row: Ints
    parent: Ints
    number: Ints
    start: Ints
    end: Ints

    def where(self, chosen: Any) -> "Parts":
        return Parts(*(each[chosen] for each in self))


class Examples:
    def __init__(self, data: bytes, starts: Ints, ends: Ints) -> None:
        self._data = data + bytes(16)  # a damaged varint may run past the end
        self._codes = np.frombuffer(self._data, np.uint8)
        self.count = len(starts)
        self.damaged = np.zeros(self.count, np.bool_)
        rows = np.arange(self.count)
        features = self._fields(Parts(rows, rows, rows, starts, ends))
        entries = self._fields(features.where(features.number == 1))
        entries = entries.where(entries.number == 1)
        inner = self._fields(entries)
        keys = inner.where(inner.number == 1)
        encoded = self._slices(keys).dictionary_encode()
        self.keys = [key.decode(errors="replace") for key in encoded.dictionary.to_pylist()]
        key_of_entry = np.full(len(entries.row), -1)
        key_of_entry[keys.parent] = encoded.indices.to_numpy()
        self._features = inner.where(inner.number == 2)
        self._key = key_of_entry[self._features.parent]

    def _varints(self, at: Ints) -> tuple[Ints, Ints]:
        """The numbers at these offsets, and the offsets after them."""
        codes = self._codes[at]
        values, after = (codes & 127).astype(np.int64), at + 1
        more = np.flatnonzero(codes > 127)
        for shift in range(7, 70, 7):
            if not len(more):
                break
            codes = self._codes[after[more]]
            values[more] |= (codes & 127).astype(np.int64) << shift
            after[more] += 1
            more = more[codes > 127]
        return values, after

    def _fields(self, messages: Parts) -> Parts:
        parent = np.flatnonzero(messages.start < messages.end)
        at, found = messages.start[parent], [np.empty((4, 0), np.int64)]
        while len(parent) >= _FEW:
            limit = messages.end[parent]
            tag, start = self._varints(at)
            size, after = self._varints(np.minimum(start, limit))
            wire = tag & 7
            start = np.where(wire == _SIZED, after, start)
            end = np.select(
                [wire == _SIZED, wire == _VARINT, wire == _FIXED32, wire == _FIXED64],
                [after + size, after, start + 4, start + 8],
                -1,
            )
            sound = (end >= start) & (end <= limit)
            self.damaged[messages.row[parent[~sound]]] = True
            found.append(np.stack([parent, tag >> 3, start, end])[:, sound])
            parent, at = parent[sound & (end < limit)], end[sound & (end < limit)]
        for index, start in zip(parent.tolist(), at.tolist(), strict=True):
            rest = self._walk(index, start, int(messages.end[index]), int(messages.row[index]))
            found.append(np.array(rest, np.int64).reshape(-1, 4).T)
        columns = np.concatenate(found, axis=1)
        parent, number, start, end = columns[:, np.argsort(columns[2], kind="stable")]
        return Parts(messages.row[parent], parent, number, start, end)

    def _varint(self, at: int) -> tuple[int, int]:
        value = 0
        for shift in range(0, 70, 7):
            code, at = self._data[at], at + 1
            value |= (code & 127) << shift
            if code < 128:
                break
        return value & (2**64 - 1), at

    def _walk(self, parent: int, at: int, limit: int, row: int) -> list[int]:
        found = []
        while at < limit:
            tag, start = self._varint(at)
            size, after = self._varint(min(start, limit))
            ends = {_SIZED: after + size, _VARINT: after, _FIXED32: start + 4, _FIXED64: start + 8}
            start, at = after if tag & 7 == _SIZED else start, ends.get(tag & 7, -1)
            if not start <= at <= limit:
                self.damaged[row] = True
                break
            found += [parent, tag >> 3, start, at]
        return found

    def _slices(self, parts: Parts) -> Any:
        """The ranges' bytes, side by side in one Arrow array."""
        if not len(parts.start):
            return pa.array([], pa.binary())
        offsets = np.column_stack([parts.start, parts.end]).ravel().astype(np.int32)
        buffers = [None, pa.py_buffer(offsets), pa.py_buffer(self._data)]
        with_gaps = pa.Array.from_buffers(pa.binary(), len(offsets) - 1, buffers)
        return with_gaps.take(np.arange(0, len(offsets), 2))

    def _numbers(self, parts: Parts, kind: int) -> tuple[Any, Ints]:
        """The values, and the row of each. Packed and unpacked lists hold the same bytes."""
        sizes = parts.end - parts.start
        sound = sizes % 4 == 0 if kind == FLOATS else self._codes[parts.end - 1] < 128
        self.damaged[parts.row[~sound & (sizes > 0)]] = True
        parts, sizes = parts.where(sound), sizes[sound]
        codes = np.frombuffer(self._slices(parts).buffers()[2] or b"", np.uint8, sizes.sum())
        if kind == FLOATS:
            return pa.array(codes.view("<f4").copy()), np.repeat(parts.row, sizes // 4)
        firsts = np.concatenate([[0], np.flatnonzero(codes < 128) + 1])[:-1]
        owner = np.searchsorted(np.cumsum(sizes), firsts, "right")
        at = firsts + (parts.end - np.cumsum(sizes))[owner]
        return pa.array(self._varints(at)[0]), parts.row[owner]

    def column(self, key: int) -> Any:
        """One list per row, null where the row lacks the key or has no kind for it."""
        features = self._features.where(self._key == key)
        features = features.where(np.diff(features.row, append=-1) != 0)  # the last one wins
        lists = self._fields(features)
        lists = lists.where((lists.number >= BYTES) & (lists.number <= INTS))
        values = self._fields(lists)
        values = values.where(values.number == 1)
        kinds = lists.number[values.parent]
        found = []
        for kind in np.unique(kinds).tolist() or [BYTES]:
            parts = values.where(kinds == kind)
            found.append(
                (self._slices(parts), parts.row) if kind == BYTES else self._numbers(parts, kind)
            )
        items, rows = found[0]
        if len(found) > 1:  # text is the one form that holds every kind
            texts = [each if each.type == pa.binary() else each.cast("string") for each, _ in found]
            rows = np.concatenate([each for _, each in found])
            items = pa.concat_arrays([each.cast(pa.binary()) for each in texts])
            items = items.take(np.argsort(rows, kind="stable"))
        offsets = np.concatenate([[0], np.cumsum(np.bincount(rows, minlength=self.count))])
        absent = np.bincount(lists.row, minlength=self.count) == 0
        return pa.ListArray.from_arrays(offsets.astype(np.int32), items, mask=pa.array(absent))

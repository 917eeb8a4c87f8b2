"""Reads a task's chunks and runs them through the graph, in as few calls as it can.

The data job for 120 small days takes 12.2 s with shared calls, and 14.9 s without.
"""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from beam_jobs.materialize.features import feature_columns
from beam_jobs.materialize.shard_plan import Chunk, most_call_rows
from pipeline_runtime.artifacts.row_files import column, plain_table, read_parts, read_rows
from pipeline_runtime.features.transform.graph import Transform
from pipeline_runtime.objectives import labels
from pipeline_runtime.spec.label import Label
from pipeline_runtime.spec.pipeline import LABEL, WEIGHT
from pipeline_runtime.spec.split import SPLITS

# Files that give fewer than _LONE_ROWS share a call to the graph, up to these.
_LONE_ROWS = 2048
_CALL_ROWS = 8192
_CALL_BYTES = 32 << 20
_WEIGHT = "__weight__"

Transformed = tuple[pa.Table, pa.Table]  # raw rows, and their features
_Read = Sequence[Chunk]  # of one file


def _reads(chunks: Iterable[Chunk], most_rows: int) -> list[_Read]:
    """In the order in which each is first needed."""
    reads: list[list[Chunk]] = []
    latest: dict[tuple[str, ...], list[Chunk]] = {}
    for chunk in chunks:
        read = latest.get(chunk.paths)
        if not read or sum(each.rows for each in read) + chunk.rows > most_rows:
            reads.append(read := [])
            latest[chunk.paths] = read
        read.append(chunk)
    return list(reads)


def _calls(reads: Iterable[_Read], enough: int) -> Iterator[list[_Read]]:
    held: list[_Read] = []
    rows, size = 0, 0.0
    for read in reads:
        own = sum(chunk.rows for chunk in read)
        if held and (own >= _LONE_ROWS or rows >= enough or size >= _CALL_BYTES):
            yield held
            held, rows, size = [], 0, 0.0
        held.append(read)
        rows, size = rows + (enough if own >= _LONE_ROWS else own), size + own * read[0].row_bytes
    yield held


@dataclass(frozen=True)
class Transformer:
    transform: Transform
    label: Label
    layout: str
    negatives: float  # the share that a sampled chunk holds

    def __call__(self, chunks: Sequence[Chunk]) -> Iterator[Transformed]:
        """One for each chunk, in order. Those of one file are done together, and some then wait."""
        most = most_call_rows(self.transform.schema.features)
        calls = _calls(_reads(chunks, most), min(_CALL_ROWS, most))
        ready: dict[Chunk, Transformed] = {}
        for chunk in chunks:
            while chunk not in ready:
                ready.update(self._call(next(calls)))
            yield ready.pop(chunk)

    @property
    def _inputs(self) -> list[str]:
        return [each.column for each in self.transform.schema.inputs]

    def _call(self, reads: Sequence[_Read]) -> Iterator[tuple[Chunk, Transformed]]:
        raws = [self._raw_rows(read) for read in reads]
        raw = raws[0] if len(raws) == 1 else plain_table(pa.concat_tables(raws))
        features, given, start = self._features(raw), raw.select(self._inputs), 0
        for chunk in itertools.chain(*reads):
            yield chunk, (given.slice(start, chunk.rows), features.slice(start, chunk.rows))
            start += chunk.rows

    def _raw_rows(self, read: _Read) -> pa.Table:
        """The rows of each chunk in turn."""
        file, label = read[0], self.label
        parts = read_parts(file.parts, is_sampled=file.is_sampled)
        in_part = {name: np.flatnonzero(parts == part) for part, name in enumerate(SPLITS)}
        places = np.concatenate([in_part[each.part][each.start : each.stop] for each in read])
        columns = dict.fromkeys(filter(None, [*self._inputs, label.column, label.weight]))
        raw = read_rows(file.paths).select(list(columns)).take(places)
        if not self.transform.schema.label.weighted:
            return raw
        weights = np.ones(raw.num_rows, np.float32)
        if label.weight:
            weights *= column(raw, label.weight).to_numpy()
        if file.is_sampled:  # a negative that was sampled also stands for those that were not
            is_negative = labels.targets(raw, label).to_numpy() == 0
            weights[is_negative & (parts[places] == SPLITS.index("train"))] /= self.negatives
        return raw.append_column(_WEIGHT, pa.array(weights))

    def _features(self, raw: pa.Table) -> pa.Table:
        info = self.transform.schema.label
        columns = feature_columns(self.transform, raw, self.layout)
        encoded = labels.encode(raw, self.label, info)
        columns[LABEL] = pa.array(encoded.ravel())
        if encoded.ndim > 1:
            columns[LABEL] = pa.FixedSizeListArray.from_arrays(columns[LABEL], encoded.shape[1])
        if info.weighted:
            columns[WEIGHT] = column(raw, _WEIGHT)
        return pa.table(columns)

"""A sample of a partition's rows that shows how many of them another partition has too.

It holds the rows with the least hashes. Two partitions that share rows sample the same ones,
whatever their order, files and format.
"""

import base64
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from pipeline_runtime.artifacts.row_files import FILE, LINE, column, plain
from pipeline_runtime.artifacts.row_hashes import Hashes, hash_rows
from pipeline_runtime.artifacts.summary import SummaryArtifact
from pipeline_runtime.store.documents import read_document

SAMPLE_FILE = "row_sample.json"
_KINDS = 512  # this many distinct rows estimate a share to within about 2%
# A year compares about ten thousand pairs of days, so a chance match must be far rarer than that.
_UNLIKELY = 1e-6
_NO_BOUND = np.iinfo(np.uint64).max


@dataclass(frozen=True)
class RowSample:
    hashes: Hashes  # sorted and distinct
    counts: NDArray[np.int64]
    stamps: tuple[str, ...] = ()  # the columns that were left out, as they only date the delivery

    @classmethod
    def of(cls, table: pa.Table, dating: Collection[str]) -> "RowSample":
        """A column among `dating` that has one value may be new on a file that is old."""
        columns = {n: column(table, n) for n in sorted({*table.column_names} - {FILE, LINE})}
        stamps = tuple(n for n in columns if n in dating and _has_one_value(plain(columns[n])))
        # An image's size tells it from others well enough, and costs nothing to find.
        hashed = [
            pc.binary_length(values) if pa.types.is_binary(values.type) else values
            for name, values in columns.items()
            if name not in stamps
        ]
        hashes = hash_rows(hashed) if hashed else np.zeros(table.num_rows, np.uint64)
        distinct, counts = np.unique(hashes, return_counts=True)
        return cls(distinct[:_KINDS], counts[:_KINDS], stamps)

    @classmethod
    def merge(cls, parts: Sequence["RowSample"]) -> "RowSample":
        hashes, at = np.unique(np.concatenate([p.hashes for p in parts]), return_inverse=True)
        counts = np.bincount(at, np.concatenate([p.counts for p in parts]), len(hashes))
        stamps = tuple(sorted({name for part in parts for name in part.stamps}))
        return cls(hashes[:_KINDS], counts[:_KINDS].astype(np.int64), stamps)

    @property
    def bound(self) -> int:
        """Every row with a hash up to this one is in the sample."""
        return int(self.hashes[-1]) if len(self.hashes) == _KINDS else _NO_BOUND

    @property
    def copies(self) -> float:
        """The share of the rows that are like another. A new row is as likely to be like one."""
        return float(self.counts[self.counts > 1].sum() / self.counts.sum())

    @property
    def is_distinctive(self) -> bool:
        """Whether as many rows, drawn anew from these, would hardly ever give the same counts."""
        logs = np.log(2 * np.pi * self.counts)  # by Stirling's formula
        return bool(np.exp((np.log(2 * np.pi * self.counts.sum()) - logs.sum()) / 2) < _UNLIKELY)

    def found_in(self, other: "RowSample") -> tuple[int, int]:
        """How many of its sampled rows the other has too, and how many could be looked for."""
        _, own, theirs = np.intersect1d(self.hashes, other.hashes, True, return_indices=True)
        shared = np.minimum(self.counts[own], other.counts[theirs]).sum()
        return int(shared), int(self.counts[self.hashes <= np.uint64(other.bound)].sum())

    def is_same(self, other: "RowSample") -> bool:
        is_alike = np.array_equal(self.hashes, other.hashes)
        return is_alike and np.array_equal(self.counts, other.counts)

    def to_json(self) -> dict[str, Any]:
        hashes = base64.b64encode(self.hashes.astype("<u8").tobytes()).decode()
        return {"hashes": hashes, "counts": self.counts.tolist(), "stamps": self.stamps}

    @classmethod
    def from_json(cls, body: dict[str, Any]) -> "RowSample":
        hashes = np.frombuffer(base64.b64decode(body["hashes"]), "<u8")
        return cls(hashes, np.array(body["counts"], np.int64), tuple(body["stamps"]))


def _has_one_value(values: pa.Array) -> bool:
    low, high = pc.min_max(values).values()
    return bool(low.equals(high))


def by_file(table: pa.Table) -> Iterator[tuple[str, RowSample]]:
    """A sample of each run of rows that are from one of the source's files."""
    runs, start = pc.run_end_encode(plain(column(table, FILE))), 0
    for name, end in zip(runs.values.to_pylist(), runs.run_ends.to_pylist(), strict=True):
        yield name, RowSample.of(table.slice(start, end - start), ())
        start = end


def twin_files(pieces: Mapping[str, Sequence[RowSample]]) -> tuple[str, str] | None:
    """Two files with the same rows, given the samples of each file's pieces."""
    first: dict[bytes, str] = {}
    for name, sample in ((name, RowSample.merge(each)) for name, each in pieces.items()):
        twin = first.setdefault(sample.hashes.tobytes() + sample.counts.tobytes(), name)
        if twin != name and sample.is_distinctive:
            return twin, name
    return None


def read_sample(summary: SummaryArtifact) -> RowSample | None:
    """None for a partition without rows, or one that has no other to repeat."""
    has_one = any(file.name == SAMPLE_FILE for file in summary.manifest.files)
    body = read_document(summary.path(SAMPLE_FILE)) if has_one else None
    return RowSample.from_json(body) if body else None

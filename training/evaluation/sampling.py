"""An even sample of a split's raw rows, for a model to be scored on."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from pipeline_runtime.artifacts.dataset import Dataset, DatasetPartition
from pipeline_runtime.artifacts.row_files import (
    UNLABELLED,
    column,
    plain_table,
    read_parts,
    read_rows,
    row_files,
)
from pipeline_runtime.artifacts.row_hashes import hash_rows
from pipeline_runtime.artifacts.summary import SUMMARY
from pipeline_runtime.spec.split import SPLITS, SplitName
from pipeline_runtime.store.store import Store

ROWS_AT_ONCE = 8192
# A file's rows are often of one hour or one place, so a sample comes from at least this many.
_FEWEST_FILES = 64


class _File(NamedTuple):
    partition: DatasetPartition
    paths: tuple[str, ...]
    parts: str
    rows: int  # of the split


def held_out_split(dataset: Dataset) -> SplitName:
    return "test" if dataset.counts.test else "validation"


def _files(store: Store, partition: DatasetPartition, split: SplitName) -> Iterator[_File]:
    if not getattr(partition.counts, split):
        return
    summary = store.get(SUMMARY, partition.summary)
    for (paths, parts), own in zip(row_files(store, summary), summary.facts.row_files, strict=True):
        whole = sum(own.counts[: len(SPLITS)]) + own.sampled_out
        if rows := own.counts[SPLITS.index(split)] if partition.role == "train" else whole:
            yield _File(partition, paths, parts, rows)


def sampled_rows(
    store: Store,
    partitions: Sequence[DatasetPartition],
    split: SplitName,
    most_rows: float,
    group: Sequence[str] = (),
) -> Iterator[tuple[str, pa.Table]]:
    """Small tables in the order of the source, each with its partition's key.

    Only the files that the sample needs are read, so a larger split costs no more. The rows of
    a `group` are taken or left together, and they may lie in any file.
    """
    found = [file for partition in partitions for file in _files(store, partition, split)]
    spare = min(sum(file.rows for file in found) // most_rows, len(found) // _FEWEST_FILES)
    # At random, since a fixed step could fall on the same hour of every day.
    count = len(found) if group else math.ceil(len(found) / max(spare, 1))
    chosen = [found[n] for n in np.sort(np.random.default_rng(0).permutation(len(found))[:count])]
    stride, seen = math.ceil(sum(file.rows for file in chosen) / most_rows), 0
    for file in chosen:
        parts = read_parts(file.parts)
        is_whole = file.partition.role != "train"
        places = np.flatnonzero(parts < UNLABELLED if is_whole else parts == SPLITS.index(split))
        rows, kept = read_rows(file.paths), places[-seen % stride :: stride]
        if group:
            kept = places[hash_rows([column(rows, name) for name in group])[places] % stride == 0]
        table = plain_table(rows.take(kept))
        seen += len(places)
        for start in range(0, table.num_rows, ROWS_AT_ONCE):
            yield file.partition.key, table.slice(start, ROWS_AT_ONCE)

"""An even sample of a split's raw rows, for a model to be scored on."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from pipeline_runtime.artifacts.dataset import Dataset, DatasetPartition
from pipeline_runtime.artifacts.row_files import read_split
from pipeline_runtime.spec.split import SplitName
from pipeline_runtime.store.store import Store

_ROWS_AT_ONCE = 8192


def held_out_split(dataset: Dataset) -> SplitName:
    return "test" if dataset.counts.test else "validation"


def sampled_rows(
    store: Store, partitions: Sequence[DatasetPartition], split: SplitName, most_rows: float
) -> Iterator[tuple[str, pa.Table]]:
    """Small tables in the order of the source, each with its partition's key."""
    total, seen = sum(getattr(each.counts, split) for each in partitions), 0
    stride = math.ceil(total / most_rows)
    for partition in partitions:
        for rows in read_split(store, partition, split):
            table = rows.filter(np.arange(seen, seen + rows.num_rows) % stride == 0)
            seen += rows.num_rows
            for start in range(0, table.num_rows, _ROWS_AT_ONCE):
                yield partition.key, table.slice(start, _ROWS_AT_ONCE)

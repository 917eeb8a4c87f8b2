"""Which of the columns that callers send were ever missing in training."""

from pipeline_runtime.artifacts.column_summaries import read_summary
from pipeline_runtime.artifacts.dataset import Dataset
from pipeline_runtime.artifacts.row_files import read_split
from pipeline_runtime.artifacts.summary import SUMMARY
from pipeline_runtime.store.store import Store


def sometimes_missing(store: Store, dataset: Dataset) -> tuple[str, ...]:
    """Summaries count the model's own inputs. Columns that only feed others are read."""
    wanted = [raw.column for raw in dataset.record_schema.needed_columns]
    found: set[str] = set()
    for partition in dataset.partitions:
        if partition.role != "train":
            continue
        counted = read_summary(store.get(SUMMARY, partition.summary), ["train"]).columns
        found.update(name for name in wanted if name in counted and counted[name].missing)
        if uncounted := [name for name in wanted if name not in counted and name not in found]:
            for table in read_split(store, partition, "train", uncounted):
                found.update(name for name in uncounted if table[name].null_count)
    return tuple(sorted(found))

"""How many rows an undated source has on each day, by the spec's `time`."""

import collections
import datetime as dt

import numpy as np
import pyarrow as pa

from pipeline_runtime.artifacts.partitions import Partition
from pipeline_runtime.artifacts.row_files import plain_table
from pipeline_runtime.artifacts.rows import plan_rows
from pipeline_runtime.errors import DataError
from pipeline_runtime.sources.connectors import connect
from pipeline_runtime.sources.days import local_days
from pipeline_runtime.sources.discovery.source_cache import SourceCache
from pipeline_runtime.sources.reader import Piece, cut, read
from pipeline_runtime.sources.scans import Scan
from pipeline_runtime.spec import Spec
from pipeline_runtime.spec.defaults import time_table
from pipeline_runtime.spec.read_options import ReadOptions


def _by_day(times: pa.Array, timezone: str) -> dict[int, int]:
    """How many there are on each day, by its ordinal."""
    days, counts = np.unique(local_days(times, timezone), return_counts=True)
    return dict(zip(days.tolist(), counts.tolist(), strict=True))


def _of_piece(read_options: ReadOptions, piece: Piece) -> dict[int, int]:
    counts = collections.Counter[int]()
    for batch in read(read_options, piece):
        counts.update(_by_day(batch.table.column(0).drop_null(), read_options.timezone))
    return dict(counts)


def _distinct(read_options: ReadOptions, partition: Partition, names: list[str]) -> list[pa.Table]:
    batches = (each for piece in cut(read_options, partition) for each in read(read_options, piece))
    return [plain_table(each.table).group_by(names).aggregate([]) for each in batches]


def _of_table(spec: Spec, name: str, partition: Partition, cache: SourceCache) -> dict[int, int]:
    """Of the table's rows that events refer to. It may list some that are still to come."""
    key, time = spec.tables[name].key, str(spec.time).removeprefix(f"{name}_")
    its, ours = list(key), list(key.values())
    table_options = ReadOptions.of_partition(spec, name)
    found = connect(table_options, cache).partitions([dt.date.today()]).values()
    times = [part for each in found for part in _distinct(table_options, each, [*its, time])]
    keys = _distinct(ReadOptions.of(spec, ours), partition, ours)
    if not (times and keys):
        return {}
    used = pa.concat_tables(times).join(pa.concat_tables(keys), its, ours, "left semi")
    return _by_day(used[time].drop_null().combine_chunks(), spec.timezone)


def _of_files(spec: Spec, partition: Partition, source_cache: SourceCache) -> dict[int, int]:
    assert spec.time
    topic = ["rows by day", partition.key]
    version = [spec.time, plan_rows(ReadOptions.of(spec), partition).fingerprint]
    if (known := source_cache.recall(topic)).get("version") == version:
        return dict(known["days"])
    read_options, scanner = ReadOptions.of(spec, [spec.time]), source_cache.scanner
    counts = collections.Counter[int]()
    try:
        pieces = cut(read_options, partition, scanner=scanner)
        scans = [Scan(_of_piece, (read_options, piece), piece.size) for piece in pieces]
        for each in scanner.run(scans, dict[int, int]):
            counts.update(each)
    except DataError:  # ingest refuses these files too, with the partition's name and a report
        return {}
    source_cache.keep(topic, {"version": version, "days": sorted(counts.items())})
    return counts


def row_days(spec: Spec, partition: Partition, source_cache: SourceCache) -> dict[dt.date, int]:
    """The files are read once for each version of them."""
    if name := time_table(spec):
        counts = _of_table(spec, name, partition, source_cache)
    else:
        counts = _of_files(spec, partition, source_cache)
    return {dt.date.fromordinal(day): count for day, count in counts.items()}

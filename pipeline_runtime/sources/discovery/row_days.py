"""The days that the rows of an undated source are of, by the spec's `time`."""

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


def _of_piece(read_options: ReadOptions, piece: Piece) -> list[int]:
    times = (batch.table.column(0).drop_null() for batch in read(read_options, piece))
    days = (np.unique(local_days(each, read_options.timezone)).tolist() for each in times)
    return sorted(set[int]().union(*days))


def _distinct(read_options: ReadOptions, partition: Partition, names: list[str]) -> list[pa.Table]:
    batches = (each for piece in cut(read_options, partition) for each in read(read_options, piece))
    return [plain_table(each.table).group_by(names).aggregate([]) for each in batches]


def _of_table(spec: Spec, name: str, partition: Partition, cache: SourceCache) -> list[dt.date]:
    """Of the table's rows that events refer to. It may list some that are still to come."""
    key, time = spec.tables[name].key, str(spec.time).removeprefix(f"{name}_")
    its, ours = list(key), list(key.values())
    table_options = ReadOptions.of_partition(spec, name)
    found = connect(table_options, cache).partitions([dt.date.today()]).values()
    times = [part for each in found for part in _distinct(table_options, each, [*its, time])]
    keys = _distinct(ReadOptions.of(spec, ours), partition, ours)
    if not (times and keys):
        return []
    used = pa.concat_tables(times).join(pa.concat_tables(keys), its, ours, "left semi")
    ordinals = np.unique(local_days(used[time].drop_null().combine_chunks(), spec.timezone))
    return [dt.date.fromordinal(each) for each in ordinals.tolist()]


def row_days(spec: Spec, partition: Partition, source_cache: SourceCache) -> list[dt.date]:
    """Oldest first. The files are read once for each version of them."""
    assert spec.time
    if name := time_table(spec):
        return _of_table(spec, name, partition, source_cache)
    topic = ["row days", partition.key]
    version = [spec.time, plan_rows(ReadOptions.of(spec), partition).fingerprint]
    if (known := source_cache.recall(topic)).get("version") == version:
        return [dt.date.fromordinal(each) for each in known["days"]]
    read_options, scanner = ReadOptions.of(spec, [spec.time]), source_cache.scanner
    try:
        pieces = cut(read_options, partition, scanner=scanner)
        scans = [Scan(_of_piece, (read_options, piece), piece.size) for piece in pieces]
        ordinals = set[int]().union(*scanner.run(scans, list[int]))
    except DataError:  # ingest refuses these files too, with the partition's name and a report
        return []
    source_cache.keep(topic, {"version": version, "days": sorted(ordinals)})
    return [dt.date.fromordinal(each) for each in sorted(ordinals)]

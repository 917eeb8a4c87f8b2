"""The days that the rows of an undated source are of, by the spec's `time`."""

import datetime as dt

import numpy as np

from pipeline_runtime.artifacts.partitions import Partition
from pipeline_runtime.artifacts.rows import plan_rows
from pipeline_runtime.errors import DataError
from pipeline_runtime.sources.days import local_days
from pipeline_runtime.sources.discovery.source_cache import SourceCache
from pipeline_runtime.sources.reader import cut, read
from pipeline_runtime.spec import Spec
from pipeline_runtime.spec.read_options import ReadOptions


def row_days(spec: Spec, partition: Partition, source_cache: SourceCache) -> list[dt.date]:
    """Oldest first. The files are read once for each version of them."""
    assert spec.time
    topic = ["row days", partition.key]
    version = [spec.time, plan_rows(ReadOptions.of(spec), partition).fingerprint]
    if (known := source_cache.recall(topic)).get("version") == version:
        return [dt.date.fromordinal(each) for each in known["days"]]
    read_options, ordinals = ReadOptions.of(spec, [spec.time]), set[int]()
    try:
        for batch in (
            each for piece in cut(read_options, partition) for each in read(read_options, piece)
        ):
            times = batch.table[spec.time].drop_null()
            ordinals.update(np.unique(local_days(times, spec.timezone)).tolist())
    except DataError:  # ingest refuses these files too, with the partition's name and a report
        return []
    source_cache.keep(topic, {"version": version, "days": sorted(ordinals)})
    return [dt.date.fromordinal(each) for each in sorted(ordinals)]

"""Compares the requests that a server logged with the same keys' rows in the source."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from pipeline_runtime.artifacts.row_files import column, plain, plain_table, read_rows, row_paths
from pipeline_runtime.artifacts.summary import SUMMARY
from pipeline_runtime.monitoring.checks.measures import number
from pipeline_runtime.monitoring.performance.requests import RequestCheck, Skew
from pipeline_runtime.registry import request_logs
from pipeline_runtime.runner.processes.context import JobContext
from pipeline_runtime.runner.steps.monitor import CompareRequests
from pipeline_runtime.spec.columns import Column
from pipeline_runtime.store import files
from training.evaluation.live_model import Rival

MOST_REQUESTS = 10_000
_MOST_FILES = 200
# A smaller difference is not reported, since a few rows may just have been corrected later.
_FEWEST_ROWS = 3
_LEAST_SHARE = 0.01
_TOLERANCE = 1e-5
_LONGEST_EXAMPLE = 60
_SEPARATOR = "\x1f"

Row = dict[str, Any]


def compare_requests(context: JobContext, job: CompareRequests) -> RequestCheck:
    assert job.partition.date
    requests = list(_sample(request_logs.paths(context.store, job.partition.date)))
    names = [request_logs.column_name(name) for name in context.spec.keys]
    keyed = [
        (key, row)
        for table in requests
        if set(names) <= set(table.column_names)
        for key, row in zip(
            _joined(table.select(names).columns).to_pylist(), table.to_pylist(), strict=True
        )
    ]
    source = _source_rows(context, job, {key for key, _ in keyed if key is not None})
    pairs = [(sent, stored) for key, sent in keyed if (stored := source.get(key))]
    compared = [name for name in pairs[0][1] if name not in context.spec.keys] if pairs else []
    skewed = filter(None, (_skew(name, pairs) for name in compared))
    return RequestCheck(
        date=job.partition.date,
        logged=sum(table.num_rows for table in requests),
        matched=len(pairs),
        skewed=tuple(sorted(skewed, key=lambda each: -each.share)),
    )


def _sample(paths: Sequence[str]) -> Iterator[pa.Table]:
    """Spread over the day. Files may differ in their columns, after a publish."""
    chosen = paths[:: math.ceil(len(paths) / _MOST_FILES) or 1]
    for path in chosen:
        with files.open_read(path) as file:
            table = pq.read_table(file)
        stride = math.ceil(table.num_rows * len(chosen) / MOST_REQUESTS) or 1
        yield table.take(np.arange(0, table.num_rows, stride))


def _joined(keys: Sequence[pa.Array]) -> pa.Array:
    """Missing where any part is."""
    return pc.binary_join_element_wise(*(each.cast(pa.string()) for each in keys), _SEPARATOR)


def _source_rows(context: JobContext, job: CompareRequests, wanted: set[Any]) -> dict[Any, Row]:
    """An empty row stands for a key that several rows have."""
    spec, store = context.spec, context.store
    # A key needs no entry in `columns`, and is then read from the raw files again.
    undeclared = {name: Column(type="string") for name in spec.keys if name not in spec.columns}
    reader, found = Rival(spec, undeclared, ()), dict[Any, Row]()
    for paths in row_paths(store, store.get(SUMMARY, job.summary).recipe):
        table = read_rows(paths)
        reread = reader.view(job.partition, plain_table(table))[1] if undeclared else table
        keys = _joined([plain(column(reread if n in undeclared else table, n)) for n in spec.keys])
        is_wanted = pc.is_in(keys, pa.array(list(wanted), pa.string()))
        rows = table.filter(is_wanted).to_pylist()
        for key, row in zip(keys.filter(is_wanted).to_pylist(), rows, strict=True):
            found[key] = {} if key in found else row
    return found


def _is_same(sent: Any, stored: Any) -> bool:
    if isinstance(sent, list) and isinstance(stored, list):
        return len(sent) == len(stored) and all(map(_is_same, sent, stored))
    if isinstance(sent, float) and isinstance(stored, float):
        return math.isclose(sent, stored, rel_tol=_TOLERANCE, abs_tol=_TOLERANCE)
    return bool(sent == stored)


def _shown(value: Any) -> str:
    text = number(value) if isinstance(value, float) else str(value)
    text = "nothing" if value is None else repr(value) if isinstance(value, str) else text
    return text if len(text) <= _LONGEST_EXAMPLE else f"{text[:_LONGEST_EXAMPLE]}…"


def _skew(name: str, pairs: Sequence[tuple[Row, Row]]) -> Skew | None:
    logged = request_logs.column_name(name)
    values = [(sent[logged], stored[name]) for sent, stored in pairs if logged in sent]
    differing = [pair for pair in values if not _is_same(*pair)]
    if len(differing) < max(_FEWEST_ROWS, _LEAST_SHARE * len(values)):
        return None
    sent, stored = map(_shown, differing[0])
    return Skew(column=name, share=len(differing) / len(values), sent=sent, stored=stored)

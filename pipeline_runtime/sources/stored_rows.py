"""Reads the stored rows of an expired day as today's spec declares them.

They go through the parser as a Parquet file would, so today's `null_values` and column rules apply.
"""

import json
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa

from pipeline_runtime.artifacts.partitions import InputFile, StoredRows
from pipeline_runtime.artifacts.row_files import FILE, LINE, codes, column, plain, read_table
from pipeline_runtime.artifacts.rows import ROWS
from pipeline_runtime.errors import DataError
from pipeline_runtime.sources.parsing.columns import arrow_type
from pipeline_runtime.sources.parsing.conventions import Conventions
from pipeline_runtime.sources.parsing.rows import typed
from pipeline_runtime.sources.pieces import Batch, RawBatch
from pipeline_runtime.spec.columns import Column
from pipeline_runtime.spec.read_options import ReadOptions
from pipeline_runtime.store import files
from pipeline_runtime.store.integrity import faults
from pipeline_runtime.store.store import Store


def _by_file(table: pa.Table) -> Iterator[tuple[str, pa.Table]]:
    names = column(table, FILE)
    starts = np.flatnonzero(np.diff(codes(names), prepend=-1))
    for start, end in zip(starts, [*starts[1:], len(table)], strict=True):
        yield names[start].as_py(), table[start:end]


def _retyped(
    read_options: ReadOptions, name: str, rows: pa.Table, lacking: tuple[str, ...]
) -> Batch:
    columns = {
        each: pa.nulls(len(rows)) if each in lacking else plain(column(rows, each))
        for each in read_options.wanted
    }
    raw = RawBatch(columns, column(rows, LINE).to_numpy())
    file = InputFile(path=name, name=name, size=0, digest="")
    return typed(read_options, Conventions(read_options, lambda _: iter([raw])), raw, file)


def read(read_options: ReadOptions, stored: StoredRows) -> Iterator[Batch]:
    rows = Store(stored.store).get(ROWS, stored.rows)
    if damage := faults(rows.folder, rows.manifest.files):
        raise DataError(
            f"its raw data has expired, and {damage[0]}. Restore either, or list the day in "
            "`source.exclude`."
        )
    without_rules = {name: Column(type=read_options.columns[name].type) for name in stored.lacking}
    read_options = read_options.model_copy(update={"columns": read_options.columns | without_rules})
    empty = pa.table(
        {n: pa.array([], arrow_type(read_options.columns[n])) for n in read_options.wanted}
    )
    no_rows = Batch("", empty, np.zeros(0, np.int64))
    for name in rows.facts.rejects:
        lines = files.read_bytes(rows.path(name)).splitlines()
        yield replace(no_rows, rejects=[json.loads(line) for line in lines])
    for file in rows.facts.row_files:
        for name, part in _by_file(read_table(rows.path(file.name))):
            yield _retyped(read_options, name, part, stored.lacking)

"""Reading speed on one core, beside a bare single-threaded Arrow parse of the same files.

Usage: python -m benchmarks.reading [--rows N]
"""

import argparse
import functools
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.json
import pyarrow.parquet as pq

from pipeline_runtime.artifacts.partitions import Partition
from pipeline_runtime.artifacts.tfrecords.example_decoder import Examples
from pipeline_runtime.sources.preview import json_lines
from pipeline_runtime.sources.reader import ReadOptions, cut, input_files, read
from pipeline_runtime.spec.source import Source
from tests.sources.test_tfrecord import example
from tests.support.pipelines import _example_class

KINDS = {pa.int64(): "int", pa.float64(): "float", pa.string(): "string"}


def log(rows: int, numbers: int, strings: int) -> pa.Table:
    """A synthetic click log with some missing values."""
    rng = np.random.default_rng(0)
    tokens = pa.array([f"{n * 2654435761 & 0xFFFFFFFF:08x}" for n in range(20_000)])
    columns = {"label": pa.array(rng.integers(0, 2, rows))}
    for at in range(numbers):
        values = rng.lognormal(2, 1.5, rows).round(at % 2 * 2)
        columns[f"n{at}"] = pa.array(values, mask=rng.random(rows) < 0.2)
    for at in range(strings):
        chosen = pa.array(rng.integers(0, len(tokens), rows), mask=rng.random(rows) < 0.05)
        columns[f"s{at}"] = tokens.take(chosen)
    return pa.table(columns)


def write_csv(table: pa.Table, path: Path, quoting: str = "none") -> None:
    pyarrow.csv.write_csv(table, path, pyarrow.csv.WriteOptions(quoting_style=quoting))


def write_with_na(table: pa.Table, path: Path) -> None:
    write_csv(table, path)
    path.write_bytes(path.read_bytes().replace(b",,", b",NA,"))


def bare(path: Path, schema: pa.Schema) -> pa.Table:
    if path.suffix == ".parquet":
        return pq.ParquetFile(path).read(use_threads=False)
    if path.suffix == ".jsonl":
        options = pyarrow.json.ParseOptions(explicit_schema=schema)
        return pyarrow.json.read_json(path, pyarrow.json.ReadOptions(use_threads=False), options)
    return pyarrow.csv.read_csv(
        path,
        pyarrow.csv.ReadOptions(use_threads=False),
        convert_options=pyarrow.csv.ConvertOptions(column_types=schema, strings_can_be_null=True),
    )


def cpu_seconds(action: Callable[[], object]) -> float:
    """The best of three."""
    times = []
    for _ in range(3):
        start = time.process_time()
        action()
        times.append(time.process_time() - start)
    return min(times)


def measure(
    name: str, table: pa.Table, suffix: str, write: Callable[..., object], files: int
) -> None:
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder) / f"{at}.{suffix}" for at in range(files)]
        for path in paths:
            write(table, path)
        columns = {field.name: KINDS[field.type] for field in table.schema}
        read_options = ReadOptions(source=Source(path=folder), columns=columns)
        partition = Partition(key="all", files=tuple(input_files(folder)))
        pieces = cut(read_options, partition)

        def ours() -> None:
            rows = sum(len(batch.lines) for piece in pieces for batch in read(read_options, piece))
            assert rows == files * table.num_rows

        cutting, reading_time = cpu_seconds(lambda: cut(read_options, partition)), cpu_seconds(ours)
        arrow = cpu_seconds(lambda: [bare(path, table.schema).num_rows for path in paths])
    rate = files * table.num_rows / reading_time
    print(
        f"{name:<26}{cutting:7.3f}{reading_time:8.3f}{arrow:8.3f}"
        f"{reading_time / arrow:7.2f}{rate:12,.0f}"
    )


def measure_tfrecords(table: pa.Table) -> None:
    """Our decoder against the protobuf library, from the same Examples to Arrow columns."""
    rows = table.to_pylist()
    values = (
        {k: [v.encode() if isinstance(v, str) else v] for k, v in row.items() if v} for row in rows
    )
    payloads, message = [example(**each) for each in values], _example_class()
    data, ends = b"".join(payloads), np.cumsum(list(map(len, payloads)))

    def ours() -> list[pa.Array]:
        examples = Examples(data, np.concatenate([[0], ends[:-1]]), ends)
        return [examples.column(key) for key in range(len(examples.keys))]

    def library() -> list[pa.Array]:
        columns: dict[str, list[object]] = {name: [None] * len(rows) for name in table.column_names}
        for at, payload in enumerate(payloads):
            for entry in message.FromString(payload).features.feature:
                each = entry.value
                columns[entry.key][at] = (
                    each.bytes.value[:] or each.floats.value[:] or each.ints.value[:]
                )
        return [pa.array(each) for each in columns.values()]

    print(
        f"{len(rows):,} Examples: {cpu_seconds(ours):.3f} ours, {cpu_seconds(library):.3f} protobuf"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=500_000)
    rows = parser.parse_args().rows
    wide = log(rows, 13, 26)
    print(f"{'CPU seconds':<26}{'cut':>7}{'read':>8}{'Arrow':>8}{'ratio':>7}{'rows/s':>12}")
    measure("CSV, 40 columns", wide, "csv", write_csv, 1)
    measure("CSV, text in quotes", wide, "csv", functools.partial(write_csv, quoting="needed"), 1)
    measure("CSV, NA among numbers", wide, "csv", write_with_na, 1)
    measure("CSV, 500 columns", log(rows // 10, 400, 99), "csv", write_csv, 1)
    measure("CSV, 365 files of 100 rows", wide.slice(0, 100), "csv", write_csv, 365)
    measure("Parquet", wide, "parquet", pq.write_table, 1)
    few = wide.slice(0, rows // 5)
    measure("JSON Lines", few, "jsonl", lambda t, path: path.write_text(json_lines(t)), 1)
    measure_tfrecords(wide.slice(0, 5000))


if __name__ == "__main__":
    main()

"""One table, written by each tool in each of its formats, gives the same typed rows.

WRITER_CASES sets how many tables are drawn.
"""

import datetime as dt
import os
import random

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pyarrow.feather
import pyarrow.orc
import pyarrow.parquet as pq
import pytest

from pipeline_runtime.sources.connectors import connect
from pipeline_runtime.spec.read_options import ReadOptions
from tests.sources.lakehouse import Delta, Iceberg
from tests.sources.readers import read_partition

CASES = int(os.environ.get("WRITER_CASES", 4))
COLUMNS = {
    "n": "int",
    "id": "int",
    "price": "float",
    "flag": "bool",
    "note": "string",
    "day": "timestamp",
    "at": "timestamp",
    "tags": "list<string>",
    "sizes": "list<int>",
}
WORDS = [
    "a",
    "007",
    "NA",
    "dark blue",
    "é,ß",
    'say "x"',
    "it's",
    "two\nlines",
    "a;b|c",
    "[x]",
    "東京",
]


def table_for(seed):
    rng = random.Random(seed)
    draws = {
        "id": (pa.int64(), lambda: rng.choice([0, -1, 2**31, rng.randrange(10**12)])),
        "price": (pa.float64(), lambda: rng.randrange(-(2**20), 2**20) / rng.choice([1, 8, 1024])),
        "flag": (pa.bool_(), lambda: rng.random() < 0.5),
        "note": (pa.string(), lambda: rng.choice(WORDS)),
        "day": (pa.date32(), lambda: dt.date(1960, 1, 1) + dt.timedelta(rng.randrange(30_000))),
        "at": (
            pa.timestamp("us"),
            lambda: dt.datetime(2024, 1, 1) + dt.timedelta(0, rng.randrange(10**8)),
        ),
        "tags": (pa.list_(pa.string()), lambda: rng.choices(WORDS, k=rng.randrange(4))),
        "sizes": (pa.list_(pa.int64()), lambda: rng.choices(range(-5, 2000), k=rng.randrange(30))),
    }
    count, columns = rng.choice([1, 7, 40]), {}
    for name, (kind, draw) in draws.items():
        missing = rng.choice([0, 0, 0.3, 0.3, 1])
        columns[name] = pa.array(
            [None if rng.random() < missing else draw() for _ in range(count)], kind
        )
    return pa.table({"n": range(count), **columns})


def with_duckdb(options):
    def write(table, path):
        with duckdb.connect() as connection:
            connection.register("source", table)
            connection.execute(f"COPY source TO '{path}' ({options})")

    return write


def frame(table):
    return table.to_pandas()


# By file name. Those that end in `-flat` can't hold lists.
WRITERS = {
    "pandas.csv": lambda t, p: frame(t).to_csv(p),
    "pandas.tsv.gz": lambda t, p: frame(t).to_csv(p, sep="\t", index=False),
    "pandas.jsonl": lambda t, p: frame(t).to_json(
        p, orient="records", lines=True, date_format="iso"
    ),
    "pandas.json": lambda t, p: frame(t).to_json(p, orient="records", date_format="iso", indent=1),
    "pandas.parquet": lambda t, p: frame(t).to_parquet(p),
    "pandas-nullable.parquet": lambda t, p: frame(t).convert_dtypes().to_parquet(p),
    "pandas.feather": lambda t, p: frame(t).to_feather(p),
    "pandas.orc": lambda t, p: t.to_pandas(types_mapper=pd.ArrowDtype).to_orc(p),
    "pandas.xlsx": lambda t, p: frame(t).to_excel(p, index=False),
    "polars-flat.csv": lambda t, p: pl.from_arrow(t).write_csv(p),
    "polars.ndjson": lambda t, p: pl.from_arrow(t).write_ndjson(p),
    "polars.json": lambda t, p: pl.from_arrow(t).write_json(p),
    "polars.parquet": lambda t, p: pl.from_arrow(t).write_parquet(p),
    "polars.arrow": lambda t, p: pl.from_arrow(t).write_ipc(p),
    "polars.arrows": lambda t, p: pl.from_arrow(t).write_ipc_stream(p),
    "polars.avro": lambda t, p: pl.from_arrow(t).write_avro(p, name="row"),
    "polars.xlsx": lambda t, p: pl.from_arrow(t).write_excel(p),
    "arrow-flat.csv": pyarrow.csv.write_csv,
    "arrow.parquet": pq.write_table,
    "arrow.feather": pyarrow.feather.write_feather,
    "arrow.orc": pyarrow.orc.write_table,
    "duckdb.csv": with_duckdb("FORMAT csv"),
    "duckdb.jsonl": with_duckdb("FORMAT json"),
    "duckdb.json": with_duckdb("FORMAT json, ARRAY true"),
    "duckdb.parquet": with_duckdb("FORMAT parquet"),
    "delta": lambda t, p: Delta(p, p, t).source,
    "iceberg": lambda t, p: os.mkdir(p) or Iceberg(p, p, t).source,
}


def in_utc(value):
    if type(value) is dt.date:
        value = dt.datetime.combine(value, dt.time())
    return value.replace(tzinfo=dt.UTC) if isinstance(value, dt.datetime) else value


@pytest.mark.parametrize("name", WRITERS)
def test_gives_the_same_typed_rows(tmp_path, name):
    for seed in range(CASES):
        table, path = table_for(seed), str(tmp_path / f"{seed}-{name}")
        table = table.drop_columns(["tags", "sizes"] * ("-flat" in name))
        written = WRITERS[name](table, path)
        source = written if isinstance(written, dict) else {"path": path}
        columns = {key: COLUMNS[key] for key in table.column_names}
        read_options = ReadOptions(source=source, columns=columns, folder=path)
        (partition,) = connect(read_options).partitions([dt.date.min]).values()
        result = read_partition(read_options, partition)
        expected = [{key: in_utc(each) for key, each in row.items()} for row in table.to_pylist()]
        assert (result.rejects, sorted(result.rows, key=lambda row: row["n"])) == ([], expected), (
            seed
        )

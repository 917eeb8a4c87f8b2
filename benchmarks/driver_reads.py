"""On Dask, the bytes that the command and its children read for each new byte of the source.

    python -m benchmarks.driver_reads [--rows 300000] [--only csv delta] [--until materialize]

It needs Linux, which counts each process's reads. Imports read as much for any source, so the
figure is the difference between a small source and a large one, each with two days.
"""

import argparse
import contextlib
import ctypes
import multiprocessing
import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import yaml

from benchmarks.click_logs import last_day, wide, write_log
from benchmarks.measuring import HEADRACE
from tests.sources.lakehouse import Delta, Iceberg
from tests.support.services import DaskCluster

KINDS = ("csv", "parquet", "delta", "iceberg", "csv-with-dates")
DAYS = 2
_FEW_ROWS = 60_000  # in a day, yet enough to take the same code paths, and so the same imports
_SET_CHILD_SUBREAPER = 36


def write_source(kind: str, folder: Path, rows: int, address: str) -> Path:
    beam = {"runner": "dask", "options": {"dask_client_address": address}}
    spec = write_log(folder, wide(), DAYS, rows, beam=beam)
    if kind == "csv":
        return spec
    body, days = yaml.safe_load(spec.read_text()), []
    text = {name: pa.string() for name, each in body["columns"].items() if each == "string"}
    for path in sorted(folder.glob("*.csv")):
        table = pyarrow.csv.read_csv(
            path, None, None, pyarrow.csv.ConvertOptions(column_types=text)
        )
        days.append(table.append_column("day", [np.full(rows, np.datetime64(path.stem))]))
        path.unlink()
        if kind == "parquet":
            pq.write_table(table, path.with_suffix(".parquet"))
    if kind == "parquet":
        body["source"] = {"path": "{date}.parquet"}
    elif kind == "csv-with-dates":
        pyarrow.csv.write_csv(pa.concat_tables(days), folder / "all.csv")
        body["source"] = {"path": "all.csv", "date_column": "day"}
    else:
        first, *others = (day[at : at + 50_000] for day in days for at in range(0, rows, 50_000))
        lake = (Delta if kind == "delta" else Iceberg)(folder, str(folder), first)
        for part in others:
            lake.append(part)
        body["source"] = {**lake.source, "date_column": "day"}
    spec.write_text(yaml.safe_dump(body))
    return spec


def bytes_read(command: list[str]) -> int:
    """A process's count takes in those of the children that it waits for, orphans included."""
    ctypes.CDLL(None).prctl(_SET_CHILD_SUBREAPER, 1)
    before = psutil.Process().io_counters().read_chars
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    with contextlib.suppress(ChildProcessError):
        while True:
            os.wait()
    return int(psutil.Process().io_counters().read_chars - before)


def measure(kind: str, rows: int, until: str, address: str) -> tuple[int, int]:
    with tempfile.TemporaryDirectory(prefix="headrace-") as scratch:
        spec = write_source(kind, Path(scratch, "data"), rows, address)
        data = (path for path in spec.parent.rglob("*") if path.suffix in (".csv", ".parquet"))
        flags = ["--date", str(last_day(DAYS)), "--store", f"{scratch}/store", "--until", until]
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            read = pool.apply(bytes_read, ([*HEADRACE, "run", str(spec), *flags],))
        return sum(path.stat().st_size for path in data), read


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=300_000, help="in each day")
    parser.add_argument("--only", nargs="+", choices=KINDS, default=KINDS)
    parser.add_argument("--until", default="ingest")
    given = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.closing(DaskCluster(folder)) as cluster,
    ):
        for kind in given.only:
            sizes = (_FEW_ROWS, given.rows)
            small, large = (measure(kind, rows, given.until, cluster.address) for rows in sizes)
            new, read = np.subtract(large, small)
            print(f"{kind:<16}{new / 1e6:7.0f} MB more, {read / new:6.3f} bytes read for each")


if __name__ == "__main__":
    main()

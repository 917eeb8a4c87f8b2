"""History at scale: six statistics over 30 days, beside a DuckDB script that makes the same.

    python -m benchmarks.history [--events 10000000] [--keys 1000000] [--export]

Both sides start from the same daily Parquet files. `--export` also trains a small model, and times
the loading of its export.
"""

import argparse
import datetime as dt
import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import yaml

from benchmarks.measuring import HEADRACE, Measure, measure
from pipeline_runtime.artifacts.enriched import ENRICHED
from pipeline_runtime.artifacts.row_files import read_table
from pipeline_runtime.spec import load_spec

DAYS = [dt.date(2024, 5, 1) + dt.timedelta(days=n) for n in range(32)]
STATS = ("count", "sum", "mean", "std", "min", "max")
SPEC = {
    "name": "cards",
    "source": {"path": "events/{date}.parquet"},
    "columns": {"ts": "timestamp", "card": "int", "amount": "float", "fraud": "int"},
    "time": "ts",
    "window": 31,
    "split": {"validation": {"days": 1}, "test": {"days": 1}},
    "history": {"spend": {"by": ["card"], "of": "amount", "stats": list(STATS), "over": ["30d"]}},
    "features": {f"spend_{each}_30d": {"op": "zscore"} for each in STATS},
    "label": {"column": "fraud", "task": "binary"},
}
LOAD = """
import sys, time, tensorflow as tf
began = time.monotonic()
tf.saved_model.load(sys.argv[1]).signatures["serving_default"](card=tf.constant([1], tf.int64))
print(time.monotonic() - began)
"""


def write_day(folder: Path, day: dt.date, rows: int, keys: int) -> None:
    rng = np.random.default_rng(day.toordinal())
    table = {
        "ts": np.datetime64(day, "us") + np.sort(rng.integers(86_400 * 10**6, size=rows)),
        "card": rng.integers(keys, size=rows),
        "amount": rng.lognormal(3, 1, rows).round(2).astype(np.float32),
        "fraud": (rng.random(rows) < 0.02).astype(np.int64),
    }
    pq.write_table(pa.table(table), folder / "events" / f"{day}.parquet")


def run(spec: Path, day: dt.date, until: str = "enrich") -> Measure:
    return measure(*HEADRACE, "run", spec, "--date", day, "--until", until, "--json")


def write_spec(folder: Path, **keys: object) -> Path:
    (folder / "events").mkdir(parents=True, exist_ok=True)
    (folder / "spec.yaml").write_text(yaml.safe_dump(SPEC | keys))
    return folder / "spec.yaml"


def require_same_columns(spec: Path, theirs: Path) -> None:
    """Each column's total over all rows."""
    stored = list(load_spec(spec).open_store().artifacts(ENRICHED))
    ours = pa.concat_tables(read_table(e.path(n)) for e in stored for n in e.facts.row_files)
    for name in (each for each in ours.column_names if each.startswith(("spend", "label"))):
        both = (ours[name], pq.read_table(theirs, columns=[name])[name])
        totals = [np.nansum(each.to_numpy(), dtype=np.float64) for each in both]
        if not np.isclose(*totals, rtol=1e-5):
            sys.exit(f"{name} adds up to {totals[0]} here, and to {totals[1]} in DuckDB.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=10_000_000)
    parser.add_argument("--keys", type=int, default=1_000_000)
    parser.add_argument("--export", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder, small = Path(temporary) / "large", Path(temporary) / "small"
        spec, rows = write_spec(folder), options.events // (len(DAYS) - 1)
        for day in DAYS[:-1]:
            write_day(folder, day, rows, options.keys)
        rival = "benchmarks.rivals.duckdb_history"
        duckdb = measure(sys.executable, "-m", rival, folder / "events", folder / "out.parquet")
        first = run(spec, DAYS[-2])
        require_same_columns(spec, folder / "out.parquet")
        write_day(folder, DAYS[-1], rows, options.keys)
        following = run(spec, DAYS[-1])
        # Start-up is what a night costs when it has next to no rows.
        tiny = write_spec(small)
        for day in DAYS:
            write_day(small, day, 100, 100)
        start_up = [run(tiny, day) for day in DAYS[-2:]][1]
        share = (following.seconds - start_up.seconds) / (first.seconds - start_up.seconds)
        print(f"DuckDB       {duckdb}")
        print(f"first night  {first}  {first.seconds / duckdb.seconds:.2f} times DuckDB's time")
        print(f"next night   {following}  {share:.1%} of the first, start-up aside")
        print(f"start-up     {start_up}")
        if options.export:
            few = {"window": 3, "training": {"epochs": 1, "batch_size": 8192}}
            result = json.loads(run(write_spec(folder, **few), DAYS[-1], "verify").output)
            seconds = float(measure(sys.executable, "-c", LOAD, result["model"]).output)
            size = sum(f.stat().st_size for f in Path(result["model"]).rglob("*") if f.is_file())
            print(
                f"The export takes {size / 1e6:.0f} MB, and loads and answers in {seconds:.1f} s."
            )


if __name__ == "__main__":
    main()

"""Entities and recommendations at scale, from daily Parquet files of events.

    python -m benchmarks.entities [--events 10000000] [--keys 1000000] [--items 100000]

Without `--items` it asks who will buy in the next 14 days, beside a DuckDB script that makes the
same rows and labels. With it, it recommends ten items.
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

from benchmarks.history import require_same_columns
from benchmarks.measuring import HEADRACE, Measure, measure

DAYS = [dt.date(2024, 1, 4) + dt.timedelta(days=n) for n in range(121)]
SPEC = {
    "name": "orders",
    "source": {"path": "events/{date}.parquet"},
    "columns": {"ts": "timestamp", "customer": "int", "item": "int", "amount": "float"},
    "time": "ts",
    "entities": {"by": ["customer"], "every": "14d", "active": "56d"},
    "window": 84,
}
STATS = ["count", "sum", "mean", "active_days", "days_since"]
BUYS = {
    "history": {"spend": {"of": "amount", "stats": STATS, "over": ["7d", "28d", "91d"]}},
    "features": {"spend_*": {"op": "log"}},
    "label": {"next": "14d", "task": "binary"},
}
LISTS = {"label": {"next": "14d", "of": "item", "task": "recommend", "k": 10}}
ASK = """
import sys, timeit, statistics, tensorflow as tf
loaded, key = tf.saved_model.load(sys.argv[1]), tf.constant([1], tf.int64)
ask = lambda: loaded.signatures["serving_default"](customer=key)
print(statistics.median(timeit.repeat(ask, number=1, repeat=500)))
"""


def write_day(folder: Path, day: dt.date, rows: int, keys: int, items: int) -> None:
    """Some customers buy far more than others, and half of the time from a few favourites."""
    rng = np.random.default_rng(day.toordinal())
    customer = (keys * rng.random(rows) ** 1.5).astype(np.int64)
    favourite = (customer % 5000 * 7919 + rng.integers(8, size=rows) * 104_729) % items
    popular = (items * rng.random(rows) ** 3).astype(np.int64)
    table = {
        "ts": np.datetime64(day, "us") + np.sort(rng.integers(86_400 * 10**6, size=rows)),
        "customer": customer,
        "item": np.where(rng.random(rows) < 0.5, favourite, popular),
        "amount": rng.lognormal(3, 1, rows).round(2),
    }
    pq.write_table(pa.table(table), folder / f"{day}.parquet")


def run(spec: Path, day: dt.date, until: str) -> Measure:
    found = measure(*HEADRACE, "run", spec, "--date", day, "--until", until, "--json")
    print(f"{day} up to {until:<8}{found}", flush=True)
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=10_000_000)
    parser.add_argument("--keys", type=int, default=1_000_000)
    parser.add_argument("--items", type=int)
    parser.add_argument("--keep", type=Path, help="a folder for the data and the store")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder = options.keep or Path(temporary)
        spec, events = folder / "spec.yaml", folder / "events"
        events.mkdir(parents=True, exist_ok=True)
        spec.write_text(yaml.safe_dump(SPEC | (LISTS if options.items else BUYS)))
        sizes = options.events // (len(DAYS) - 1), options.keys, options.items or 1000
        for day in DAYS[:-1]:
            write_day(events, day, *sizes)
        run(spec, DAYS[-2], "enrich")
        if not options.items:
            rival, theirs = "benchmarks.rivals.duckdb_entities", folder / "out.parquet"
            print(f"{'DuckDB':<25}{measure(sys.executable, '-m', rival, events, theirs)}")
            require_same_columns(spec, theirs)
        result = json.loads(run(spec, DAYS[-2], "publish").output)
        write_day(events, DAYS[-1], *sizes)
        run(spec, DAYS[-1], "enrich")
        export = Path(result["model"])
        size = sum(each.stat().st_size for each in export.rglob("*") if each.is_file())
        seconds = float(measure(sys.executable, "-c", ASK, export).output)
        print(result["status"], result["rows"], result["metrics"]["test"])
        print(f"The export takes {size / 1e6:.0f} MB, and answers in {seconds * 1e3:.2f} ms.")


if __name__ == "__main__":
    main()

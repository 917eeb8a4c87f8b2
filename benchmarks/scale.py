"""Headrace alone, until materialize, as rows, columns, partitions and tokens grow.

    python -m benchmarks.scale [--only 1M 10M] [--data FOLDER] [--shrink 100]

It needs 15 GB of disk. --data keeps the generated logs for another time.
"""

import argparse
import json
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa

from benchmarks.click_logs import last_day, wide, write_log
from benchmarks.measuring import HEADRACE, materialize, measure


def _mostly_unique(rng: np.random.Generator, rows: int) -> pa.Table:
    tokens = pa.array(rng.integers(10**12, 10**12 + 3 * 10**8, rows)).cast(pa.string())
    return pa.table({"label": rng.binomial(1, 0.25, rows), "visitor": tokens})


# The log, its days, and its rows per day.
CASES = {
    "1M": (wide(), 4, 250_000),
    "10M": (wide(), 40, 250_000),
    "10M-one-file": (wide(), 1, 10_000_000),
    "500-columns": (wide(166, 333), 1, 100_000),
    "365-partitions": (wide(), 365, 1_000),
    "30M-tokens": (_mostly_unique, 4, 8_000_000),
}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--only", nargs="+", choices=list(CASES), default=list(CASES))
    parser.add_argument("--data", type=Path)
    parser.add_argument("--shrink", type=int, default=1, help="divides the rows, for a trial")
    given = parser.parse_args()
    print(f"{'--help':<16}{min(measure(*HEADRACE, '--help').seconds for _ in range(5)):7.2f} s")
    for name in given.only:
        make, days, rows = CASES[name]
        with tempfile.TemporaryDirectory(prefix="headrace-") as scratch:
            folder = (given.data or Path(scratch)) / f"{name}-{given.shrink}"
            spec = write_log(folder, make, days, max(rows // given.shrink, 100))
            found = materialize(spec, last_day(days), Path(scratch, "store"))
            result = json.loads(found.output)
            steps = dict.fromkeys(("ingest", "analyze", "materialize"), 0.0)
            for each in result["steps"]:
                steps[each["step"]] = steps.get(each["step"], 0) + each["seconds"]
            split = ", ".join(f"{step} {seconds:.1f}" for step, seconds in steps.items())
            rate = result["rows"]["read"] / found.seconds
            print(f"{name:<16}{found} {rate:9,.0f} rows/s  ({split})", flush=True)


if __name__ == "__main__":
    main()

"""What the next night, an unchanged rerun and a backfill cost, until materialize.

    python -m benchmarks.nights [--rows 100000] [--backfill-days 90]

Start-up is what the same night costs when a day has only 100 rows: imports, and building or loading
the graph.
"""

import argparse
import collections
import datetime as dt
import json
import tempfile
from pathlib import Path

from benchmarks.click_logs import last_day, wide, write_log
from benchmarks.measuring import HEADRACE, materialize, measure
from pipeline_runtime.cli.demo import flights as demo

_FIRST_NIGHT = 29  # 29 January 2026 is a refit date when `refit_every` is 7


def nights(folder: Path, rows: int) -> list[float]:
    spec = write_log(folder, wide(), _FIRST_NIGHT + 1, rows, window=28, refit_every=7)
    dates = {"first night": _FIRST_NIGHT, "next night": _FIRST_NIGHT + 1, "rerun": _FIRST_NIGHT + 1}
    print(f"28 days of the wide click log, {rows:,} rows a day")
    seconds = []
    for name, day in dates.items():
        found = materialize(spec, last_day(day), folder / "store")
        steps = json.loads(found.output)["steps"]
        ran = collections.Counter(each["step"] for each in steps if each["action"] == "ran")
        print(f"  {name:<12}{found}  ran {dict(ran)}", flush=True)
        seconds.append(found.seconds)
    return seconds


def backfill(folder: Path, days: int) -> None:
    dates = ("--from", demo.DATE - dt.timedelta(days=days - 1), "--to", demo.DATE)
    spec = demo.lay_out(folder)
    found = measure(*HEADRACE, "backfill", spec, *dates, "--until=materialize", "--force", "--json")
    steps = [each for line in found.output.splitlines() for each in json.loads(line)["steps"]]
    read = [e["partition"] for e in steps if (e["step"], e["action"]) == ("ingest", "ran")]
    print(f"A backfill of {days} days of flights\n  {found}, {found.seconds / days:.1f} s a date")
    print(f"  {len(read)} ingests of {len(set(read))} days, in {found.processes} processes")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--backfill-days", type=int, default=90)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="headrace-") as scratch:
        if given.rows:
            start_up, whole = (
                nights(Path(scratch, "small"), 100),
                nights(Path(scratch, "big"), given.rows),
            )
            share = (whole[1] - start_up[1]) / (whole[0] - start_up[0])
            print(f"Start-up aside, the next night costs {share:.1%} of the first.")
        if given.backfill_days:
            backfill(Path(scratch, "flights"), given.backfill_days)


if __name__ == "__main__":
    main()

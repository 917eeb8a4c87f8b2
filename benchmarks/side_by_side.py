"""Headrace beside Polars and beside its own release 0.1, and with one Dask worker or two.

    python -m benchmarks.side_by_side [--only polars-1M night] [--data FOLDER]

It needs a git clone, 10 GB of memory and 20 GB of disk. --data keeps the generated logs.
"""

import argparse
import contextlib
import functools
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from unittest import mock

from benchmarks.click_logs import last_day, wide, write_log
from benchmarks.measuring import HEADRACE, Measure, materialize, measure

RELEASE = "88aa9b2e792e3c1a64224572110f9272c679f6a7"
_DAY = 250_000  # rows
Found = dict[str, Measure]  # the first is what the others are compared with


class Bench:
    def __init__(self, data: Path, scratch: Path) -> None:
        self.data, self._scratch, self._release = data, scratch, scratch / "release"
        archive = subprocess.run(["git", "archive", RELEASE], capture_output=True, check=True)
        self._release.mkdir()
        subprocess.run(["tar", "-x", "-C", self._release], input=archive.stdout, check=True)
        subprocess.run([sys.executable, "-m", "compileall", "-q", self._release], check=True)

    def empty(self) -> Path:
        shutil.rmtree(folder := self._scratch / "work", ignore_errors=True)
        folder.mkdir()
        return folder

    def log(self, name: str, days: int, rows: int, **keys: object) -> Path:
        return write_log(self.data / name, wide(), days, rows, **keys)

    def both_releases(self, run: Callable[[], Measure]) -> Found:
        with mock.patch.dict(os.environ, PYTHONPATH=str(self._release)):
            before = run()
        return {"the release": before, "today": run()}


def polars(bench: Bench, days: int) -> Found:
    spec = bench.log(f"{days}-days", days, _DAY)
    script = (sys.executable, "-m", "benchmarks.rivals.polars_script", spec, bench.empty())
    found = {"Polars": measure(*script, *sorted(spec.parent.glob("*.csv")))}
    for layout in ("rows", "blocks"):
        spec = bench.log(f"{days}-days", days, _DAY, records={"layout": layout})
        found[f"Headrace, {layout}"] = materialize(spec, last_day(days), bench.empty())
    return found


def whole(bench: Bench) -> Found:
    flags = (bench.log("4-days", 4, _DAY), "--date", last_day(4), "--json", "--store")
    found = bench.both_releases(lambda: measure(*HEADRACE, "run", *flags, bench.empty()))
    for name, each in found.items():
        manifest = Path(json.loads(each.output)["model"]).parents[1] / "manifest.json"
        if manifest.exists():
            print(name, json.loads(manifest.read_text())["facts"]["training"])
    return found


def demo(bench: Bench) -> Found:
    return bench.both_releases(lambda: measure(*HEADRACE, "demo", "--dir", bench.empty()))


def night(bench: Bench) -> Found:
    """The start-up of a night that reuses yesterday's transform: a day has only 100 rows."""
    spec = bench.log("night", 30, 100, window=28, refit_every=7)

    def second_night() -> Measure:
        materialize(spec, last_day(29), store := bench.empty())
        return materialize(spec, last_day(30), store)

    return bench.both_releases(second_night)


def partitions(bench: Bench) -> Found:
    spec = bench.log("365-days", 365, 1000)
    return bench.both_releases(lambda: materialize(spec, last_day(365), bench.empty()))


def columns(bench: Bench) -> Found:
    spec = write_log(bench.data / "500-columns", wide(166, 333), 1, 100_000)
    return bench.both_releases(lambda: materialize(spec, last_day(1), bench.empty()))


def tiny_files(bench: Bench) -> Found:
    spec, day = bench.log("tiny", 1, 20_000), last_day(1)
    found = {"one file": materialize(spec, day, bench.empty())}
    header, *rows = (spec.parent / f"{day}.csv").read_bytes().splitlines(keepends=True)
    (folder := spec.parent / str(day)).mkdir(exist_ok=True)
    for number, row in enumerate(rows):
        (folder / f"{number:05}.csv").write_bytes(header + row)
    spec = bench.log("tiny", 1, 20_000, source={"path": "{date}/*.csv"})
    return found | {"a file for each row": materialize(spec, day, bench.empty())}


@contextlib.contextmanager
def _cluster(workers: int) -> Iterator[str]:
    """A new scheduler, and workers that are each held to one core, as if to a machine."""
    from distributed import Client, SubprocessCluster

    settings = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with SubprocessCluster(n_workers=workers, **settings) as cluster, Client(cluster) as client:
        client.wait_for_workers(workers)
        for core, address in enumerate(client.nthreads()):
            client.run(_hold_to_core, core, workers=[address])
        yield cluster.scheduler_address


def _hold_to_core(core: int) -> None:
    for thread in os.listdir("/proc/self/task"):
        os.sched_setaffinity(int(thread), {core})


def dask(bench: Bench) -> Found:
    """CPU time and memory leave out the cluster."""
    found = {}
    for workers in (1, 2):
        with _cluster(workers) as address:
            beam = {"runner": "dask", "options": {"dask_client_address": address}}
            spec = bench.log("40-days", 40, _DAY, beam=beam)
            found[f"{workers} of Dask's workers"] = materialize(spec, last_day(40), bench.empty())
    return found


CASES: dict[str, Callable[[Bench], Found]] = {
    "polars-1M": functools.partial(polars, days=4),
    "polars-10M": functools.partial(polars, days=40),
    **{each.__name__: each for each in (whole, demo, night, partitions, columns, tiny_files, dask)},
}
SHORT = ("polars-1M", "demo", "night")  # the best of three turns counts


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--only", nargs="+", choices=list(CASES), default=list(CASES))
    parser.add_argument("--data", type=Path)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="headrace-") as scratch:
        bench = Bench(given.data or Path(scratch, "data"), Path(scratch))
        for case in given.only:
            rounds = [CASES[case](bench) for _ in range(3 if case in SHORT else 1)]
            found = {
                n: min((each[n] for each in rounds), key=lambda e: e.seconds) for n in rounds[0]
            }
            first = next(iter(found.values())).seconds
            for name, each in found.items():
                print(f"{case:<12}{name:<22}{each} {each.seconds / first:6.2f}", flush=True)


if __name__ == "__main__":
    main()

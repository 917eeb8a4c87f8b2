"""Replays nights of the flights, and prints what the person on call is told.

    python -m benchmarks.on_call faults FOLDER    60 nights with four things that go wrong
    python -m benchmarks.on_call year FOLDER      2013 as it was, to count false alarms
    python -m benchmarks.on_call slide FOLDER     each night, 2% more of the delays come as 0
    python -m benchmarks.on_call status FOLDER    times `status` and `dashboard` on 1,000 nights

Notifications go to a server that this script starts on loopback.
"""

import argparse
import csv
import datetime as dt
import functools
import operator
import random
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import get_args

import yaml

from pipeline_runtime.artifacts.run_record import RunOptions
from pipeline_runtime.cli.demo.flights import lay_out
from pipeline_runtime.errors import DataError
from pipeline_runtime.monitoring.performance import days, input_checks
from pipeline_runtime.runner.execute import execute
from pipeline_runtime.runner.processes.children import Children
from pipeline_runtime.runner.processes.context import Reporter
from pipeline_runtime.runner.start import start_run
from pipeline_runtime.spec import Spec, load_spec
from pipeline_runtime.spec.dates import days_between
from pipeline_runtime.spec.notify import Event
from tests.support.inbox import Inbox
from tests.support.pipelines import headrace, write_spec

# A season in which `year` finds no decline, so that every alert is of a fault that was put in.
NIGHTS = days_between(dt.date(2013, 8, 15), dt.date(2013, 10, 13))
BAD_DAY, MISSING, ROLLBACK, UNFREEZE, DRIFT = (NIGHTS[n] for n in (10, 17, 22, 29, 32))
DRIFT_A_NIGHT = 1  # minutes, by which a clock that drifts adds to every departure delay
SLIDE_A_NIGHT = 0.02  # the further share of departure delays that come as 0
SLIDE_STARTS = [dt.date(2013, month, 10) for month in (3, 7, 9, 11)]
SLIDE_NIGHTS = 14
CAUSES = {
    "a bad day": f"{BAD_DAY} failed its checks. Column distance",
    "a missing file": f"{MISSING}.csv",
    "a rollback": "A rollback by",
    "a slow drift": "dep_delay has",
}


def flights(folder: Path, inbox: Inbox) -> Spec:
    path = Path(lay_out(folder))
    keys = {
        "training": {"epochs": 3},
        "refit_every": 28,
        "gate": {"slices": ["origin", "carrier"]},
        "notify": {"urls": [inbox.url], "when": list(get_args(Event))},
    }
    replayed = path.with_name("replayed.yaml")
    replayed.write_text(yaml.safe_dump(yaml.safe_load(path.read_text()) | keys, sort_keys=False))
    spec = load_spec(replayed)
    if Path(spec.open_store().root).exists():
        sys.exit(f"{folder} has been used. Give a new folder.")
    return spec


def night(spec: Spec, date: dt.date, children: Children, until: str | None = None) -> str:
    options = RunOptions(date=date, until=until)
    try:
        return execute(start_run(spec, spec.open_store(), options, Reporter(), children)).status
    except DataError:
        return "failed"


def spoil(path: Path, column: str, change: Callable[[float], float]) -> None:
    with path.open(newline="") as file:
        rows = list(csv.DictReader(file))
    for row in rows:
        if row[column] != "NA":
            row[column] = change(float(row[column]))
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)


def _drift_on(date: dt.date) -> int:
    return DRIFT_A_NIGHT * ((date - DRIFT).days + 1)


def faults(folder: Path, every: int, inbox: Inbox, children: Children) -> None:
    """Each night is checked and monitored, and every `every`th also trains and may publish."""
    spec, told = flights(folder, inbox), []
    for number, date in enumerate(NIGHTS):
        file = folder / "flights" / f"{date}.csv"
        if date == BAD_DAY:
            spoil(file, "distance", lambda miles: miles * 1609)
        if date >= DRIFT:
            spoil(file, "dep_delay", functools.partial(operator.add, _drift_on(date)))
        if date == MISSING:
            file.rename(folder / "late.csv")
        if date == ROLLBACK:
            headrace("rollback", spec.path, "--reason", "a client complained", check=True)
        if date == UNFREEZE:
            headrace("unfreeze", spec.path, check=True)
        status = night(spec, date, children, "monitor" if number % every else None)
        if date == MISSING:  # it arrives in time for the next night
            (folder / "late.csv").rename(file)
        print(date, status, flush=True)
        for message in inbox.take():
            if "was published" not in message["title"]:
                told.append((date, message["message"]))
            print(f"\n{message['title']}\n{message['message']}\n", flush=True)
    found = {name: [d for d, text in told if words in text] for name, words in CAUSES.items()}
    for name, dates in found.items():
        print(f"{name}: {len(dates)} alert(s) {' '.join(map(str, dates))}")
    print(f"other alerts: {len(told) - sum(map(len, found.values()))}")
    for date in found["a slow drift"][:1]:
        print(f"The drift was caught at {_drift_on(date)} minutes.")
    drift = found.pop("a slow drift")
    if len(drift) not in (1, 2) or any(len(dates) != 1 for dates in found.values()):
        sys.exit("Each fault should give one alert. The drift may also give one for its decline.")


def year(folder: Path, every: int, inbox: Inbox, children: Children) -> None:
    """A run at least every 14 days, which monitors each day since the last. Some also train."""
    spec, date, last = flights(folder, inbox), dt.date(2013, 1, 28), dt.date(2013, 12, 31)
    trained = dt.date.min
    while date <= last:
        status = night(spec, date, children, None if (date - trained).days >= every else "monitor")
        trained = date if status == "published" else trained
        print(date, status, flush=True)
        step = 1 if status == "failed" or date == last else min(every, 14, (last - date).days)
        date += dt.timedelta(days=step)
    monitored = days.read(spec.open_store(), None)
    told = [(each.date, each.decline.words) for each in monitored if each.decline]
    told += [(e.date, e.words()) for e in input_checks.read(spec.open_store(), None) if e.shifts]
    for date, words in sorted(told):
        print(date, words)
    for name, months in {"January to June": range(1, 7), "July on": range(7, 13)}.items():
        count = len({date for date, _ in told if date.month in months})
        total = sum(each.date.month in months for each in monitored)
        print(f"{name}: an alert on {count} of {total} days ({count / total:.1%})")


def _skill(spec: Spec, date: dt.date) -> float:
    return days.read(spec.open_store(), 1, date)[0].scoring.day.skill or 0.0


def _zeroed(share: float, rng: random.Random, minutes: float) -> float:
    return 0 if rng.random() < share else minutes


def slide(folder: Path, every: int, inbox: Inbox, children: Children) -> None:
    """From four dates. The loss of skill is against the same model on the day's untouched rows."""
    for start in SLIDE_STARTS:
        spec, rng = flights(folder / str(start), inbox), random.Random(0)
        assert night(spec, start, children) == "published"
        for number in range(1, SLIDE_NIGHTS + 1):
            date = start + dt.timedelta(days=number)
            file = folder / str(start) / "flights" / f"{date}.csv"
            untouched = file.read_bytes()
            spoil(file, "dep_delay", functools.partial(_zeroed, SLIDE_A_NIGHT * number, rng))
            night(spec, date, children, "monitor" if number % every else None)
            if told := [each for each in inbox.take() if "dep_delay" in each["message"]]:
                break
        else:
            sys.exit(f"From {start}, {SLIDE_NIGHTS} nights raised no alert.")
        left = _skill(spec, date)
        file.write_bytes(untouched)
        night(spec, date, children, "monitor")
        inbox.take()
        lost = 1 - left / _skill(spec, date)
        print(f"From {start}: night {number}, with {lost:.0%} of the skill gone.")
        print(f"  {told[0]['message'].splitlines()[0]}", flush=True)


def status(folder: Path) -> None:
    from tests.support.history import write_history

    spec = write_spec(folder)
    write_history(load_spec(spec), 1000)
    for command in ("status", "dashboard"):
        seconds = []
        for _ in range(5):
            began = time.perf_counter()
            assert headrace(command, spec).returncode in (0, 4)
            seconds.append(time.perf_counter() - began)
        print(f"{command}: {statistics.median(seconds):.2f} s, the median of 5")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["faults", "year", "slide", "status"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--train-every", type=int, help="days; by default 14, 56 and 1")
    arguments = parser.parse_args()
    folder = arguments.folder.resolve()
    if arguments.what == "status":
        status(folder)
        return
    replays = {"faults": (faults, 14), "year": (year, 56), "slide": (slide, 1)}
    replay, every = replays[arguments.what]
    with Inbox() as inbox, Children(keep=True) as children:
        replay(folder, arguments.train_every or every, inbox, children)


if __name__ == "__main__":
    main()

"""What `training.incremental` saves, and what it costs in log loss.

    python -m benchmarks.incremental clicks [--spec SPEC --date FIRST_NIGHT]
    python -m benchmarks.incremental flights [--every 5]
    python -m benchmarks.incremental data

`clicks` times a run from nothing and seven later nights, across a refit. `flights` goes through a
year of the demo's data. Both compare some nights with a training from scratch on the same records.
`data` times one night's data job, with 10 million rows in the window, against Polars on them all.
"""

import argparse
import datetime as dt
import json
import statistics
import sys
import tempfile
from pathlib import Path

import yaml

from benchmarks.click_logs import last_day, learnable, wide, write_log
from benchmarks.measuring import HEADRACE, materialize, measure
from pipeline_runtime.artifacts.run_record import RunOptions, RunResult
from pipeline_runtime.cli.demo import flights as demo
from pipeline_runtime.runner.execute import execute
from pipeline_runtime.runner.processes.children import Children
from pipeline_runtime.runner.processes.context import Reporter
from pipeline_runtime.runner.start import start_run
from pipeline_runtime.spec import load_spec

_NIGHTLY = {"window": 28, "refit_every": 7, "records": {"layout": "blocks"}}


def run(spec: Path, store: Path, children: Children, **options: object) -> RunResult:
    loaded, asked = load_spec(spec), RunOptions.model_validate(options)
    return execute(start_run(loaded, loaded.open_store(store), asked, Reporter(), children))


def against_scratch(spec: Path, store: Path, night: RunResult, children: Children) -> float:
    """The night's test loss, as a multiple of a backfill's, which trains from scratch."""
    scratch = run(spec, store, children, date=night.date, backfill=True, until="train", force=True)
    ratios = {
        split: (night.metrics[split]["log_loss"] or 0) / (each["log_loss"] or 1)
        for split, each in scratch.metrics.items()
    }
    print(
        f"  {night.date}  log loss against scratch: ", {k: round(v, 4) for k, v in ratios.items()}
    )
    return ratios["test"]


def clicks(folder: Path, spec: Path | None, first: dt.date, compared: int) -> None:
    split = {"validation": {"fraction": 0.02}, "test": {"days": 1}}
    keys = _NIGHTLY | {"split": split, "training": {"incremental": True}}
    spec = spec or write_log(folder / "data", learnable, 35, 100_000, **keys)
    seconds, nights, store = [], [], folder / "store"
    for date in (first + dt.timedelta(days=n) for n in range(8)):
        found = measure(*HEADRACE, "run", spec, "--date", date, "--store", store, "--json")
        seconds.append(found.seconds)
        nights.append(RunResult.model_validate(json.loads(found.output)))
        print(f"  {date}{found}  {nights[-1].status}", flush=True)
    print(f"The median later night takes {statistics.median(seconds[1:]) / seconds[0]:.1%}.")
    with Children(keep=True) as children:
        for night in nights[::-1][:compared]:
            against_scratch(spec, store, night, children)


def flights(folder: Path, every: int) -> None:
    spec, store = Path(demo.lay_out(folder)), folder / "store"
    body = yaml.safe_load(spec.read_text()) | _NIGHTLY | {"training": {"incremental": True}}
    spec.write_text(yaml.safe_dump(body))
    ratios, statuses = [], []
    with Children(keep=True) as children:
        for day in range(0, 338, every):
            date = dt.date(2013, 1, 28) + dt.timedelta(days=day)
            night = run(spec, store, children, date=date, force=True)
            statuses.append(night.status)
            manifest = json.loads(
                Path(str(night.model)).parents[1].joinpath("manifest.json").read_text()
            )
            if "increment" in manifest["recipe"]:
                ratios.append(against_scratch(spec, store, night, children))
    print(f"{statuses.count('published')} of {len(statuses)} nights were published.")
    print(f"{len(ratios)} continued models have {statistics.mean(ratios):.4f} times the log loss.")


def data(folder: Path) -> None:
    spec = write_log(folder / "data", wide(), 30, 10_000_000 // 28, **_NIGHTLY)
    first, ours = (materialize(spec, last_day(day), folder / "store") for day in (29, 30))
    window = [folder / "data" / f"{last_day(day)}.csv" for day in range(3, 31)]
    theirs = measure(sys.executable, "-m", "benchmarks.rivals.polars_script", spec, folder, *window)
    print(f"First night {first}\nNext night  {ours}\nPolars      {theirs}")
    print(f"The next night takes {ours.seconds / theirs.seconds:.2f} times as long as Polars.")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("part", choices=["clicks", "flights", "data"])
    parser.add_argument("--spec", type=Path)
    parser.add_argument("--date", type=dt.date.fromisoformat, default=last_day(28))
    parser.add_argument("--compared", type=int, default=7, help="how many of the last nights")
    parser.add_argument("--every", type=int, default=1, help="days between the flights' runs")
    parser.add_argument("--keep", type=Path, help="a folder that keeps the data and the store")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="headrace-") as scratch:
        folder = given.keep or Path(scratch)
        if given.part == "clicks":
            clicks(folder, given.spec, given.date, given.compared)
        elif given.part == "flights":
            flights(folder, given.every)
        else:
            data(folder)


if __name__ == "__main__":
    main()

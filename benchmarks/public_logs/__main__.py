"""python -m benchmarks.public_logs {entities,drivers,recommend,forecasts} --data FOLDER

Runs unedited `init` specs as of past cut-offs, and scores what they serve on what came next.
"""

import argparse
import datetime as dt
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from benchmarks.measuring import HEADRACE
from benchmarks.public_logs import rivals
from benchmarks.public_logs.data import LOGS, SERIES, Log
from pipeline_runtime import load_model
from pipeline_runtime.artifacts.run_record import RunOptions
from pipeline_runtime.runner.execute import execute
from pipeline_runtime.runner.processes.children import Children
from pipeline_runtime.runner.processes.context import Reporter
from pipeline_runtime.runner.start import start_run
from pipeline_runtime.spec import load_spec

DAY = dt.timedelta(days=1)
CHILDREN = Children(keep=True)


def draft(data: Path, folder: Path, *flags: str) -> Path:
    if not (spec := folder / "drafted.yaml").exists():
        subprocess.run([*HEADRACE, "init", data, *flags, "-o", spec], check=True)
    return spec


def answers(spec: Path, cutoff: dt.date, rows: pd.DataFrame) -> pd.DataFrame:
    """From the model of the night before the cut-off, whatever the gate made of it."""
    loaded, options = load_spec(spec), RunOptions(date=cutoff - DAY)
    result = execute(start_run(loaded, loaded.open_store(), options, Reporter(), CHILDREN))
    print(f"  {cutoff} {result.status} {result.reason or ''}", flush=True)
    return pd.DataFrame(load_model(str(result.model)).predict(rows))


def _log(name: str, data: Path, folder: Path) -> tuple[Log, Path, pd.DataFrame]:
    log, path = LOGS[name], folder / "events.csv"
    rows = log.load(data)
    if name == "retail":
        path = data / "online_retail/by-day"
    else:
        rows.to_csv(path, index=False)
    columns = f"{log.key} key, date_trunc('day', {log.time})::TIMESTAMP AS day, 1 hit"
    columns += f", {log.amount} amount, {log.item or 'NULL'} item"
    return log, path, duckdb.from_df(rows).select(columns).df()


def entities(name: str, data: Path, folder: Path) -> Iterator[str]:
    log, path, events = _log(name, data, folder)
    spec = draft(path, folder, "--entity", log.key, "--next", "28d")
    for cutoff in log.days:
        earlier = pd.date_range(cutoff - 28 * DAY, events["day"].min() + 60 * DAY, freq="-7D")
        known, asked = (
            rivals.windows(events, days, 28).fillna({"y": 0})
            for days in (list(earlier.date), [cutoff])
        )
        ours = answers(spec, cutoff, pd.DataFrame({log.key: asked["key"]}))["probability"]
        scores = (roc_auc_score(asked["y"], e) for e in (ours, rivals.classify(known, asked)))
        yield "{} | {:,} | AUC {:.3f} | LightGBM {:.3f}".format(cutoff, len(asked), *scores)


def drivers(name: str, data: Path, folder: Path) -> Iterator[str]:
    """Who retires from a race in the next 30 days? Trained once, and asked every 30 days."""
    flags = ("--entity", "driverId", "--next", "30d", "--stat", "max")
    spec = draft(data / "f1db", folder, *flags, "--label", "reasonRetired IS NOT NULL")
    results = pd.read_csv(data / "f1db/race_results.csv", parse_dates=["raceDate"])
    columns = "driverId key, raceDate AS day, (reasonRetired IS NOT NULL)::INT hit, hit retired"
    columns += ", points, laps, try_cast(position AS INT) place, try_cast(gridPosition AS INT) grid"
    events, both = duckdb.from_df(results).select(columns).df(), []
    for cutoff in pd.date_range("2010-05-01", "2025-09-01", freq="16MS").date:
        earlier = list(pd.date_range(end=cutoff - 30 * DAY, periods=250, freq="30D").date)
        known, asked = (
            rivals.windows(events, e, 30).dropna(subset="y") for e in (earlier, [cutoff])
        )
        if len(asked):
            ours = answers(spec, cutoff, pd.DataFrame({"driverId": asked["key"]}))["probability"]
            both.append((asked["y"], ours, rivals.classify(known, asked)))
    truth, *sides = (np.concatenate(each).astype(float) for each in zip(*both, strict=True))
    scores = (roc_auc_score(truth, each) for each in sides)
    yield "{} cut-offs | {:,} | AUC {:.3f} | LightGBM {:.3f}".format(len(both), len(truth), *scores)


def ndcg(lists: list[list], wanted: pd.Series) -> float:
    discount = 1 / np.log2(np.arange(2, 12))
    return float(
        np.mean(
            [
                discount[: len(own)]
                @ [item in items for item in own]
                / discount[: len(items)].sum()
                for own, items in zip(lists, wanted, strict=True)
            ]
        )
    )


def recommend(name: str, data: Path, folder: Path) -> Iterator[str]:
    name, repeats = name.removesuffix("-new"), not name.endswith("-new")
    log, path, events = _log(name, data, folder)
    spec = draft(path, folder, "--entity", log.key, "--next", "28d", "--recommend", str(log.item))
    if not repeats:
        spec.write_text(spec.read_text().replace("k: 10}", "k: 10, repeats: false}"))
    for cutoff in log.days:
        age = (pd.Timestamp(cutoff) - events["day"]).dt.days
        past, following = events[age > 0], events[age.between(-27, 0)]
        following = following[following["key"].isin(events["key"][age.between(1, 90)])]
        if not repeats:
            pairs = [pd.MultiIndex.from_frame(each[["key", "item"]]) for each in (following, past)]
            following = following[~pairs[0].isin(pairs[1])]
        wanted = following.groupby("key")["item"].agg(set)
        ours = answers(spec, cutoff, pd.DataFrame({log.key: wanted.index}))["prediction"]
        lists = {"NDCG@10": list(ours), **rivals.top_items(past, cutoff, [*wanted.index], repeats)}
        scores = (f"{rule} {ndcg(each, wanted):.3f}" for rule, each in lists.items())
        yield " | ".join([f"{cutoff} | {len(wanted):,}", *scores])


def forecasts(name: str, data: Path, folder: Path) -> Iterator[str]:
    load, first = SERIES[name]
    table, weeks = load(data), []
    table.to_csv(folder / "series.csv", index=False)
    flags = ("--label", "y", "--series", "series", "--horizon", "7d")
    spec = draft(folder / "series.csv", folder, *flags)
    for cutoff in (first + 25 * n * DAY for n in range(5)):
        week = table.join(
            rivals.forecast(table, cutoff).rename("rival"), ["date", "series"], "inner"
        )
        ours = answers(spec, cutoff, week[["date", "series"]])
        ends = pd.DataFrame(list(ours["quantiles"]), ours.index)
        weeks.append(week.assign(ours=ours["prediction"], low=ends["0.1"], high=ends["0.9"]))
    rows = pd.concat(weeks)
    ours, theirs = ((rows[side] - rows["y"]).abs().mean() for side in ("ours", "rival"))
    held = rows["y"].between(rows["low"], rows["high"]).mean()
    errors = f"MAE {ours:.4g} | LightGBM {theirs:.4g} | {ours / theirs:.3f}"
    yield f"{len(rows):,} | {errors} | {held:.0%}"


JOBS = {
    "entities": (entities, ["retail", "cdnow"]),
    "drivers": (drivers, ["f1db"]),
    "recommend": (recommend, ["retail", "retail-new", "groceries"]),
    "forecasts": (forecasts, list(SERIES)),
}


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("job", choices=JOBS)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--only", action="append")
    parser.add_argument("--keep", type=Path, help="keeps the specs and stores for the next run")
    options = parser.parse_args()
    job, names = JOBS[options.job]
    with tempfile.TemporaryDirectory(prefix="headrace-") as scratch, CHILDREN:
        for name in options.only or names:
            folder = (options.keep or Path(scratch)).resolve() / options.job / name
            folder.mkdir(parents=True, exist_ok=True)
            for line in job(name, options.data.resolve(), folder):
                print(f"| {name} | {line} |", flush=True)


if __name__ == "__main__":
    main()

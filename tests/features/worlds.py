"""Small random data for every kind of join and statistic, and the rules for it in plain Python."""

import datetime as dt
import random
import statistics
from zoneinfo import ZoneInfo

import pytest

from pipeline_runtime.artifacts.row_files import plain_table, read_rows, row_paths
from pipeline_runtime.artifacts.run_record import RunRecord
from pipeline_runtime.artifacts.summary import SUMMARY
from pipeline_runtime.planning.plan import make_plan
from pipeline_runtime.spec import load_spec
from tests.support.pipelines import write_csv, write_spec

ZONE = ZoneInfo("Europe/Berlin")
DAYS = [dt.date(2024, 3, 26) + dt.timedelta(days=n) for n in range(10)]  # clocks change on the 31st
DAY, HOUR = dt.timedelta(days=1), dt.timedelta(hours=1)
INSTANT = dt.timedelta(microseconds=1)
STATS = ["count", "sum", "mean", "std", "min", "max", "last", "days_since"]
TIMED = {
    "columns": {"k": "string", "at": "timestamp", "v": "int"},
    "key": {"k": "user"},
    "time": "at",
}
PLAIN = {"columns": {"k": "string", "v": "int"}, "key": {"k": "user"}}
COLUMNS = {
    "data": ["user", "shop", "ts", "amount", "y"],
    "log": ["k", "at", "v"],
    "snap": ["k", "v"],
}


def dated(folder):
    return {"path": f"{folder}/{{date}}.csv", "missing_days": "skip"}


SPEC = {
    "timezone": ZONE.key,
    "source": dated("data"),
    "columns": {"user": "string", "shop": "int", "ts": "timestamp", "amount": "float", "y": "int"},
    "time": "ts",
    "where": "amount IS NULL OR amount <> 3",
    "window": 8,
    "split": {"validation": {"fraction": 0}, "test": {"fraction": 0}},
    "checks": "off",
    "tables": {
        "shops": {
            "source": {"path": "shops.csv"},
            "columns": {"shop": "int", "region": "string"},
            "key": ["shop"],
        },
        "snap": {"source": dated("snap"), **PLAIN},
        "now": {
            "source": dated("log"),
            **TIMED,
            "delay": "1h",
            "max_age": "24h",
            "serve": "request",
        },
        "night": {"source": dated("log"), **TIMED, "delay": "2h", "max_age": "36h"},
        "ever": {"source": {"path": "log/*.csv"}, **TIMED},
        "events": {"source": dated("log"), **TIMED, "delay": "5h"},
    },
    "history": {
        "spend": {"by": ["user"], "of": "amount", "stats": STATS, "over": ["1d", "3d"]},
        "visits": {"by": ["user", "shop"], "stats": ["count"], "over": ["4d"]},
        "risk": {
            "by": ["shops_region"],
            "of": "label",
            "stats": ["mean"],
            "over": ["2d"],
            "smoothing": 3,
        },
        "other": {"from": "events", "of": "v", "stats": ["sum", "last"], "over": ["2d"]},
    },
    "derive": {"ratio": "amount / spend_mean_3d", "age": "ts - night_at"},
    "label": {"column": "y", "task": "binary", "delay": "2d"},
}
MADE = [
    *("shops_region", "snap_v", "now_v", "night_v", "ever_v", "visits_count_4d", "risk_mean_2d"),
    *(f"spend_{stat}_{days}d" for stat in STATS for days in (1, 3)),
    *("other_sum_2d", "other_last_2d", "ratio", "age"),
]
SPEC["features"] = {n: {"op": "vocabulary" if "region" in n else "identity"} for n in MADE}


def midnight(day):
    return dt.datetime.combine(day, dt.time(), ZONE).astimezone(dt.UTC)


def day_of(time):
    return time.astimezone(ZONE).date()


def draw(seed):
    """Rows by folder and day. Times are whole hours, so ties and midnights are common."""
    rng = random.Random(seed)

    def user():
        return rng.choice(["a", "b", "c", "d", None])

    def time(day):
        hours = (midnight(day + DAY) - midnight(day)) // HOUR
        return midnight(day) + rng.choice([0, 0, 1, 2, 3, 12, hours - 2, hours - 1]) * HOUR

    world = {folder: {} for folder in COLUMNS}
    for day in DAYS:
        if rng.random() < 0.9 or day == DAYS[-1]:
            world["data"][day] = [
                {
                    "user": user(),
                    "shop": rng.choice([1, 2, 3, 4, None]),
                    "ts": rng.choice([*[time(day)] * 12, time(day - 2 * DAY), None]),
                    "amount": rng.choice([0, 1, 2.5, 3, -4, 1e6, None]),
                    "y": rng.choice([0, 0, 1, None]),
                }
                for _ in range(rng.choice([0, 9, 14, 14]) if day != DAYS[-1] else 14)
            ]
        if rng.random() < 0.6:
            world["snap"][day] = [{"k": k, "v": rng.randrange(99)} for k in rng.sample("abcd", 3)]
        if rng.random() < 0.85:
            keys = dict.fromkeys((user(), time(day)) for _ in range(rng.choice([0, 8, 8])))
            rows = [{"k": k, "at": at, "v": rng.randrange(99)} for k, at in keys]
            world["log"][day] = rows + rows[:1]
    return world


def write(folder, world, **keys):
    for name, days in world.items():
        for day, rows in days.items():
            columns = {column: [row[column] for row in rows] for column in COLUMNS[name]}
            write_csv(folder / name / f"{day}.csv", columns)
    write_csv(folder / "shops.csv", {"shop": [1, 2, 3, 3], "region": ["n", "s", "s", "s"]})
    return write_spec(folder, **SPEC | keys)


def _statistic(name, found, today):
    """Of (day, time, value), in the order of the source."""
    values = [value for _, _, value in found]
    if name in ("count", "sum"):
        return len(values) if name == "count" else sum(values)
    if not values:
        return None
    if name == "days_since":
        return (today - max(day for day, _, _ in found)).days
    if name == "last":  # a row without a time is the first of its day
        return sorted(found, key=lambda each: each[1] or midnight(each[0]) - INSTANT)[-1][2]
    return {"mean": statistics.fmean, "std": statistics.pstdev, "min": min, "max": max}[name](
        values
    )


def expected(world, row, partition):
    """The made columns of a row of this partition."""
    time, user = row["ts"], row["user"]
    today = day_of(time) if time else partition
    log = [each | {"day": day} for day, rows in world["log"].items() for each in rows]
    log = [each for each in log if user and each["k"] == user]

    def newest(known, max_age=None):
        found = max(filter(known, log), key=lambda each: each["at"], default={})
        return found if found and (not max_age or (time and time - found["at"] <= max_age)) else {}

    def own(first, last):
        return [
            each | {"day": day}
            for day, rows in world["data"].items()
            for each in rows
            if first <= (today - day).days <= last and each["amount"] != 3
        ]

    def region(each):
        return {1: "n", 2: "s", 3: "s"}.get(each["shop"])

    snapshot = world["snap"].get(max((day for day in world["snap"] if day < today), default=0), [])
    night = newest(lambda e: e["at"] + 2 * HOUR <= midnight(today) and e["day"] < today, 36 * HOUR)
    made = {
        "shops_region": region(row),
        "snap_v": next((each["v"] for each in snapshot if each["k"] == user), None),
        "now_v": newest(lambda e: time and e["at"] + HOUR <= time, 24 * HOUR).get("v"),
        "night_v": night.get("v"),
        "ever_v": newest(lambda e: e["at"] < midnight(today)).get("v"),
        "age": (time - night["at"]).total_seconds() if night else None,
        "visits_count_4d": sum(
            None not in (user, row["shop"]) and (e["user"], e["shop"]) == (user, row["shop"])
            for e in own(1, 4)
        ),
    }
    for days in (1, 3):
        found = [
            (e["day"], e["ts"], e["amount"]) for e in own(1, days) if user and e["user"] == user
        ]
        found = [each for each in found if each[2] is not None]
        made |= {f"spend_{stat}_{days}d": _statistic(stat, found, today) for stat in STATS}
    labelled = [each for each in own(3, 4) if each["y"] is not None and region(each)]
    labels = [each["y"] for each in labelled if region(each) == region(row)]
    overall = statistics.fmean(each["y"] for each in labelled) if labelled else None
    made["risk_mean_2d"] = (sum(labels) + 3 * overall) / (len(labels) + 3) if labelled else None
    events = [(day_of(each["at"] + 5 * HOUR), each["at"], each["v"]) for each in log]
    events = [each for each in events if 1 <= (today - each[0]).days <= 2]
    made |= {f"other_{stat}_2d": _statistic(stat, events, today) for stat in ("sum", "last")}
    mean = made["spend_mean_3d"]
    made["ratio"] = row["amount"] / mean if mean and row["amount"] is not None else None
    return made


def close(values):
    return {n: pytest.approx(v, rel=1e-5) if isinstance(v, float) else v for n, v in values.items()}


def assert_as_expected(world, day, given, found):
    for row, made in zip(given, found, strict=True):
        wanted = expected(world, row, day)
        assert {name: made[name] for name in MADE} == close(wanted), (day, row)


def enriched_rows(spec_path, result, store=None):
    """A run's rows with their made columns, by partition."""
    spec = load_spec(spec_path)
    store = spec.open_store(store)
    plan = make_plan(spec, result.date, RunRecord(store, result.run).request().partitions, store)
    return {
        each.partition.date: [
            row
            for paths in row_paths(store, SUMMARY.recipe_of(each.summary))
            for row in plain_table(read_rows(paths)).to_pylist()
        ]
        for each in plan.enriched
    }

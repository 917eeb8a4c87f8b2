"""Small random event logs, and the rows, labels and history of `entities` in plain Python."""

import datetime as dt
import random
import statistics

from tests.features.worlds import DAY, HOUR, ZONE, day_of, midnight
from tests.support.pipelines import write_csv, write_spec

# Clocks go forward on 31 March.
DAYS = [dt.date(2024, 3, 14) + n * DAY for n in range(28)]
EVERY, ACTIVE, NEXT = 3, 5, 4
COLUMNS = {"user": "string", "item": "int", "ts": "timestamp", "amount": "float", "units": "int"}
STATS = ["count", "sum", "std", "distinct", "active_days", "days_since_first", "decayed_mean"]
SPEC = {
    "timezone": ZONE.key,
    "source": {"path": "data/{date}.csv", "missing_days": "skip"},
    "columns": COLUMNS,
    "time": "ts",
    "where": "units IS NULL OR units <> 3",
    "entities": {"by": ["user"], "every": f"{EVERY}d", "active": f"{ACTIVE}d"},
    "window": len(DAYS),
    "split": None,
    "checks": "off",
    "tables": {
        "items": {
            "source": {"path": "items.csv"},
            "columns": {"item": "int", "kind": "string"},
            "key": ["item"],
        },
        "users": {
            "source": {"path": "users.csv"},
            "columns": {"user": "string", "age": "int"},
            "key": ["user"],
        },
    },
    "derive": {
        "per_day": "spend_sum_9d / spend_active_days_9d",
        "decade": "CAST(FLOOR(users_age / 10) AS BIGINT)",
        "weekday": "EXTRACT(DOW FROM ts)",
    },
    "history": {
        "spend": {"of": "amount * units", "stats": STATS, "over": ["2d", "9d"]},
        "toys": {"where": "items_kind = 'toy'", "stats": ["count", "days_since"], "over": ["6d"]},
        "seen": {"of": "item", "stats": ["recent", "last"], "over": ["4d"], "max_length": 3},
        "peers": {"by": ["decade"], "of": "units", "stats": ["max"], "over": ["2d"]},
    },
    "features": {
        "seen_recent_4d": {"op": "vocabulary"},
        **{name: {"op": "log"} for name in ("spend_*", "toys_*", "peers_*", "seen_*")},
        **{name: {"op": "zscore"} for name in ("per_day", "users_age", "weekday")},
    },
    "label": {"next": f"{NEXT}d", "task": "binary"},
}
KINDS = {1: "toy", 2: "toy", 3: "book"}
AGES = {f"u{n}": 20 + 3 * n for n in range(7)}


def draw(seed, users=9):
    """Events by the day on which they arrived. Some come late, and some have no time."""
    rng, log = random.Random(seed), {}

    def time(day):
        hours = (midnight(day + DAY) - midnight(day)) // HOUR
        return midnight(day) + rng.choice([0, 0, 1, 2, 3, 12, hours - 1]) * HOUR

    for day in (day for day in DAYS if rng.random() < 0.9 or day in DAYS[-4:]):
        log[day] = [
            {
                "user": rng.choice([*(f"u{n}" for n in range(users)), None]),
                "item": rng.choice([1, 2, 3, 4, None]),
                "ts": rng.choice([*[time(day)] * 8, time(day - DAY), time(day - 3 * DAY), None]),
                "amount": rng.choice([0, 1, 2.5, -4, 1e6, None]),
                "units": rng.choice([1, 1, 2, 3, None]),
            }
            for _ in range(rng.randrange(1, users))
        ]
    return log


def write(folder, log, **keys):
    for day, rows in log.items():
        write_csv(folder / "data" / f"{day}.csv", {c: [row[c] for row in rows] for c in COLUMNS})
    write_csv(folder / "items.csv", {"item": list(KINDS), "kind": list(KINDS.values())})
    write_csv(folder / "users.csv", {"user": list(AGES), "age": list(AGES.values())})
    return write_spec(folder, **SPEC | keys)


def _spend(found, cutoff, days):
    found = [
        (e["day"], e["amount"] * e["units"]) for e in found if None not in (e["amount"], e["units"])
    ]
    values = [value for _, value in found]
    weights = [0.5 ** ((cutoff - day).days / (days / 4)) for day, _ in found]
    return {
        "count": len(values),
        "sum": float(sum(values)),
        "std": statistics.pstdev(values) if values else None,
        "distinct": len(set(values)),
        "active_days": len({day for day, _ in found}),
        "days_since_first": (cutoff - found[0][0]).days if found else None,
        "decayed_mean": statistics.fmean(values, weights) if values else None,
    }


def features(log, cutoff, user):
    """From the events that had arrived when the day began."""
    events = [e | {"day": day} for day, rows in log.items() for e in rows if e["units"] != 3]

    def own(days, is_wanted=lambda each: each["user"] == user):
        return [e for e in events if 1 <= (cutoff - e["day"]).days <= days and is_wanted(e)]

    def decade(name):
        return AGES[name] // 10 if name in AGES else None

    made = {"users_age": AGES.get(user), "decade": decade(user), "weekday": cutoff.isoweekday() % 7}
    for days in (2, 9):
        made |= {f"spend_{n}_{days}d": v for n, v in _spend(own(days), cutoff, days).items()}
    toys = [each["day"] for each in own(6) if KINDS.get(each["item"]) == "toy"]
    seen = sorted(own(4), key=lambda e: e["ts"] or midnight(e["day"]) - dt.timedelta.resolution)
    items = [each["item"] for each in seen if each["item"]]
    peers = own(2, lambda e: decade(user) and decade(e["user"]) == decade(user) and e["units"])
    active = made["spend_active_days_9d"]
    return made | {
        "toys_count_6d": len(toys),
        "toys_days_since_6d": (cutoff - toys[-1]).days if toys else None,
        "seen_recent_4d": items[-3:] or None,
        "seen_last_4d": items[-1] if items else None,
        "peers_max_2d": max((each["units"] for each in peers), default=None),
        "per_day": made["spend_sum_9d"] / active if active else None,
    }


def active(log, cutoff):
    recent = (e for day, rows in log.items() if 1 <= (cutoff - day).days <= ACTIVE for e in rows)
    return sorted({each["user"] for each in recent if each["user"] and each["units"] != 3})


def following(log, cutoff, user):
    """The events that happened in the label's span, whenever they arrived."""
    return [
        each
        for day, rows in log.items()
        for each in rows
        if 0 <= ((day_of(each["ts"]) if each["ts"] else day) - cutoff).days < NEXT
        if each["user"] == user and each["units"] != 3
    ]


def cutoffs(log, last):
    days = (day for day in DAYS if (day - dt.date(1970, 1, 1)).days % EVERY == 0 and day <= last)
    return [day for day in days if active(log, day)]

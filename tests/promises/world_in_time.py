"""A project with joins, history and late labels, and what each of its rows may know.

The oracle is `World.known`. It imports nothing from Headrace.
"""

import datetime as dt
import random
import statistics
from pathlib import Path

from tests.support.pipelines import FIRST_DAY, write_csv, write_spec

DAY = dt.timedelta(days=1)
ROWS, WINDOW, LABEL_DELAY = 150, 7, 2
USERS = [f"u{n}" for n in range(40)]
TABLES = {
    "plan": {  # overwritten in place
        "source": {"path": "plans.csv"},
        "columns": {"user": "string", "fee": "float"},
        "key": ["user"],
    },
    "total": {  # one growing file, whose `time` is a date
        "source": {"path": "totals.csv"},
        "columns": {"user": "string", "day": "timestamp", "spent": "float"},
        "key": ["user"],
        "time": "day",
    },
    "snap": {
        "source": {"path": "snap/{date}.csv"},
        "columns": {"user": "string", "level": "float"},
        "key": ["user"],
    },
}
HISTORY = {
    "paid": {"by": ["user"], "of": "price", "stats": ["sum", "last"], "over": ["3d"]},
    "rate": {"by": ["user"], "of": "label", "stats": ["mean"], "over": ["2d"]},
}
VISITS = {"visits": {"by": ["user"], "stats": ["count"], "over": ["1d"]}}
MADE = ["plan_fee", "total_spent", "paid_sum_3d", "paid_last_3d", "rate_mean_2d"]


class World:
    """An odd seed has daily files, and an even one a single export that grows."""

    def __init__(self, folder, seed):
        self.folder, self.random, self.is_dated = Path(folder), random.Random(seed), seed % 2 == 1
        self._tags = iter(self.random.sample(range(1 << 16), 1 << 16))
        self.days, self.snapshots, self.totals = {}, {}, {}
        self.bad, self.bad_snapshots, self.has_bad_plans = set(), set(), False
        self.edits = set()
        self.plans, self.served_plans = self._values(), {}
        for number in range(WINDOW + 1):
            self.deliver(FIRST_DAY + number * DAY)

    @property
    def today(self):
        return max(self.days)

    @property
    def columns(self):
        return (
            MADE + ["snap_level"] * self.is_dated + ["visits_count_1d"] * ("visits" in self.edits)
        )

    @property
    def spec(self):
        own = ["tag"] if "useless features" in self.edits else ["tag", "price"]
        dated = {"window": WINDOW, "split": {"validation": {"fraction": 0.2}, "test": {"days": 1}}}
        undated = {"source": {"path": "data.csv"}, "window": None, "split": None}
        return write_spec(
            self.folder,
            columns={
                "tag": "float",
                "user": "string",
                "price": "float",
                "click": "int",
                "ts": "timestamp",
            },
            time="ts",
            tables={n: table for n, table in TABLES.items() if self.is_dated or n != "snap"},
            history=HISTORY | (VISITS if "visits" in self.edits else {}),
            features={name: {"op": "identity"} for name in own + self.columns},
            label={"column": "click", "task": "binary", "delay": f"{LABEL_DELAY}d"},
            model={"kind": "trees"},
            gate={"tolerance": 0.3},
            **dated if self.is_dated else undated,
        )

    def _values(self):
        return {user: self.random.randrange(10, 20) for user in self.random.sample(USERS, 36)}

    def _row(self, day, scale):
        draw = self.random
        late = draw.choice([0] * 18 + [1, 2]) if self.is_dated else 0
        time = dt.datetime.combine(day - late * DAY, dt.time()) + draw.random() * DAY
        price = round(draw.gauss(50, 10), 2)
        click = int(price + draw.gauss(0, 4) < 50)
        row = {"tag": next(self._tags) / (1 << 16), "user": draw.choice(USERS), "ts": time}
        return row | {"price": price * scale, "click": click}

    def deliver(self, day, fault=None):
        """All that arrives when the day ends: its rows, older rows' labels, and the tables."""
        self.days[day] = [self._row(day, 100 if fault == "cents" else 1) for _ in range(ROWS)]
        self.snapshots[day], self.totals[day] = self._values(), self._values()
        if self.random.random() < 0.5:
            self.plans = self._values()
        self.bad |= {day} if fault == "cents" else set()
        self.bad_snapshots |= {day} if fault == "snapshot" else set()
        self.has_bad_plans = fault == "plans"
        self.write()

    def write(self):
        def table(path, rows):
            write_csv(self.folder / path, {name: [row[name] for row in rows] for name in rows[0]})

        def by_user(values, name, is_cut=False):
            return [{"user": u, name: v} for u, v in values.items()][: 2 if is_cut else None]

        shown = {
            day: [
                r if (self.today - day).days >= LABEL_DELAY else r | {"click": None} for r in rows
            ]
            for day, rows in self.days.items()
        }
        for day in self.days if self.is_dated else ():
            table(f"data/{day}.csv", shown[day])
            table(
                f"snap/{day}.csv", by_user(self.snapshots[day], "level", day in self.bad_snapshots)
            )
        table("data.csv", [row for rows in shown.values() for row in rows])
        table("plans.csv", by_user(self.plans, "fee", self.has_bad_plans))
        totals = ((day, by_user(values, "spent")) for day, values in self.totals.items())
        table("totals.csv", [row | {"day": day} for day, rows in totals for row in rows])

    def fails(self, date, is_backfill=False):
        has_bad_plans = self.has_bad_plans and date == self.today and not is_backfill
        return date in self.bad | self.bad_snapshots or has_bad_plans

    def tonight_passed(self):
        self.served_plans[self.today] = self.plans

    def mature_rows(self, date):
        days = (d for d in self.days if d not in self.bad and (date - d).days >= LABEL_DELAY)
        days = (d for d in days if (date - d).days < WINDOW or not self.is_dated)
        return {row["tag"]: row for day in days for row in self.days[day]}

    def known(self, user, day):
        """What was known of this user at the midnight that began the day."""

        def newest(by_day, default=None):
            earlier = [each for each in by_day if each < day]
            return by_day[max(earlier)] if earlier else default

        def arrived(first, last):
            days = (d for d in self.days if first <= (day - d).days <= last and d not in self.bad)
            return [row for each in days for row in self.days[each] if row["user"] == user]

        good = {d: values for d, values in self.snapshots.items() if d not in self.bad_snapshots}
        paid, labelled = arrived(1, 3), arrived(1 + LABEL_DELAY, 2 + LABEL_DELAY)
        first_plans = next(iter(self.served_plans.values()), self.plans)
        return {
            "plan_fee": newest(self.served_plans, first_plans).get(user),
            "total_spent": newest({d: v[user] for d, v in self.totals.items() if user in v}),
            "snap_level": newest(good, {}).get(user),
            "paid_sum_3d": sum(row["price"] for row in paid),
            "paid_last_3d": max(paid, key=lambda row: row["ts"])["price"] if paid else None,
            "rate_mean_2d": statistics.fmean(r["click"] for r in labelled) if labelled else None,
            "visits_count_1d": len(arrived(1, 1)),
        }

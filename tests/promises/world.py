"""A project that a test changes step by step, and what is known of it without asking Headrace."""

import datetime as dt
import random
from pathlib import Path

import numpy as np

from pipeline_runtime.spec.dates import refit_date
from tests.support.pipelines import FIRST_DAY, write_csv, write_spec

ROWS = 200
FEATURES = {"tag": {"op": "identity"}, "price": {"op": "zscore"}, "shop": {"op": "vocabulary"}}
SPEC = {
    "source": {"path": "data/{date}/*.csv"},
    "columns": {
        "tag": "float",
        "shop": "string",
        "price": "float",
        "click": "int",
        "ts": "timestamp",
    },
    "time": "ts",
    "window": 4,
    "split": {"validation": {"fraction": 0.2}, "test": {"days": 1}},
    "features": FEATURES,
    "model": {"hidden": [16], "ensemble": 1, "dropout": 0},
    "training": {"epochs": 3, "batch_size": 16, "learning_rate": 0.01},
    "gate": {"tolerance": 0.3},
}
# Each is switched on or off by an edit of the spec.
EDITS = {
    "warm start": {"training": SPEC["training"] | {"warm_start": True}},
    "incremental": {"training": SPEC["training"] | {"incremental": True, "retrain_every": 4}},
    "refit rarely": {"refit_every": 3},
    "longer window": {"window": 5},
    "compressed": {"records": {"compression": "gzip"}},
    "one hidden unit": {"model": SPEC["model"] | {"hidden": [1]}},
    "new timezone": {"timezone": "Asia/Tokyo"},
    "history": {
        "history": {"paid": {"by": ["shop"], "of": "price", "stats": ["count"], "over": ["2d"]}},
        "features": FEATURES | {"paid_count_2d": {"op": "identity"}},
    },
    "useless features": {"features": {name: FEATURES[name] for name in ("tag", "shop")}},
}


class World:
    """`tag` is a number that no other row has. It is a feature, so it names a record's row."""

    def __init__(self, folder, seed):
        self.folder, self.random = Path(folder), random.Random(seed)
        self._numbers = np.random.default_rng(seed)
        self._tags = iter(self._numbers.permutation(1 << 16) / (1 << 16))
        self.files: dict[dt.date, list[dict]] = {}
        self.faults: dict[dt.date, str] = {}
        self.edits = {"history"} if seed % 2 else set()
        for day in range(5):
            self.deliver(FIRST_DAY + dt.timedelta(days=day))

    @property
    def today(self):
        return max(self.files)

    @property
    def keys(self):
        return SPEC | {
            key: value for name in sorted(self.edits) for key, value in EDITS[name].items()
        }

    @property
    def bad(self):
        """The days that must fail their checks. A column that nothing uses is not checked."""
        is_used = "price" in self.keys["features"] or "history" in self.keys
        return {day for day, fault in self.faults.items() if fault == "thin" or is_used}

    @property
    def spec(self):
        return write_spec(self.folder, **self.keys)

    def add_file(self, day, rows, scale=1):
        """Two rows in a hundred have no label, and one row of each day is rejected."""
        numbers, files = self._numbers, self.files.setdefault(day, [])
        price = numbers.normal(50, 10, rows).round(2)
        click = (price + numbers.normal(0, 4, rows) < 50).astype(int).tolist()
        columns = {
            "tag": [next(self._tags) for _ in range(rows)],
            "shop": [f"only on {day}" if n == 1 else "abc"[n % 3] for n in range(rows)],
            "price": [*(price * scale)[:-1].tolist(), 50 if files else "dear"],
            "click": [None if n % 50 == 7 else each for n, each in enumerate(click)],
            "ts": [f"{day} 12:{n % 60:02}:00" for n in range(rows)],
        }
        write_csv(self.folder / "data" / str(day) / f"{len(files)}.csv", columns)
        files.append(columns)

    def deliver(self, day, fault=None):
        """Replace all that the day holds."""
        for path in (self.folder / "data" / str(day)).glob("*"):
            path.unlink()
        self.files[day] = []
        self.add_file(day, ROWS // 10 if fault == "thin" else ROWS, 100 if fault == "cents" else 1)
        self.faults = {each: why for each, why in (self.faults | {day: fault}).items() if why}

    def rows(self, day):
        files = self.files[day]
        return [
            dict(zip(f, row, strict=True)) for f in files for row in zip(*f.values(), strict=True)
        ]

    def labelled(self, day):
        rows = self.rows(day)
        return [row["tag"] for row in rows if row["click"] is not None and row["price"] != "dear"]

    def window(self, date):
        return [day for day in sorted(self.files) if 0 <= (date - day).days < self.keys["window"]]

    def reach(self, date):
        """The window, the window of the statistics, and the days that their history looks at."""
        days = {*self.window(date), *self.window(refit_date(date, self.keys.get("refit_every", 1)))}
        back = 2 if "history" in self.keys else 0
        return {day - dt.timedelta(days=n) for day in days for n in range(back + 1)}

"""Writes the synthetic data of the example pipelines. No real person is behind any row.

A day's rows depend on its date alone, and files that exist are kept: run it again for new days.
"""

import argparse
import datetime as dt
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image, ImageDraw

USERS, ITEMS, VECTOR = 1000, 300, 16
CARDS, TERMINALS = 2000, 200
CATEGORIES = np.array(["books", "games", "garden", "music", "shoes", "sports", "tools", "toys"])
CORNERS = {"circle": 40, "square": 4, "triangle": 3}


def click_day(day: dt.date, rows: int) -> pa.Table:
    """Shoppers click what is cheap, well described and of their favourite kind, most at night."""
    world, rng = np.random.default_rng(0), np.random.default_rng(day.toordinal())
    favourite = world.integers(len(CATEGORIES), size=USERS)
    category = world.integers(len(CATEGORIES), size=ITEMS)
    vectors = world.normal(size=(ITEMS, VECTOR)).astype(np.float32)
    list_price = world.lognormal(3, 0.7, ITEMS)

    user, item = rng.integers(USERS, size=rows), (ITEMS * rng.random(rows) ** 2).astype(int)
    price = (list_price[item] * rng.uniform(0.7, 1.1, rows)).round(2)
    second = np.sort(rng.integers(86_400, size=rows))
    logit = (
        2.5 * (favourite[user] == category[item])
        + 0.5 * vectors[item, :3].sum(1)
        - 0.8 * (np.log(price) - 3)
        + 0.5 * (second > 18 * 3600)
        - 2.5
    )
    lengths = rng.integers(0, 13, rows)
    clicked = np.repeat(favourite[user], lengths)
    strays = rng.random(len(clicked)) < 0.4
    clicked[strays] = rng.integers(len(CATEGORIES), size=strays.sum())
    offsets = np.concatenate([[0], lengths.cumsum()])
    return pa.table(
        {
            "user_id": user,
            "item_id": item,
            "category": CATEGORIES[category[item]],
            "price": pa.array(price, mask=rng.random(rows) < 0.02),
            "ts": np.datetime64(day, "s") + second,
            "history": pa.ListArray.from_arrays(offsets, pa.array(CATEGORIES[clicked])),
            "item_embedding": pa.FixedSizeListArray.from_arrays(vectors[item].ravel(), VECTOR),
            "click": (rng.random(rows) < 1 / (1 + np.exp(-logit))).astype(int),
        }
    )


def payment_day(day: dt.date, rows: int) -> dict[str, pa.Table]:
    """Fraud is a large payment for the card, often from a new device or at a skimmed terminal."""
    world, rng = np.random.default_rng(1), np.random.default_rng([1, day.toordinal()])
    usual = world.lognormal(3, 1, CARDS)
    # Each terminal is skimmed for 12 days in every 200.
    is_skimmed = (world.integers(200, size=TERMINALS) + day.toordinal()) % 200 < 12
    card, terminal = rng.integers(CARDS, size=rows), rng.integers(TERMINALS, size=rows)
    is_stolen = rng.random(rows) < 0.02
    is_fraud = is_stolen | (is_skimmed[terminal] & (rng.random(rows) < 0.5))
    amount = usual[card] * rng.lognormal(0, 0.3, rows) * np.where(is_stolen, 4, 1)
    time = np.datetime64(day, "ms") + 600_000 + np.sort(rng.choice(85_000_000, rows, replace=False))
    number, logs_in = day.toordinal() * 10**6 + np.arange(rows), rng.random(rows) < 0.3
    new_device = rng.random(rows) < np.where(is_stolen, 0.6, 0.05)
    payments = {"payment_id": number, "ts": time, "card": card, "terminal": terminal}
    return {
        "payments": pa.table(payments | {"amount": amount.round(2) * (rng.random(rows) > 0.01)}),
        "logins": pa.table({"card": card, "at": time - 300_000, "new_device": new_device}).filter(
            logs_in
        ),
        "chargebacks": pa.table({"payment_id": number, "reported": time + 86_400_000}).filter(
            is_fraud
        ),
    }


def write_new(path: Path, table: pa.Table) -> None:
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(table, path)


def shape_picture(corners: int, number: int) -> Image.Image:
    """A light shape on a dark, grainy ground."""
    rng = np.random.default_rng([corners, number])
    picture = Image.fromarray(rng.integers(0, 90, (48, 48, 3), np.uint8))
    circle = (*rng.integers(19, 30, 2).tolist(), int(rng.integers(12, 18)))
    colour = tuple(rng.integers(130, 256, 3).tolist())
    ImageDraw.Draw(picture).regular_polygon(circle, corners, rng.uniform(-15, 15), colour)
    return picture


def main() -> None:
    today = dt.datetime.now(dt.UTC).date()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dir", type=Path, default=Path(__file__).parents[2] / "example-data")
    parser.add_argument("--to", type=dt.date.fromisoformat, default=today, help="the last day")
    parser.add_argument("--days", type=int, default=15)
    parser.add_argument("--rows", type=int, default=5000, help="of each day")
    parser.add_argument("--pictures", type=int, default=200, help="of each shape")
    options = parser.parse_args()

    for day in (options.to - dt.timedelta(days=back) for back in range(options.days)):
        tables = {"clicks": click_day(day, options.rows), **payment_day(day, options.rows)}
        # The chargebacks that arrive on a day are for the payments of the day before.
        before = payment_day(day - dt.timedelta(days=1), options.rows)
        for name, table in (tables | {"chargebacks": before["chargebacks"]}).items():
            write_new(options.dir / name / f"{day}.parquet", table)
    kinds = np.resize(["shop", "fuel", "online", "cash"], TERMINALS)
    terminals = pa.table({"terminal": np.arange(TERMINALS), "kind": kinds})
    write_new(options.dir / "terminals.parquet", terminals)
    for name, corners in CORNERS.items():
        for number in range(options.pictures):
            path = options.dir / "shapes" / name / f"{number}.png"
            if not path.exists():
                path.parent.mkdir(parents=True, exist_ok=True)
                shape_picture(corners, number).save(path)
    print(f"Synthetic data up to {options.to} is in {options.dir.resolve()}")


if __name__ == "__main__":
    main()

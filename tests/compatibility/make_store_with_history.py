"""Makes store_with_history.tar.xz: a project with joins and history, written by release 88aa9b2.

    git worktree add ../release 88aa9b2
    PYTHONPATH=../release python tests/compatibility/make_store_with_history.py

Like make_store.py, it works in the folder /project, and must never be run with later code.
"""

import csv
import datetime as dt
import json
import math
import os
import random
import shutil
import tarfile
from pathlib import Path

from make_store import PROJECT, anonymous, forget_this_machine, headrace, scores

ARCHIVE = Path(__file__).resolve().with_name("store_with_history.tar.xz")
SPEC = "orders.yaml"
DAYS = [dt.date(2024, 6, day) for day in range(1, 10)]
EXPIRED = DAYS[:4]
USERS = 20
SHOPS = 6

ORDERS = """\
name: orders
source:
  path: orders/{date}.csv
columns: {order_id: int, ts: timestamp, user: int, shop: string, price: float, returned: int}
time: ts
keys: [order_id]
tables:
  shop:
    source: {path: shops.csv}
    columns: {shop: string, kind: string}
    key: [shop]
  visit:
    source: {path: "visits/{date}.csv"}
    columns: {user: int, at: timestamp, pages: float}
    key: [user]
    time: at
history:
  spend: {by: [user], of: price, stats: [count, sum], over: [8d]}
  risk: {by: [user], of: label, stats: [mean], over: [8d], smoothing: 5}
window: 4
split:
  validation: {days: 1}
  test: {days: 1}
features:
  price: {op: log}
  shop_kind: {op: vocabulary}
  visit_pages: {op: zscore}
  spend_count_8d: {op: zscore}
  spend_sum_8d: {op: zscore}
  risk_mean_8d: {op: zscore}
label: {column: returned, task: binary}
model: {kind: trees}
gate: {slices: [shop_kind], tolerance: 0.2}
score:
  source: {path: "baskets/{date}.csv"}
  output: scores/{date}.csv
"""
# Rows of the day after the newest lookups, and after those of the next night.
ROWS = """\
order_id,ts,user,shop,price
1,2024-06-{day} 09:30:00,3,s0,4.5
2,2024-06-{day} 23:10:00,7,s1,80
3,2024-06-{day} 00:00:00,99,unseen,20
4,2024-06-{day} 12:00:00,,,
"""


def write(path, header, rows):
    Path(path).parent.mkdir(exist_ok=True)
    with open(path, "w", newline="") as file:
        csv.writer(file).writerows([header, *rows])


def write_day(day):
    """Returns the day's orders."""
    rng = random.Random(day.toordinal())
    orders = []
    for number in range(200):
        user, shop = rng.randrange(USERS), rng.randrange(SHOPS)
        price = round(rng.lognormvariate(3, 0.8), 2)
        logit = 3 * (math.log(price) - 3) + 2 * (user % 2) + 2 * (shop % 2) - 2
        returned = int(rng.random() < 1 / (1 + math.exp(-logit)))
        time = f"{day} {rng.randrange(24):02}:{rng.randrange(60):02}:00"
        orders.append([day.day * 1000 + number, time, user, f"s{shop}", price, returned])
    header = ["order_id", "ts", "user", "shop", "price", "returned"]
    write(f"orders/{day}.csv", header, orders)
    write(f"baskets/{day}.csv", header[:-1], [order[:-1] for order in orders[:10]])
    # User 3 visits on the first day alone, so only an expired file knows of that visit.
    visitors = [user for user in range(USERS) if user != 3 or day == DAYS[0]]
    visits = [[user, f"{day} 08:00:00", rng.randrange(1, 30)] for user in visitors]
    write(f"visits/{day}.csv", ["user", "at", "pages"], visits)
    return [dict(zip(header, order, strict=True)) for order in orders]


def night(day):
    return json.loads(headrace("run", SPEC, "--date", f"2024-06-0{day}", "--json"))


def run_the_release():
    """Two published nights, and a third under a freeze. Returns what the release printed."""
    runs = [night(6), night(7)]
    for day in EXPIRED:
        os.remove(f"orders/{day}.csv")
        os.remove(f"visits/{day}.csv")
    headrace("freeze", SPEC, "--reason", "sale week")
    runs.append(night(8))
    assert [run["status"] for run in runs] == ["published", "published", "held"], runs
    printed = {
        "models": headrace("models", SPEC, "--json"),
        "history": headrace("models", SPEC, "--history", "--json"),
        "lineage": headrace("models", SPEC, "live", "--json"),
        "status": headrace("status", SPEC, "--json", allowed=(0, 4)),
        "explain": headrace("explain", SPEC, "rows.csv", "--json"),
    }
    return {name: json.loads(text) for name, text in printed.items()} | {
        "runs": runs,
        "scores": scores(SPEC),
    }


def main():
    os.environ["PYTHONPATH"] = os.path.abspath(os.environ["PYTHONPATH"])
    os.environ.update(LOGNAME="nightly", TMPDIR=str(PROJECT / "scratch"))
    PROJECT.mkdir()
    os.chdir(PROJECT)
    os.mkdir("scratch")
    orders = [order for day in DAYS for order in write_day(day)]
    kinds = [[f"s{shop}", "outlet" if shop % 2 else "mall"] for shop in range(SHOPS)]
    write("shops.csv", ["shop", "kind"], kinds)
    Path(SPEC).write_text(ORDERS)
    Path("rows.csv").write_text(ROWS.format(day="09"))
    Path("later_rows.csv").write_text(ROWS.format(day="10"))
    Path("every_order.json").write_text(json.dumps(orders))
    Path("printed.json").write_text(json.dumps(run_the_release()))
    shutil.rmtree("scratch")
    forget_this_machine()
    with tarfile.open(ARCHIVE, "w:xz") as archive:
        archive.add(PROJECT, ".", filter=anonymous)
    shutil.rmtree(PROJECT)


if __name__ == "__main__":
    main()

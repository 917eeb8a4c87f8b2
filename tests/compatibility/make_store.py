"""Makes store.tar.xz: a small project and its store, written by release 5f1860b.

    git worktree add ../release 5f1860b
    PYTHONPATH=../release python tests/compatibility/make_store.py

A store records where it was made, so this works in the folder /project and needs the right to
create it. Never remake the archive with later code: a later release gets an archive of its own.
"""

import csv
import datetime as dt
import json
import math
import os
import random
import shutil
import socket
import subprocess
import sys
import tarfile
from pathlib import Path

PROJECT = Path("/project")
ARCHIVE = Path(__file__).resolve().with_name("store.tar.xz")

CLICKS = """\
name: clicks
timezone: Europe/Paris
source:
  path: data/{date}.csv
columns:
  user: int
  category: string
  price: {type: float, min: 0}
  tags: list<string>
  ts: timestamp
  click: int
window: 4
split:
  validation: {fraction: 0.15}
  test: {days: 1}
features:
  price: {op: log}
  price_band: {op: quantiles, column: price, buckets: 4}
  category: {op: vocabulary, min_count: 2}
  tags: {op: hash, buckets: 8, max_length: 3}
  pair: {op: cross, columns: [user, category], buckets: 4}
  hour: {op: calendar, column: ts, part: hour}
label: {column: click, task: binary}
model: {kind: mlp, hidden: [8]}
training: {warm_start: true}
gate: {slices: [category], tolerance: 0.2}
records: {layout: %s}
"""
CATEGORIES = """\
name: categories
source:
  path: data/2024-06-0[12].csv
columns: {category: string, price: float, user: int}
features:
  price: {op: zscore}
preprocessing: {file: features.py, columns: [user]}
label: {column: category, task: multiclass}
model: {kind: mlp, hidden: [8]}
records: {compression: gzip}
gate: off
"""
FEATURES = """\
import tensorflow as tf
import tensorflow_transform as tft


def preprocess(inputs):
    return {"user_rank": tft.scale_to_0_1(tf.cast(inputs["user"], tf.float32))}
"""
ROWS = """\
user,category,price,tags,ts
7,books,4.5,"[""new""]",2024-06-07 09:30:00
8,toys,80,"[""sale"", ""gift""]",2024-06-07 23:10:00
9,unseen,,[],2024-06-07 00:00:00
,,20,,
"""
LOAD = """
import json, sys
from pipeline_runtime import load_dataset

found = {}
for spec, date in (("clicks-rows.yaml", "2024-06-04"), ("clicks.yaml", "2024-06-06")):
    ((features, labels),) = load_dataset(spec, date, "test")
    columns = {name: values.numpy().tolist() for name, values in features.items()}
    found[spec] = {"date": date, "features": columns, "labels": labels.numpy().tolist()}
json.dump(found, sys.stdout)
"""


def write_day(day):
    rng = random.Random(day.toordinal())
    with open(f"data/{day}.csv", "w", newline="") as file:
        rows = csv.writer(file)
        rows.writerow(["user", "category", "price", "tags", "ts", "click"])
        for _ in range(300):
            category = rng.choice(["books", "games", "toys"])
            price = round(rng.lognormvariate(2.5 if category == "books" else 3.2, 0.8), 2)
            tags = json.dumps(rng.sample(["new", "sale", "gift"], rng.randrange(3)))
            time = f"{day} {rng.randrange(24):02}:{rng.randrange(60):02}:00"
            click = int(rng.random() < 1 / (1 + math.exp(4 * (math.log(price) - 3))))
            shown = "" if rng.random() < 0.03 else price
            rows.writerow([rng.randrange(1, 50), category, shown, tags, time, click])


def python(*arguments, allowed=(0,)):
    done = subprocess.run([sys.executable, "-P", *arguments], check=False, stdout=subprocess.PIPE)
    assert done.returncode in allowed, arguments
    return done.stdout.decode()


def headrace(*arguments, allowed=(0,)):
    return python("-m", "pipeline_runtime.cli", *arguments, allowed=allowed)


def scores(spec):
    return [json.loads(line) for line in headrace("predict", spec, "rows.csv").splitlines()]


def run_the_release():
    """Three nights, of which the last is rolled back. Returns what the release printed."""
    runs = []
    for spec, day in (("clicks-rows.yaml", 4), ("clicks.yaml", 5), ("clicks.yaml", 6)):
        runs.append(json.loads(headrace("run", spec, "--date", f"2024-06-0{day}", "--json")))
    runs.append(json.loads(headrace("run", "categories.yaml", "--date", "2024-06-02", "--json")))
    assert [run["status"] for run in runs] == ["published"] * 4, runs
    headrace("rollback", "clicks.yaml", "--reason", "too slow")
    both = ("--model", "live", "--model", "previous")
    printed = {
        "plan": headrace("plan", "clicks.yaml", "--date", "2024-06-07", "--json"),
        "models": headrace("models", "clicks.yaml", "--json"),
        "history": headrace("models", "clicks.yaml", "--history", "--json"),
        "lineage": headrace("models", "categories.yaml", "live", "--json"),
        "explain": headrace("explain", "clicks.yaml", "rows.csv", *both, "--json"),
        "datasets": python("-c", LOAD),
    }
    return {name: json.loads(text) for name, text in printed.items()} | {
        "runs": runs,
        "scores": {spec: scores(spec) for spec in ("clicks.yaml", "categories.yaml")},
    }


def forget_this_machine():
    """Logs name the libraries' folders, and TensorBoard puts the host in a file's name."""
    for log in PROJECT.rglob("run.log"):
        log.unlink()
    host = f".{socket.gethostname()}."
    for events in list(PROJECT.rglob("events.out.tfevents.*")):
        renamed = events.rename(events.with_name(events.name.replace(host, ".host.")))
        manifest = events.parents[2] / "manifest.json"
        manifest.write_text(manifest.read_text().replace(events.name, renamed.name))


def anonymous(member):
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


def main():
    os.environ["PYTHONPATH"] = os.path.abspath(os.environ["PYTHONPATH"])
    os.environ.update(LOGNAME="nightly", TMPDIR=str(PROJECT / "scratch"))
    PROJECT.mkdir()
    os.chdir(PROJECT)
    for folder in ("data", "scratch"):
        os.mkdir(folder)
    for day in range(1, 8):
        write_day(dt.date(2024, 6, day))
    texts = {
        "clicks-rows.yaml": CLICKS % "rows",
        "clicks.yaml": CLICKS % "blocks",
        "categories.yaml": CATEGORIES,
        "features.py": FEATURES,
        "rows.csv": ROWS,
    }
    for name, text in texts.items():
        Path(name).write_text(text)
    Path("printed.json").write_text(json.dumps(run_the_release()))
    shutil.rmtree("scratch")
    forget_this_machine()
    with tarfile.open(ARCHIVE, "w:xz") as archive:
        archive.add(PROJECT, ".", filter=anonymous)
    shutil.rmtree(PROJECT)


if __name__ == "__main__":
    main()

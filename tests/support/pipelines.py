"""Small specs and data, and ways to look at what a run made."""

import csv
import datetime as dt
import functools
import gzip
import struct
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
import yaml

from pipeline_runtime.store import files

FIRST_DAY = dt.date(2024, 6, 1)
CLICKS = {
    "version": 1,
    "name": "clicks",
    "source": {"path": "data/{date}.csv"},
    "columns": {
        "user": "int",
        "category": "string",
        "price": "float",
        "ts": "timestamp",
        "click": "int",
    },
    "window": 4,
    "split": {"validation": {"fraction": 0.15}, "test": {"days": 1}},
    "features": {
        "price": {"op": "log"},
        "category": {"op": "vocabulary"},
        "hour": {"op": "calendar", "column": "ts", "part": "hour"},
    },
    "label": {"column": "click", "task": "binary"},
}


def write_spec(folder, file="spec.yaml", **keys):
    """The spec for `write_days`, with top-level keys replaced. None removes a key."""
    body = {key: value for key, value in {**CLICKS, **keys}.items() if value is not None}
    path = Path(folder) / file
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(yaml.safe_dump(body, sort_keys=False, allow_unicode=True), encoding="utf-8")
    return path


def click_rows(day, rows=600, seed=0):
    """A day of a synthetic click log, by column. Cheap things and books are clicked more."""
    rng = np.random.default_rng([seed, day.toordinal()])
    category = rng.choice(["books", "games", "tools", "toys"], rows, p=[0.4, 0.3, 0.2, 0.1])
    price = rng.lognormal(3, 0.8, rows).round(2)
    logit = 2.5 * (3 - np.log(price)) + 2 * (category == "books") - 1
    midnight = dt.datetime.combine(day, dt.time())
    return {
        "user": rng.integers(1, 200, rows).tolist(),
        "category": category.tolist(),
        "price": [None if rng.random() < 0.03 else value for value in price.tolist()],
        "ts": [midnight + dt.timedelta(seconds=int(s)) for s in rng.integers(0, 86400, rows)],
        "click": (rng.random(rows) < 1 / (1 + np.exp(-logit))).astype(int).tolist(),
    }


def write_csv(path, columns):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([list(columns), *zip(*columns.values(), strict=True)])
    return path


def write_days(folder, days=4, rows=600, first=FIRST_DAY, seed=0):
    """Writes FOLDER/data/DATE.csv, by default for 1 to 4 June 2024. Returns the dates."""
    dates = [first + dt.timedelta(days=n) for n in range(days)]
    for day in dates:
        write_csv(Path(folder) / "data" / f"{day}.csv", click_rows(day, rows, seed))
    return dates


@functools.cache
def _example_class():
    """`tf.train.Example` from the protobuf library alone, which spares importing TensorFlow."""
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

    file = descriptor_pb2.FileDescriptorProto(name="example.proto", syntax="proto3")
    field = descriptor_pb2.FieldDescriptorProto
    lists = {"Bytes": field.TYPE_BYTES, "Floats": field.TYPE_FLOAT, "Ints": field.TYPE_INT64}
    for name, kind in lists.items():
        file.message_type.add(name=name).field.add(name="value", number=1, type=kind, label=3)
    feature = file.message_type.add(name="Feature")
    for number, name in enumerate(lists, 1):
        feature.field.add(name=name.lower(), number=number, type_name=name)
    entry = file.message_type.add(name="Entry")
    entry.field.add(name="key", number=1, type=field.TYPE_STRING)
    entry.field.add(name="value", number=2, type_name="Feature")
    features = file.message_type.add(name="Features")
    features.field.add(name="feature", number=1, type_name="Entry", label=3)
    file.message_type.add(name="Example").field.add(name="features", number=1, type_name="Features")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Example"))


def decode_records(data):
    """The rows in an uncompressed TFRecord file's bytes. A list of one value is that value."""
    example, rows, at = _example_class(), [], 0
    while at < len(data):
        (size,) = struct.unpack_from("<Q", data, at)
        row = {}
        for entry in example.FromString(data[at + 12 : at + 12 + size]).features.feature:
            values = [*entry.value.bytes.value, *entry.value.floats.value, *entry.value.ints.value]
            row[entry.key] = values[0] if len(values) == 1 else values
        rows.append(row)
        at += size + 16
    return rows


def read_records(paths):
    """The rows of `layout: rows` shards, as dicts."""
    unpack = {"gz": gzip.decompress, "zz": zlib.decompress}
    shards = (unpack.get(path[-2:], bytes)(files.read_bytes(path)) for path in map(str, paths))
    return [row for data in shards for row in decode_records(data)]


def record_sets(result):
    """A run's records by split, in a form that ignores their order."""
    return {
        split: sorted(repr(sorted(row.items())) for row in read_records(paths))
        for split, paths in result.records.items()
    }


def ran(result, step):
    """The partitions for which a step did work; [None] for a step that has none."""
    return [each.partition for each in result.steps if (each.step, each.action) == (step, "ran")]


def headrace(*arguments, **options):
    """Runs the command in a new process."""
    command = [sys.executable, "-P", "-m", "pipeline_runtime.cli", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, **options)

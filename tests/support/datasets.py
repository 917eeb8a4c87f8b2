"""Datasets written straight into a store, whose rows are numbered so that they can be followed."""

import io
import tempfile
import uuid
from pathlib import Path

import numpy as np
import pyarrow as pa
from PIL import Image

from pipeline_runtime.artifacts.dataset import DATASET, Dataset, DatasetPartition, Shard
from pipeline_runtime.artifacts.records import RECORDS, RecordsFacts
from pipeline_runtime.artifacts.summary import RowCounts
from pipeline_runtime.artifacts.tfrecords.block_encoder import encode_blocks
from pipeline_runtime.artifacts.tfrecords.schema import FeatureInfo, LabelInfo, Schema
from pipeline_runtime.planning import catalog
from pipeline_runtime.runner.processes.context import JobContext, Reporter
from pipeline_runtime.spec import load_spec
from pipeline_runtime.store.fingerprint import ArtifactRef, digest
from tests.support.pipelines import CLICKS, FIRST_DAY, write_spec


class Heard(Reporter):
    def __init__(self):
        self.lines, self.warnings, self.text = [], [], ""

    def info(self, message):
        self.lines.append(message)

    def warn(self, message):
        self.warnings.append(message)

    def output(self, text):
        self.text += text


def _work(kind, recipe):
    return ArtifactRef(kind=kind.name, fingerprint=digest([kind.name, recipe]), recipe=recipe)


def _feature(name, kind, op, **more):
    return FeatureInfo(
        name=name, key=name.replace(" ", "_"), kind=kind, op=op, columns=(name,), **more
    )


def _features(rows, rich):
    plain = [
        _feature("row", "id", "hash", cardinality=rows + 1),
        _feature("unit price", "number", "zscore"),
        _feature("unit price_missing", "flag", "zscore"),
    ]
    if not rich:
        return plain
    return [
        *plain,
        _feature("vector", "number", "preprocessing", shape=(3,), packed=True),
        _feature("history", "id", "hash", shape=(2,), is_list=True, cardinality=rows + 2),
        _feature("words", "id", "preprocessing", shape=(None,), cardinality=9, padding=-1),
        _feature("big", "id", "preprocessing", cardinality=9),
        _feature("photo", "image", "image", image_size=(2, 2)),
    ]


def photo(row):
    """A grey PNG whose level is the row's number, up to a multiple of 200."""
    Image.new("L", (4, 4), row % 200).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def columns_of(rows, labels, rich=False, weighted=False):
    """What is stored for these row numbers, by record key."""
    price = np.sin(rows).astype(np.float32) + labels.astype(np.float32)
    columns = {
        "row": pa.array(rows),
        "unit price": pa.array(price),
        "unit price_missing": pa.array(np.zeros(len(rows), np.float32)),
        "label": pa.array(labels),
        "undeclared": pa.array(labels),
    }
    if weighted:
        columns["label_weight"] = pa.array((rows % 3).astype(np.float32))
    if rich:
        columns |= {
            "vector": pa.array([[r, 0.5, -r] for r in rows.tolist()], pa.list_(pa.float32(), 3)),
            "history": pa.array([[r, r + 1] for r in rows.tolist()], pa.list_(pa.int64(), 2)),
            "words": pa.array([[7] * (r % 4) for r in rows.tolist()], pa.list_(pa.int64())),
            "big": pa.array(rows % 9),
            "photo": pa.array([photo(r) for r in rows.tolist()], pa.binary()),
        }
    return columns


def _examples(columns):
    import tensorflow as tf

    for row in pa.table(columns).to_pylist():
        example = tf.train.Example()
        for key, value in row.items():
            feature = example.features.feature[key]
            if key == "vector":
                value = np.array(value, "<f4").tobytes()
            if isinstance(value, bytes):
                feature.bytes_list.value.append(value)
            else:
                values = feature.float_list if isinstance(value, float) else feature.int64_list
                values.value.extend(value if isinstance(value, list) else [value])
        yield example.SerializeToString()


def _shard(columns, schema, layout, compression):
    import tensorflow as tf

    if layout == "rows":
        records = _examples(columns)
    else:  # small blocks, so that every shard has several
        batches = pa.table(columns).to_batches(37)
        records = [
            r
            for b in batches
            for r in encode_blocks(dict(zip(columns, b, strict=True)), len(b), schema)
        ]
    with tempfile.NamedTemporaryFile() as file:
        with tf.io.TFRecordWriter(file.name, compression.upper().replace("NONE", "")) as writer:
            for record in records:
                writer.write(record)
        return Path(file.name).read_bytes()


def write_dataset(
    folder,
    train,
    held=(40, 21),
    *,
    layout="rows",
    compression="none",
    rich=False,
    weighted=False,
    store=None,
):
    """Shards of these sizes. Each split's rows count from 1, and its second half is positive.

    Gives the spec's path and the dataset.
    """
    records = {"layout": layout, "compression": compression}
    declared = {
        "columns": CLICKS["columns"] | {"photo": "image"},
        "features": {"row": {"op": "hash", "column": "user"}, "photo": {"op": "image"}},
    }
    path = write_spec(folder, **declared, records=records, store=store or "store")
    spec = load_spec(path)
    opened, name = spec.open_store(), {"id": uuid.uuid4().hex}
    draft, stored, shards = opened.draft(RECORDS, _work(RECORDS, name)), [], {}
    total = sum(train)
    label = LabelInfo(
        column="click", task="binary", counts=(total // 2, total - total // 2), weighted=weighted
    )
    schema = Schema(inputs=(), features=_features(max(total, sum(held)), rich), label=label)
    sizes = {"train": train, "validation": held, "test": held}
    for split, each in sizes.items():
        shards[split] = []
        for n, end in enumerate(np.cumsum(each).tolist()):
            rows = np.arange(end - each[n], end) + 1
            columns = columns_of(rows, (rows > sum(each) // 2).astype(np.int64), rich, weighted)
            file = draft.write(
                f"{split}-{n}.tfrecord", _shard(columns, schema, layout, compression)
            )
            below = draft.path(file.name).removeprefix(f"{opened.root}/")
            shards[split].append(
                Shard(path=below, rows=each[n], size=file.size, crc32=file.crc32, probe="")
            )
            stored.append(file)
    draft.commit(stored, RecordsFacts(shards=()))
    counts = RowCounts(**{split: sum(each) for split, each in sizes.items()})
    made = {"rows": "", "summary": "", "records": draft.ref.fingerprint}
    dataset = Dataset(
        transform="",
        layout=layout,
        compression=compression,
        record_schema=schema,
        shards=shards,
        partitions=(DatasetPartition(key="all", date=None, role="train", counts=counts, **made),),
        counts=counts,
    )
    artifact = opened.draft(DATASET, _work(DATASET, name)).commit([], dataset)
    catalog.record_dataset(spec, opened, FIRST_DAY, artifact.fingerprint)
    return path, dataset


def context_for(path, **training):
    """A job's context, for the spec at `path` with these `training` keys."""
    import yaml

    keys = yaml.safe_load(Path(path).read_text()) | {"training": training}
    spec = load_spec(write_spec(Path(path).parent, "training.yaml", **keys))
    return JobContext(spec, spec.open_store(), Heard())

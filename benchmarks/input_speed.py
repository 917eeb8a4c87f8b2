"""The tf.data runtime beside hand-written pipelines, and what training makes of it.

    python -m benchmarks.input_speed [--data FOLDER] [--rows 1000000] [--only read|train|adult]

Every pipeline gives batches of 1,024 rows of the wide click log. Ours also shuffle them; the others
do not. FOLDER, for the part on Adult, holds specs/adult.yaml and its data.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import tensorflow as tf
import yaml

from benchmarks import click_logs
from pipeline_runtime.artifacts.dataset import Dataset
from pipeline_runtime.artifacts.transform import TRANSFORM
from pipeline_runtime.features.transform.vocabularies import read_tokens
from pipeline_runtime.input_pipeline.datasets import Feed
from pipeline_runtime.planning.catalog import find_dataset
from pipeline_runtime.runner.processes.context import JobContext, Reporter
from pipeline_runtime.spec import load_spec
from training.fit.profiling import rows_rate
from training.fit.session import fit

BATCH, DAYS, LAST_DAY = 1024, 4, "2026-01-04"
ROUNDS = 3  # the pipelines take turns, and the median counts
AUTO = tf.data.AUTOTUNE
Stored = tuple[JobContext, Dataset]


def materialize(original: Path, layout: str, scratch: Path) -> Stored:
    text = original.read_text().replace("../data", str(original.parent.parent / "data"))
    text = text.replace("'{date}.csv'", f"'{original.parent}/{{date}}.csv'")
    path = scratch / f"{original.stem}-{layout}.yaml"
    path.write_text(text + yaml.safe_dump({"records": {"layout": layout}, "checks": "off"}))
    command = [sys.executable, "-m", "pipeline_runtime.cli", "run", str(path), "--date", LAST_DAY]
    done = subprocess.run([*command, "--until", "materialize"], capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    spec = load_spec(path)
    store = spec.open_store()
    return JobContext(spec, store, Reporter()), Dataset.open(store, find_dataset(spec, store, None))


def changed(stored: Stored, **training: Any) -> Stored:
    context, dataset = stored
    settings = context.spec.training.model_copy(update=training)
    spec = context.spec.model_copy(update={"training": settings})
    return JobContext(spec, context.store, context.reporter), dataset


def from_csv(stored: Stored, folder: Path) -> tf.data.Dataset:
    """Each line through `decode_csv`, the lookups and the scaling, then into a batch."""
    context, dataset = stored
    fitted = context.store.get(TRANSFORM, dataset.transform).path("transform")
    tables = {}
    for feature in dataset.record_schema.features:
        if tokens := read_tokens(fitted, feature):
            ids = tf.lookup.KeyValueTensorInitializer(tokens, tf.range(len(tokens), dtype="int64"))
            tables[feature.name] = tf.lookup.StaticHashTable(ids, -1)
    names = list(context.spec.columns)
    defaults = [{"int": 0, "float": 0.0}.get(c.type, "") for c in context.spec.columns.values()]

    def parse(line: tf.Tensor) -> dict[str, tf.Tensor]:
        cells = dict(zip(names, tf.io.decode_csv(line, defaults), strict=True))
        numbers = {n: (v - 22.0) / 60.0 for n, v in cells.items() if v.dtype == tf.float32}
        return cells | numbers | {name: table.lookup(cells[name]) for name, table in tables.items()}

    paths = tf.data.Dataset.from_tensor_slices(sorted(map(str, folder.glob("*.csv"))))
    lines = paths.flat_map(lambda path: tf.data.TextLineDataset(path).skip(1)).repeat()
    return lines.map(parse, AUTO).batch(BATCH).prefetch(AUTO)


def pipelines(rows: Stored, blocks: Stored, folder: Path) -> dict[str, tf.data.Dataset]:
    context, dataset = rows
    wanted = {f.name: tf.io.FixedLenFeature([], f.dtype) for f in dataset.record_schema.features}
    wanted["label"] = tf.io.FixedLenFeature([], tf.int64)
    paths = [context.store.path(shard.path) for shard in dataset.shards["train"]]
    records = tf.data.TFRecordDataset(paths).repeat()
    single = records.map(lambda record: tf.io.parse_single_example(record, wanted), AUTO)
    batched = records.batch(BATCH).map(lambda batch: tf.io.parse_example(batch, wanted), AUTO)
    steps = dataset.counts.train // BATCH
    return {
        "decode_csv": from_csv(rows, folder),
        "parse_single_example": single.batch(BATCH).prefetch(AUTO),
        "parse_example": batched.prefetch(AUTO),
        "rows": Feed(*changed(rows, cache="none")).endless(BATCH, steps),
        "blocks": Feed(*changed(blocks, cache="none")).endless(BATCH, steps),
    }


def read(rows: Stored, blocks: Stored, folder: Path, seconds: float) -> None:
    print("| Pipeline | Rows per second | Rows per CPU second |\n|---|---|---|")
    made = pipelines(rows, blocks, folder)
    # Our pools fill ahead of time, so several epochs are timed.
    at_least = dict.fromkeys(("rows", "blocks"), 3 * rows[1].counts.train)
    rounds = [
        {name: rows_rate(each, seconds, at_least.get(name, 0)) for name, each in made.items()}
        for _ in range(ROUNDS)
    ]
    rates = {}
    for name in made:
        ranked = sorted((each[name] for each in rounds), key=lambda rate: rate.per_second)
        rate = rates[name] = ranked[ROUNDS // 2]
        print(f"| {name} | {rate.per_second:,.0f} | {rate.per_cpu_second:,.0f} |", flush=True)
    for ours, theirs in (
        ("rows", "parse_single_example"),
        ("blocks", "parse_example"),
        ("blocks", "decode_csv"),
    ):
        wall = rates[ours].per_second / rates[theirs].per_second
        cpu = rates[ours].per_cpu_second / rates[theirs].per_cpu_second
        print(f"{ours} is {wall:.1f} times as fast as {theirs}, and {cpu:.1f} times by CPU")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--seconds", type=float, default=4, help="for each pipeline")
    parser.add_argument("--seeds", type=int, default=3, help="for Adult")
    parser.add_argument("--only", choices=("read", "train", "adult"), action="append")
    options = parser.parse_args()
    parts = options.only or ["read", "train", *(["adult"] if options.data else [])]
    if "adult" in parts and not options.data:
        parser.error("the part on Adult needs --data")
    with tempfile.TemporaryDirectory(prefix="headrace-") as temporary:
        scratch, layouts = Path(temporary), ("rows", "blocks")
        os.environ["HEADRACE_STORE"] = str(scratch / "store")
        if parts != ["adult"]:
            folder = scratch / "wide"
            spec = click_logs.write_log(folder, click_logs.wide(), DAYS, options.rows // DAYS)
            wide = {each: materialize(spec, each, scratch) for each in layouts}
        if "read" in parts:
            read(wide["rows"], wide["blocks"], folder, options.seconds)
        for layout in layouts if "train" in parts else ():
            summary = fit(*changed(wide[layout], epochs=1, cache="none")).summary
            print(f"One epoch on {layout}: {summary.model_dump_json()}", flush=True)
        for layout in layouts if "adult" in parts else ():
            adult = materialize(options.data.resolve() / "specs/adult.yaml", layout, scratch)
            runs = [fit(*changed(adult, seed=seed)) for seed in range(options.seeds)]
            aucs = [round(each.metrics["test"]["auc"], 4) for each in runs]
            print(f"Adult on {layout}: test AUC {statistics.mean(aucs):.4f} {aucs}", flush=True)


if __name__ == "__main__":
    main()

"""Scores a large input on the Beam runner, and writes a folder of Parquet files."""

import functools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from beam_jobs.execution.chain import Result, Task, run_tasks
from beam_jobs.execution.graph_cache import load_once
from pipeline_runtime.artifacts.partitions import UNDATED, Partition
from pipeline_runtime.errors import SpecError
from pipeline_runtime.jobs.commands import PredictOnBeam, Scored
from pipeline_runtime.jobs.context import JobContext
from pipeline_runtime.sources.reading import (
    Batch,
    Piece,
    Reading,
    cut,
    for_files,
    input_files,
    read,
)
from pipeline_runtime.store import files
from training.serving.card import Card
from training.serving.exported import Exported, open_export
from training.serving.prediction import describe_reject, reading_for

_OWN_COLUMNS = ("file", "line", "prediction", "probability", "error")
_DONE = "_SUCCESS"


def _answers(export: Exported, table: pa.Table) -> dict[str, pa.Array]:
    answers, classes = export.predict(table), export.schema.label.classes
    if not classes:
        return {name: pa.array(answers[name]) for name in _OWN_COLUMNS if name in answers}
    shares = [pa.array(each) for each in answers["probability"].T]
    return {
        "prediction": pa.array(answers["prediction"], pa.string()),
        "probability": pa.StructArray.from_arrays(shares, classes),
    }


def _scored(export: Exported, batch: Batch, keys: Sequence[str]) -> pa.Table:
    """One row per input row, in order. A rejected row has only its place and `error`."""
    scored, rejected = len(batch.lines), len(batch.rejects)
    lines = np.concatenate([batch.lines, np.array([r["line"] for r in batch.rejects], np.int64)])
    order = lines.argsort(kind="stable")
    good = pa.array(order, mask=order >= scored)
    errors = pa.array([describe_reject(each) for each in batch.rejects], pa.string())
    return pa.table(
        {
            **{key: batch.table[key].take(good) for key in keys},
            "file": pa.repeat(batch.file, scored + rejected),
            "line": lines[order],
            **{name: each.take(good) for name, each in _answers(export, batch.table).items()},
            "error": errors.take(pa.array(order - scored, mask=order < scored)),
        }
    )


def score_piece(
    model: str, reading: Reading, piece: Piece, keys: Sequence[str], path: str
) -> Iterator[Result]:
    stamp = files.stat(files.join(model, "saved_model.pb")).stamp
    export = load_once(f"{model} {stamp}", lambda: open_export(model))
    found: dict[str, Any] = {"scored": 0, "rejected": 0, "warnings": []}
    writer = None
    with files.open_write(path) as file:
        for batch in read(reading, piece):
            table = _scored(export, batch, keys)
            writer = writer or pq.ParquetWriter(file, table.schema)
            writer.write_table(table)
            found["scored"] += len(batch.lines)
            found["rejected"] += len(batch.rejects)
            found["warnings"] += [each for each in batch.warnings if each not in found["warnings"]]
        if writer:
            writer.close()
    if not writer:
        files.remove(path)
    yield path, found


def _check(context: JobContext, keys: Sequence[str], output: str) -> None:
    for key in keys:
        if key not in context.spec.columns:
            raise SpecError(f"--keys: {key!r} is not in the spec's `columns`. Declare it there.")
        if key in _OWN_COLUMNS:
            raise SpecError(f"--keys: the output has a column {key!r} of its own. Use another.")
    if files.walk(output):
        raise SpecError(f"{output} is not empty. Remove it, or give --output a new folder.")


def predict(context: JobContext, job: PredictOnBeam) -> Scored:
    """The folder is whole once it holds `_SUCCESS`."""
    model, keys, output = job.model, job.keys, job.output
    _check(context, keys, output)
    found = input_files(job.path)
    reading = for_files(reading_for(context.spec, Card.read(model).record_schema, keys), found)
    tasks = []
    for number, piece in enumerate(cut(reading, Partition(key=UNDATED, files=tuple(found)))):
        part = files.join(output, f"part-{number:05}.parquet")
        work = functools.partial(score_piece, model, reading, piece, keys, part)
        tasks.append(Task(work, piece.size))
    results = run_tasks(context, "score", tasks).values()
    for warning in sorted({warning for each in results for warning in each["warnings"]}):
        context.reporter.warn(warning)
    files.write_bytes(files.join(output, _DONE), b"")
    return Scored(**{name: sum(each[name] for each in results) for name in Scored.model_fields})

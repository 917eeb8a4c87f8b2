"""The job behind `headrace predict`: one JSON line for each row of a file, a block at a time."""

import json
import os
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from pipeline_runtime.jobs.commands import Predict, Scored
from pipeline_runtime.jobs.context import JobContext
from pipeline_runtime.records.schema import Schema
from pipeline_runtime.sources.pieces import Reject
from pipeline_runtime.sources.reading import Batch, Reading, read_file
from pipeline_runtime.spec import Spec
from training.serving.exported import Exported, open_export

_BLOCK_BYTES = 2 << 20


def reading_for(spec: Spec, schema: Schema, also: Sequence[str] = ()) -> Reading:
    """Reads a model's inputs in the types that it was trained on, whatever the spec says now."""
    columns = dict(spec.columns)
    for raw in schema.inputs:
        if raw.column not in columns or columns[raw.column].type != raw.type:
            columns[raw.column] = raw.declared
    wanted = dict.fromkeys([*(raw.column for raw in schema.inputs), *also])
    return Reading.of(spec, wanted).model_copy(update={"columns": columns})


def describe_reject(reject: Reject) -> str:
    column = f", column {reject['column']!r}" if reject["column"] else ""
    return f"{reject['file']}, line {reject['line']}{column}: {reject['reason']}"


def _numbers(values: NDArray) -> pa.Array:
    """As JSON, in the fewest digits that give the value back."""
    return pc.fill_null(pa.array(values, mask=~np.isfinite(values)).cast(pa.string()), "null")


def _answer_lines(export: Exported, table: pa.Table, start: str) -> pa.Array:
    answers, classes = export.predict(table), export.schema.label.classes
    parts: list[str | pa.Array] = [f'{start}"prediction": ']
    if classes:
        names = [json.dumps(name) for name in classes]
        chosen = pc.index_in(pa.array(answers["prediction"], pa.string()), pa.array(classes))
        parts.append(pa.array(names).take(chosen))
        for place, name in enumerate(names):
            opening = ", " if place else ', "probability": {'
            parts += [f"{opening}{name}: ", _numbers(answers["probability"][:, place])]
        parts.append("}")
    else:
        parts.append(_numbers(answers["prediction"]))
        if "probability" in answers:
            parts += [', "probability": ', _numbers(answers["probability"])]
    return pc.binary_join_element_wise(*parts, "}\n", "")


def _text(export: Exported, batch: Batch, name_file: bool) -> str:
    start = f'{{"file": {json.dumps(batch.file)}, ' if name_file else "{"
    errors = [f'{start}"error": {json.dumps(describe_reject(each))}}}\n' for each in batch.rejects]
    lines = pa.array(errors, pa.string())
    if batch.table.num_rows:
        lines = pa.concat_arrays([lines, _answer_lines(export, batch.table, start)])
    places = np.concatenate([[each["line"] for each in batch.rejects], batch.lines])
    ordered = pa.ListArray.from_arrays([0, len(lines)], lines.take(places.argsort(kind="stable")))
    return str(pc.binary_join(ordered, "")[0].as_py())


def predict(context: JobContext, job: Predict) -> Scored:
    """Lines from a folder or a pattern also name their `file`."""
    scored = rejected = 0
    warned: set[str] = set()
    with open_export(job.model, context.reporter.warn) as export:
        for batch in read_file(reading_for(context.spec, export.schema), job.path, _BLOCK_BYTES):
            for warning in sorted(set(batch.warnings) - warned):
                context.reporter.warn(warning)
                warned.add(warning)
            context.reporter.output(_text(export, batch, batch.file != os.path.basename(job.path)))
            scored, rejected = scored + batch.table.num_rows, rejected + len(batch.rejects)
    if rejected:
        context.reporter.warn(
            f"{rejected:,} of {scored + rejected:,} rows were rejected. Their lines hold `error`."
        )
    return Scored(scored=scored, rejected=rejected)

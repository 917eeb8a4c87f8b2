"""Follows one raw row through exported models: raw values, features and the score."""

import calendar
import contextlib
import dataclasses
import datetime as dt
import json
import os
import tempfile
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa

from pipeline_runtime.artifacts.model import MODEL
from pipeline_runtime.artifacts.row_files import column, plain, plain_table
from pipeline_runtime.artifacts.tfrecords.schema import FeatureInfo
from pipeline_runtime.errors import DataError, SpecError
from pipeline_runtime.features.keys import day_of, row_days
from pipeline_runtime.monitoring.checks import measures
from pipeline_runtime.registry.exports import to_serve
from pipeline_runtime.runner.processes.commands import Explain
from pipeline_runtime.runner.processes.context import JobContext
from pipeline_runtime.sources.reader import Batch, read_file
from pipeline_runtime.store import files
from training.export.card import Card
from training.export.exported import Exported, open_export
from training.scoring.answers import answer_columns
from training.scoring.row_times import PointInTime
from training.scoring.scorer import read_options_for

# Keyed by a calendar part's number of values. Days need no names: the id is the day's number.
_CALENDAR_NAMES = {
    60: [f"minute {n}" for n in range(60)],
    24: [f"{n:02d}:00" for n in range(24)],
    7: list(calendar.day_name),
    12: list(calendar.month_name)[1:],
}


def explain(context: JobContext, job: Explain) -> list[dict[str, Any]]:
    """One account for each model."""
    values, file, line = job.values, job.file, job.line
    accounts, known = [], set(context.spec.columns)
    for model in job.models:
        path = to_serve(context.store, context.store.get(MODEL, model)).path("saved_model")
        with open_export(path, context.reporter.warn) as exported:
            known.update(raw.column for raw in exported.card.request_columns)
            if values is not None:
                row = _given_row(context, exported.card, values)
            else:
                read_options = read_options_for(context, exported.card, ())
                row = _pick(read_file(read_options, str(file)), line, str(file))
            accounts.append(
                {"model": model, **_account(exported, *_at_its_time(context, exported, row))}
            )
    if unknown := sorted(set(values or ()) - known):
        context.reporter.warn(f"Ignored, as they are not in `columns`: {', '.join(unknown)}.")
    return accounts


def _at_its_time(context: JobContext, exported: Exported, row: pa.Table) -> tuple[pa.Table, bool]:
    """The row, and whether it is of the past. If so, it holds the made columns of its own time."""
    batch, groups = PointInTime(exported, context.store).groups(
        Batch("", row, np.ones(1, np.int64))
    )
    for reject in batch.rejects:
        raise DataError(f"The row can't be scored: {reject['reason']}.")
    return groups[0].rows, groups[0].is_past


def _given_row(context: JobContext, card: Card, values: dict[str, Any]) -> pa.Table:
    """Typed by the JSON Lines reader, so that a value means what it would mean in a file."""
    row = {name: values.get(name) for name in card.read_options().wanted}
    for raw in card.request_columns:
        if raw.type == "image" and isinstance(path := row[raw.column], str):
            row[raw.column] = files.resolve(path, os.getcwd())
    source = context.spec.source.model_copy(update={"header": True, "encoding": None})
    spec = context.spec.model_copy(update={"source": source})
    read_options = read_options_for(dataclasses.replace(context, spec=spec), card, ())
    with tempfile.TemporaryDirectory(prefix="headrace-") as folder:
        path = os.path.join(folder, "row.jsonl")
        files.write_bytes(path, f"{json.dumps(row)}\n".encode())
        return _pick(read_file(read_options, path), None, "The row")


def _pick(batches: Iterable[Batch], line: int | None, where: str) -> pa.Table:
    """The row that starts at `line`, or the first."""
    for batch in batches:
        lines = [*batch.lines[:1].tolist(), *(each["line"] for each in batch.rejects[:1])]
        wanted = min(lines) if line is None else line
        for reject in (each for each in batch.rejects if each["line"] == wanted):
            place = f", column {reject['column']}" if reject["column"] else ""
            raise DataError(f"{where}{place}: {reject['reason']}")
        if len(at := np.flatnonzero(batch.lines == wanted)):
            return plain_table(batch.table.slice(at[0], 1))
    if line is None:
        raise DataError(f"{where} has no rows.")
    raise SpecError(f"No row starts at line {line} of {where}. A header counts as a line.")


def _account(exported: Exported, row: pa.Table, is_past: bool) -> dict[str, Any]:
    if exported.schema.recommend:  # features belong to its candidates, which the export lacks
        lists = answer_columns(exported.predict(row), exported.schema.label)
        return {key: _plain(values[0].as_py()) for key, values in lists.items()} | {"features": {}}
    with contextlib.suppress(SpecError):  # the rest can be shown of a model with no contributions
        exported = exported.explaining
    if is_past:
        answers, features = exported.predict_as_of(row), exported.features_as_of(row)
    else:
        answers, features = exported.predict(row), exported.features(row)
        made = exported.made_columns(row)
        for name in made.column_names:
            row = row.append_column(name, made[name])
    named = answer_columns(answers, exported.schema.label)
    account = {key: _plain(values[0].as_py()) for key, values in named.items()}
    rules, date = exported.schema.enrichment, exported.card.lookups_date
    if rules and rules.entities and date:
        day = day_of(row_days(rules, row, None)[0]) if is_past else date + dt.timedelta(days=1)
        account["entity"] = {key: _plain(row[key][0].as_py()) for key in rules.entities.by}
        account["cutoff"] = str(day)
    account["features"] = {
        feature.name: {
            "op": feature.op,
            "raw": {name: _plain(column(row, name)[0].as_py()) for name in feature.columns},
            "value": _value(feature, features[feature.name][0]),
            "means": _meaning(feature, features[feature.name][0]),
            "flags": _flags(feature, row, features[feature.name][0]),
        }
        for feature in exported.schema.features
        if feature.kind != "flag"
    }
    return account


def _plain(value: Any) -> Any:
    """As JSON can hold it. A float that fits 32 bits gets no more digits than those hold."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, list):
        return [_plain(each) for each in value]
    if isinstance(value, dict):
        return {key: _plain(each) for key, each in value.items()}
    if isinstance(value, float):
        return float(str(np.float32(value))) if float(np.float32(value)) == value else value
    if isinstance(value, bytes):
        return f"{len(value):,} bytes"
    return value.isoformat() if isinstance(value, dt.datetime) else value


def _value(feature: FeatureInfo, value: Any) -> Any:
    if feature.kind == "image":
        return f"{' x '.join(map(str, np.shape(value)))} pixels"
    return _plain(value)


def _meaning(feature: FeatureInfo, value: Any) -> str | None:
    """What the id of a calendar part stands for. Ids start at 1, since 0 is a missing value."""
    if feature.id_kind != "calendar" or not value:
        return None
    names = _CALENDAR_NAMES.get((feature.cardinality or 0) - 1)
    return names[int(value) - 1] if names else None


def _flags(feature: FeatureInfo, row: pa.Table, value: Any) -> list[str]:
    cells = [plain(column(row, name)) for name in feature.columns]
    cells = [(c.flatten() if pa.types.is_list(c.type) else c).drop_null() for c in cells]
    flags = ["missing"] if not all(len(cell) for cell in cells) else []
    if feature.vocabulary and np.any((value >= 1) & (value <= feature.oov_buckets)):
        flags.append("unseen")
    if feature.low is not None and feature.high is not None and not flags:
        kind = cells[0].type
        numbers = (cells[0] if pa.types.is_floating(kind) else cells[0].cast("int64")).to_numpy()
        # An older model knows its range in 32 bits, which may lie a hair inside the true one.
        slack = (feature.high - feature.low) * 1e-6
        if numbers.min() < feature.low - slack or numbers.max() > feature.high + slack:
            ends = [feature.low, feature.high]
            if pa.types.is_timestamp(kind):
                shown = [
                    f"{dt.datetime.fromtimestamp(e / 1e6, dt.UTC):%Y-%m-%d %H:%M}" for e in ends
                ]
            else:
                shown = [measures.number(end) for end in ends]
            flags.append(f"out of range ({shown[0]} to {shown[1]})")
    return flags

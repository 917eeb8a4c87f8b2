"""The bodies of TensorFlow Serving's predict requests and answers."""

import datetime as dt
import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import orjson
import pyarrow as pa

from pipeline_runtime.artifacts.tfrecords.schema import RawInput
from pipeline_runtime.errors import DataError
from pipeline_runtime.sources.formats.json_lines.reader import Number, excess
from pipeline_runtime.sources.in_memory import Row, as_json
from pipeline_runtime.sources.parsing.plain import Values
from pipeline_runtime.spec.date_formats import NUMBERED
from training.export.exported import Arrays
from training.scoring.answers import lists_of, require_other_keys
from training.scoring.row_times import is_history_late
from training.server import limits
from training.server.versions import Version

_DECODER = json.JSONDecoder(parse_float=Number)  # it also takes the NaN that such clients send
_SIGNATURE = "serving_default"
_SHAPE = 'Send a JSON object with either `instances` or `inputs`, as in {"instances": [{...}]}.'
# From 1973 to 2286 in microseconds. A count of seconds, milliseconds or nanoseconds is outside.
_MICROSECONDS = range(10**14, 10**16)
_EPOCH = dt.datetime(1970, 1, 1, tzinfo=dt.UTC)


@dataclass(slots=True)
class Request:
    rows: list[Row]  # by column name
    keys: dict[str, list[str]]  # as JSON, for the keys that some row has
    is_columnar: bool
    names_signature: bool
    is_history_late: bool = False


def _document(body: bytes) -> dict[str, Any]:
    if reason := excess(body, "The body"):
        raise DataError(f"{reason}.")
    try:
        document = _DECODER.decode(body.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise DataError("The body is not UTF-8 text.") from None
    except ValueError as error:
        raise DataError(f"The body is not valid JSON: {error}. {_SHAPE}") from None
    if not isinstance(document, dict) or ("instances" in document) == ("inputs" in document):
        raise DataError(_SHAPE)
    if (name := document.get("signature_name")) not in (None, "", _SIGNATURE):
        raise DataError(f"Only {_SIGNATURE} is served, not {str(name)[:60]!r}.")
    return document


def _hold_to_limit(count: int, most: int) -> None:
    if count > most:
        why = " for a model of so many classes or items" if most < limits.REQUEST_ROWS else ""
        raise DataError(
            f"The request has {count:,} rows, and the limit is {most:,}{why}. Send several, or "
            "score a file with `headrace predict`."
        )


def _from_columns(inputs: dict[str, Any], most: int) -> list[Row]:
    lengths = {name: len(v) if isinstance(v, list) else None for name, v in inputs.items()}
    first = next(iter(lengths), "")
    for name, length in lengths.items():
        if length is None:
            raise DataError(f"`inputs` must give {name[:60]!r} a list, with a value for each row.")
        if length != lengths[first]:
            raise DataError(
                f"In `inputs`, {name[:60]!r} has {length:,} values and {first[:60]!r} has "
                f"{lengths[first]:,}. Each column needs one for each row."
            )
    _hold_to_limit(lengths.get(first) or 0, most)
    return [dict(zip(inputs, row, strict=True)) for row in zip(*inputs.values(), strict=True)]


def _rows(given: Any, is_columnar: bool, inputs: Sequence[RawInput], most: int) -> list[Row]:
    if is_columnar and isinstance(given, dict):
        return _from_columns(given, most)
    if not isinstance(given, list):
        raise DataError(_SHAPE)
    _hold_to_limit(len(given), most)
    if len(inputs) == 1:  # a model's only input needs no name
        name = inputs[0].column
        return [r if isinstance(r, dict) and set(r) != {"b64"} else {name: r} for r in given]
    for number, row in enumerate(given, 1):
        if not isinstance(row, dict):
            raise DataError(f"Row {number} is not an object of column names and values.")
    return given


def _in_signature_terms(row: Any, version: Version, has_microseconds: bool) -> None:
    """Take the names and units that `metadata` gives, as a client of the bare export sends them."""
    for raw in version.card.request_columns:
        if raw.key != raw.column and raw.key in row and raw.key not in version.read_options.columns:
            row.setdefault(raw.column, row.pop(raw.key))
        if raw.type == "timestamp" and type(value := row.get(raw.column)) is int:
            if value == -(2**63):
                row[raw.column] = None
            elif has_microseconds and value in _MICROSECONDS:
                row[raw.column] = (_EPOCH + dt.timedelta(microseconds=value)).isoformat()


def _key(row: Row, name: str, number: int) -> str:
    try:
        if isinstance(value := row.get(name), dict | list):
            raise TypeError
        return as_json(value)
    except TypeError:
        raise DataError(f"Row {number}, key {name!r}: a key must be text or a number.") from None


def read_request(body: bytes, version: Version) -> Request:
    document = _document(body)
    is_columnar, names_signature = "inputs" in document, bool(document.get("signature_name"))
    given = document["inputs" if is_columnar else "instances"]
    rows = _rows(given, is_columnar, version.card.request_columns, version.most_rows)
    has_microseconds = names_signature and version.read_options.source.date_format not in NUMBERED
    named = []
    for number, row in enumerate(rows, 1):
        _in_signature_terms(row, version, has_microseconds)
        named.append(version.reader.by_column(row, number))
        if fault := version.absent.fault(row, named[-1], number):
            raise DataError(fault)
    keys = {
        name: [_key(row, name, number) for number, row in enumerate(rows, 1)]
        for name in version.keys
        if any(name in row for row in rows)
    }
    return Request(named, keys, is_columnar, names_signature)


def hold_to_horizon(request: Request, rows: Values | pa.Table, version: Version) -> None:
    """Refuse a row whose time the model's history does not fit."""
    if not (version.card.lookups_date and (name := version.card.time_column)):
        return
    times = rows[name] if isinstance(rows, dict) else rows[name].cast(pa.int64()).to_pylist()
    request.is_history_late = is_history_late(version.card, times, dt.datetime.now(dt.UTC))


def hold_to_explaining(request: Request, version: Version) -> None:
    require_other_keys(version.keys)
    affordable = limits.EXPLAINING_COST // version.export.explaining.explainer.cost
    if len(request.rows) > (most := max(min(affordable, limits.EXPLAINED_ROWS), 1)):
        raise DataError(
            f"The request has {len(request.rows):,} rows, and this model explains {most} at once. "
            "Send several, or use `headrace predict --explain`."
        )


def write_answer(request: Request, answers: Arrays, version: Version) -> bytes:
    classes = version.card.classes
    columns: dict[str, Any] = {n: list(map(orjson.Fragment, v)) for n, v in request.keys.items()}
    # Left as NumPy's, a float is written in the fewest digits that give it back.
    columns |= {
        name: list(answers[name]) for name in ("prediction", "probability") if name in answers
    }
    if version.card.record_schema.recommend:
        lists = lists_of(answers)
        columns["prediction"] = lists["prediction"].to_pylist()
        columns["scores"] = [each.values.to_numpy() for each in lists["scores"]]
    elif answers["prediction"].ndim == 2:
        columns["prediction"] = [
            [classes[at] for at in row.nonzero()[0]] for row in answers["prediction"]
        ]
    if levels := list(map(str, version.card.record_schema.label.quantiles)):
        columns["quantiles"] = [dict(zip(levels, row, strict=True)) for row in answers["quantiles"]]
    if (found := answers.get("contributions")) is not None:
        columns["base"], names = list(answers["base"]), found.dtype.names or ()
        columns["contributions"] = [dict(zip(names, row, strict=True)) for row in found.tolist()]
    if classes:
        columns["classes"] = [classes] * len(request.rows)
    late = {"history_date": str(version.card.lookups_date)} if request.is_history_late else {}
    result: Any = columns
    if len(columns) == 1 and (request.is_columnar or request.names_signature):
        result = columns["prediction"]  # TensorFlow Serving leaves out the name of an only output
    elif not request.is_columnar:
        result = [
            dict(zip(columns, row, strict=True), **late)
            for row in zip(*columns.values(), strict=True)
        ]
    document = {"outputs" if request.is_columnar else "predictions": result, "model": version.id}
    return orjson.dumps(document | late, option=orjson.OPT_SERIALIZE_NUMPY)

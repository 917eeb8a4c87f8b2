"""What a server says of its model: TensorFlow Serving's metadata, and an OpenAPI document."""

import os
from collections.abc import Sequence
from typing import Any

from google.protobuf import json_format
from tensorflow.core.framework import types_pb2
from tensorflow.core.protobuf import saved_model_pb2

from pipeline_runtime.spec.columns import Column
from pipeline_runtime.spec.date_formats import NUMBERED
from pipeline_runtime.spec.read_options import ReadOptions
from training.export.card import Card
from training.server import limits

Json = dict[str, Any]

_TEXT = {"type": "string"}
_NUMBER = {"type": "number"}
_ELEMENTS: dict[str, Json] = {
    "int": {"type": "integer", "format": "int64"},
    "float": _NUMBER,
    "bool": {"type": "boolean"},
    "string": _TEXT,
    "timestamp": {"type": "string", "format": "date-time"},
    "image": {"type": "object", "properties": {"b64": _TEXT}, "required": ["b64"]},
}


def signatures(folder: str, card: Card) -> Json:
    """The export's, but for a multilabel `prediction`, whose flags the server turns into names."""
    with open(os.path.join(folder, "saved_model.pb"), "rb") as file:
        (graph,) = saved_model_pb2.SavedModel.FromString(file.read()).meta_graphs
    found = graph.signature_def["serving_default"]
    prediction = found.outputs["prediction"]
    if card.classes and len(prediction.tensor_shape.dim) == 2:
        prediction.dtype, prediction.tensor_shape.dim[1].size = types_pb2.DT_STRING, -1
    options = {"preserving_proto_field_name": True, "always_print_fields_with_no_presence": True}
    return {"serving_default": json_format.MessageToDict(found, **options)}


def most_rows(card: Card) -> int:
    """In a request, and in one call to the model."""
    recommend = card.record_schema.recommend
    scores = recommend.k if recommend else max(len(card.classes), 1)
    return min(limits.REQUEST_ROWS, limits.ANSWER_SCORES // scores)


def _array(items: Json, **keys: Any) -> Json:
    return {"type": "array", "items": items, **keys}


def _object(**properties: Json) -> Json:
    return {"type": "object", "properties": properties}


def _column(column: Column, read_options: ReadOptions) -> Json:
    schema = dict(_ELEMENTS[column.element])
    if column.element == "timestamp" and read_options.source.date_format in NUMBERED:
        schema = {"type": ["string", "number"], "description": read_options.source.date_format}
    if column.values is not None and column.element == "string":
        schema["enum"] = [*column.values, *([] if column.required else [None])]
    if size := column.vector_size:
        schema = _array(schema, minItems=size, maxItems=size)
    elif column.is_list:
        schema = _array(schema)
    if not column.required:
        kinds = schema["type"] if isinstance(schema["type"], list) else [schema["type"]]
        schema["type"] = [*kinds, "null"]
    return schema


def _answer(card: Card, outputs: Json, keys: Json) -> Json:
    def shaped(name: str, element: Json) -> Json:
        return _array(element) if len(outputs[name]["tensor_shape"]["dim"]) > 1 else element

    is_whole = outputs["prediction"]["dtype"] == "DT_INT64"
    chosen = _ELEMENTS["int"] if is_whole else _NUMBER
    is_text = card.classes or outputs["prediction"]["dtype"] == "DT_STRING"
    properties = {"prediction": shaped("prediction", _TEXT if is_text else chosen)}
    properties |= {n: shaped(n, _NUMBER) for n in ("probability", "scores") if n in outputs}
    if levels := card.record_schema.label.quantiles:
        properties["quantiles"] = _object(**{str(level): _NUMBER for level in levels})
    if card.classes:
        properties["classes"] = _array(_TEXT)
    return {"type": "object", "properties": keys | properties}


def _body(schema: Json, description: str) -> Json:
    return {"description": description, "content": {"application/json": {"schema": schema}}}


def openapi(
    card: Card, read_options: ReadOptions, keys: Sequence[str], signature: Json, has_token: bool
) -> Json:
    ids = {name: {"type": ["string", "number", "null"]} for name in keys}
    columns = {
        name: _column(read_options.columns[name], read_options) for name in read_options.wanted
    }
    never_missing = card.never_missing
    required = [n for n in columns if read_options.columns[n].required or n in never_missing]
    row = {"type": "object", "properties": ids | columns, "required": required}
    rows = _array({"$ref": "#/components/schemas/Row"}, maxItems=most_rows(card))
    answers = _array({"$ref": "#/components/schemas/Prediction"})
    predict: Json = {
        "operationId": "predict",
        "requestBody": _body(_object(instances=rows), "Raw rows. Send null for a missing value."),
        "responses": {
            "200": _body(_object(predictions=answers, model=_TEXT), "One answer for each row."),
            "default": _body(_object(error=_TEXT), "Why the request was refused."),
        },
    }
    outputs = signature["serving_default"]["outputs"]
    parts = _object(base=_NUMBER, contributions={"type": "object", "additionalProperties": _NUMBER})
    explained = _object(predictions=_array({"allOf": [answers["items"], parts]}), model=_TEXT)
    responses = predict["responses"] | {"200": _body(explained, "With each column's contribution.")}
    explain = predict | {"operationId": "explain", "responses": responses}
    return {
        "openapi": "3.1.0",
        "info": {"title": card.name, "version": str(card.date)},
        "paths": {
            f"/v1/models/{card.name}:{e['operationId']}": {"post": e} for e in (predict, explain)
        },
        "components": {
            "schemas": {"Row": row, "Prediction": _answer(card, outputs, ids)},
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
        "security": [{"token": []}] if has_token else [],
    }

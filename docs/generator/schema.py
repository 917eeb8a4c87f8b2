"""The spec's JSON Schema, for YAML as people write it.

The loader keeps every scalar as text until a type reads it, fills in `${NAME}`, and takes a null
for an absent key. An editor sees the YAML before any of that, so each type is widened to match.
Rules that span keys are left to the loader.
"""

from typing import Any, get_args

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue

from docs.generator.descriptions import describe
from pipeline_runtime.spec.checks import Switchable
from pipeline_runtime.spec.columns import LISTS, SCALARS, Column
from pipeline_runtime.spec.label import Label
from pipeline_runtime.spec.pipeline import Spec
from pipeline_runtime.spec.records import Records
from pipeline_runtime.spec.tables import Table


def _any_case(*words: str) -> str:
    """A pattern for one of these words. JSON Schema's patterns have no flags."""
    spelled = ("".join(f"[{c.lower()}{c.upper()}]" for c in word) for word in words)
    return f"^({'|'.join(spelled)})$"


_VARIABLE = r"\$\{\w+\}"
_NUMBER = r"^[-+]?[\d_.]+([eE][-+]?\d+)?$"
_DURATION = r"^(\d+(\.\d+)? ?[dhms]|0)$"
_BOOL = _any_case("true", "false", "yes", "no", "on", "off", "t", "f", "y", "n")
_SCALAR = {"type": ["string", "number", "boolean"]}
_COMPRESSIONS = get_args(Records.model_fields["compression"].annotation)


def _text(*patterns: str) -> JsonSchemaValue:
    return {"type": "string", "pattern": "|".join((*patterns, _VARIABLE))}


def _any_of(*choices: JsonSchemaValue) -> JsonSchemaValue:
    return {"anyOf": [each for choice in choices for each in choice.get("anyOf", [choice])]}


# YAML 1.1 reads a bare `off` as false, and YAML 1.2 as text.
_OFF = _any_of({"enum": ["off", False]}, _text(_any_case("off", "false")))
_COLUMN_TYPE = _any_of({"enum": [*SCALARS, *LISTS, "image"]}, _text("^(vector|list) *<.+>$"))


class _AsWritten(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def str_schema(self, schema: Any) -> JsonSchemaValue:
        return dict(_SCALAR)

    def int_schema(self, schema: Any) -> JsonSchemaValue:
        return super().int_schema(schema) | _text(_NUMBER) | {"type": ["integer", "string"]}

    def float_schema(self, schema: Any) -> JsonSchemaValue:
        return super().float_schema(schema) | _text(_NUMBER) | {"type": ["number", "string"]}

    def bool_schema(self, schema: Any) -> JsonSchemaValue:
        return _any_of({"enum": [True, False, 0, 1]}, _text(_BOOL))

    def date_schema(self, schema: Any) -> JsonSchemaValue:
        return _text(r"^\d{4}-\d\d-\d\d")

    def datetime_schema(self, schema: Any) -> JsonSchemaValue:
        return self.date_schema(schema)

    def timedelta_schema(self, schema: Any) -> JsonSchemaValue:
        return _any_of(_text(_DURATION), {"const": 0})

    def literal_schema(self, schema: Any) -> JsonSchemaValue:
        words = schema["expected"]
        if words == ["off"]:
            return dict(_OFF)
        return _any_of({"enum": [*words, *(int(w) for w in words if w.isdigit())]}, _text())

    def nullable_schema(self, schema: Any) -> JsonSchemaValue:
        return self.generate_inner(schema["schema"])  # `model_schema` lets optional keys be null

    def tagged_union_schema(self, schema: Any) -> JsonSchemaValue:
        return {"anyOf": super().tagged_union_schema(schema)["oneOf"]}

    def tuple_schema(self, schema: Any) -> JsonSchemaValue:
        found = super().tuple_schema(schema)
        if "prefixItems" in found:
            found["items"] = found.pop("prefixItems")  # as draft 7, which editors read, spells it
        return found

    def function_before_schema(self, schema: Any) -> JsonSchemaValue:
        """A list that is checked before it is read may be written as its one item."""
        found = super().function_before_schema(schema)
        return _any_of(found, found["items"]) if found.get("type") == "array" else found

    def model_schema(self, schema: Any) -> JsonSchemaValue:
        model, found = schema["cls"], super().model_schema(schema)
        keys = found["properties"]
        if model is Column:
            keys["type"] = _COLUMN_TYPE
        if model is Table:
            keys["key"] = _any_of(keys["key"], {"type": "array", "items": _SCALAR}, _SCALAR)
        if model is Records:
            keys["compression"] = _any_of(keys["compression"], _text(_any_case(*_COMPRESSIONS)))
        if model is Label:
            found["required"].remove("column")
            found["if"] = {"anyOf": [{"required": ["from"]}, {"required": ["next"]}]}
            found["else"] = {"required": ["column"]}
        for name, field in model.model_fields.items():
            key = field.alias or name
            choices = [{k: v for k, v in keys[key].items() if k != "default"}]
            if key not in found.get("required", ()):
                choices.append({"type": "null"})
            keys[key] = {"description": describe(model, name), **_any_of(*choices)}
        found["additionalProperties"] = False
        found.pop("description", None)  # a class's docstring is for those who read the source
        if model is Column:
            return _any_of(_COLUMN_TYPE, found)
        return _any_of(found, _OFF) if issubclass(model, Switchable) else found


def spec_schema() -> JsonSchemaValue:
    found = Spec.model_json_schema(schema_generator=_AsWritten)
    return found | {"$schema": "http://json-schema.org/draft-07/schema#", "title": "Headrace spec"}

"""The parts of docs/reference.md that list the spec's keys and the commands."""

import datetime as dt
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import typer
from pydantic import BaseModel
from pydantic.fields import FieldInfo

from docs.generator.descriptions import describe
from docs.generator.schema import spec_schema
from pipeline_runtime.cli.app import build_app
from pipeline_runtime.spec.checks import ColumnChecks
from pipeline_runtime.spec.durations import duration_text
from pipeline_runtime.spec.features import Op
from pipeline_runtime.spec.pipeline import Spec

ROOT = Path(__file__).parents[2]
MARK = "<!-- `make reference` writes the rest of this page from the source. -->\n"


def _parts(annotation: Any) -> Iterator[Any]:
    yield annotation
    for inner in get_args(annotation):
        yield from _parts(inner)


def _models(field: FieldInfo) -> list[type[BaseModel]]:
    parts = _parts(field.annotation)
    return [each for each in parts if isinstance(each, type) and issubclass(each, BaseModel)]


def _choices(field: FieldInfo) -> list[str]:
    literals = (each for each in _parts(field.annotation) if get_origin(each) is Literal)
    return [word for each in literals for word in get_args(each)]


def _written(value: Any) -> str:
    if isinstance(value, BaseModel):
        given = value.model_dump(exclude_unset=True)
        return json.dumps(given).replace('"', "") if given else ""
    if isinstance(value, dt.timedelta):
        return duration_text(value)
    if isinstance(value, tuple):
        return f"[{', '.join(map(_written, value))}]" if value else ""
    if value is None or value == {}:
        return ""
    return str(value).lower() if isinstance(value, bool) else str(value)


def _item(name: str, note: str, text: str) -> str:
    return f"- `{name}`{f' ({note})' if note else ''}: {text}"


def _key(model: type[BaseModel], name: str) -> str:
    field, text = model.model_fields[name], describe(model, name)
    default = "" if field.is_required() else _written(field.get_default(call_default_factory=True))
    if len(choices := _choices(field)) > 1:
        text += f" Choices: {', '.join(f'`{word}`' for word in choices)}."
    note = "required" if field.is_required() else default and f"`{default}`"
    return _item(field.alias or name, note, text)


def _sections(model: type[BaseModel], path: str) -> Iterator[tuple[type[BaseModel], str]]:
    """Each section below `model`, nearest first, with the place where it is written."""
    queue, seen = [(model, path)], set()
    for section, place in queue:
        if section is ColumnChecks:  # its keys are among those of `checks`
            continue
        yield section, place
        if section in seen:
            continue
        seen.add(section)
        for name, field in section.model_fields.items():
            inner = f"{place}.{field.alias or name}".lstrip(".")
            if get_origin(field.annotation) is dict:
                inner += ".NAME"
            queue += [(each, inner) for each in _models(field)]


def _ops(ops: list[type[BaseModel]]) -> Iterator[str]:
    """A key that several ops share is listed once."""
    takers: dict[str, list[str]] = {}
    for op in ops:
        names = _choices(op.model_fields["op"])
        yield _item(f"op: {'`, `'.join(names)}", "", describe(op, "op"))
        for key in op.model_fields:
            if key != "op":
                takers.setdefault(_key(op, key), []).extend(names)
    for line, names in takers.items():
        yield f"{line} For {', '.join(names)}."


def _keys() -> Iterator[str]:
    places: dict[type[BaseModel], list[str]] = {}
    for model, place in _sections(Spec, ""):
        places.setdefault(model, []).append(place)
    ops = [model for model in places if issubclass(model, Op)]
    for model, (first, *others) in places.items():
        if model in ops[1:]:
            continue
        yield f"\n### `{first}`\n" if first else "\n## Spec keys\n"
        if others:
            yield f"The same keys go in {', '.join(f'`{each}`' for each in others)}.\n"
        yield from _ops(ops) if model in ops else (_key(model, key) for key in model.model_fields)


def _leaves(command: Any, name: str) -> Iterator[tuple[str, Any]]:
    if not hasattr(command, "commands"):
        yield name, command
    for word, inner in getattr(command, "commands", {}).items():
        yield from _leaves(inner, f"{name} {word}")


def _flag(param: Any) -> str:
    names = "/".join((*param.opts, *param.secondary_opts))
    return names if param.is_flag else f"{names} {param.metavar or 'VALUE'}"


def _commands() -> Iterator[str]:
    yield "\n## Commands\n\nA flag or argument is described where it first appears."
    described = set()
    for name, command in _leaves(typer.main.get_command(build_app()), "headrace"):
        usage, items = [name], []
        for param in command.params:
            if param.param_type_name == "argument":
                shown, note = param.metavar, ""
                usage.append(shown)
            else:
                shown = _flag(param)
                note = f"`{_written(param.default)}`" if param.default else ""
                usage.append(shown if param.required else f"[{shown}]")
            if (item := _item(shown, note, param.help)) not in described:
                described.add(item)
                items.append(item)
        yield f"\n### {name}\n\n`{' '.join(usage)}`\n\n{' '.join(command.help.split())}"
        if items:
            yield "\n" + "\n".join(items)


def generated_files() -> dict[Path, str]:
    page = ROOT / "docs/reference.md"
    by_hand, _ = page.read_text().split(MARK)
    return {
        page: by_hand + MARK + "\n".join((*_keys(), *_commands())) + "\n",
        ROOT / "pipeline_runtime/spec/schema.json": json.dumps(spec_schema(), indent=1) + "\n",
    }

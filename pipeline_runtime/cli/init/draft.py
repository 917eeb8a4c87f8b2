"""Puts a draft together: the source, the columns, the split, the features and the label."""

import datetime as dt
import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from pipeline_runtime.cli.init import origin
from pipeline_runtime.cli.init.events import Asked, Events
from pipeline_runtime.cli.init.inputs import Input
from pipeline_runtime.cli.init.related import read_tables
from pipeline_runtime.cli.init.series import Series
from pipeline_runtime.cli.init.table import FIXED_KEY, Table, holdouts
from pipeline_runtime.cli.init.writing import comment, line
from pipeline_runtime.errors import DataError, SpecError
from pipeline_runtime.spec.loader import parse_spec


@dataclass
class Draft:
    text: str = ""
    date: dt.date | None = None  # the last day that has data
    warnings: list[str] = field(default_factory=list)


def suggested_name(path: str) -> str:
    """A pipeline's name, from the last part of the path that says anything."""
    path = path.split("?")[0].rsplit("@", 1)[-1] if "://" in path else os.path.abspath(path)
    for part in reversed(path.split("/")):
        stem = re.sub(r"\W+", "_", re.sub(r"\{.*\}", "", part).split(".")[0]).strip("_")
        if re.search(r"[^\W\d_]", stem) and stem.lower() not in ("data", "raw", "by_day", "daily"):
            return stem
    return "pipeline"


def _finished(
    name: str,
    spec_path: str,
    inputs: Sequence[Input],
    body: Iterable[str],
    date: dt.date | None,
    warnings: Iterable[str],
) -> Draft:
    """`body` has all that follows `name`."""
    intro = comment("Drafted by `headrace init` from a sample. Check it with `headrace preview`.")
    text = "\n".join([intro, "version: 1", line("name", name), *body]) + "\n"
    if not any(each.needs_variable for each in inputs):
        parse_spec(text, spec_path)
    return Draft(
        text, date, [*(warning for each in inputs for warning in each.warnings), *warnings]
    )


def draft(
    path: str,
    label: str | None,
    spec_path: str,
    name: str,
    query: str | None = None,
    encoding: str | None = None,
) -> Draft:
    """For a table of labelled rows, or a folder of images."""
    found, warnings = Input(path, os.path.dirname(spec_path), query, encoding), []
    if found.origin.format == "images":
        body = _image_folder(found.origin, found.held_out)
    elif label is None:
        raise SpecError(
            "Name the column to predict, as in --label price. For raw events, give --entity and "
            "--next."
        )
    else:
        table = Table(found.sample(label), found.origin, found.held_out)
        body, warnings = table.lines(), table.warnings
    body = ["source:", *found.source_lines(), *body]
    return _finished(name, spec_path, [found], body, max(found.origin.days, default=None), warnings)


def of_events(
    paths: Sequence[str],
    asked: Asked,
    spec_path: str,
    name: str,
    query: str | None,
    encoding: str | None,
) -> Draft:
    keys = [asked.entity, *filter(None, [asked.recommend])]
    tables = read_tables(paths, keys, os.path.dirname(spec_path), query, encoding)
    events = Events(tables, asked)
    body, date = events.lines(), max(events.main.input.origin.days, default=None)
    warnings = [*events.main.columns.warnings, *events.warnings]
    return _finished(name, spec_path, [each.input for each in tables], body, date, warnings)


def of_series(
    path: str,
    label: str,
    keys: Sequence[str],
    horizon: dt.timedelta,
    time: str | None,
    spec_path: str,
    name: str,
    query: str | None,
    encoding: str | None,
) -> Draft:
    found = Input(path, os.path.dirname(spec_path), query, encoding)
    series = Series(found, label, keys, horizon, time)
    body, date = series.lines(), max(found.origin.days, default=None)
    return _finished(name, spec_path, [found], body, date, series.warnings)


def _image_folder(found: origin.Origin, held_out: dict[str, str]) -> list[str]:
    classes = {os.path.dirname(file.path) for file in found.files}
    if len(classes) < 2:
        raise DataError(
            "The images are all in one folder. Put each class in a folder of its own, or give a "
            "table that has their paths and labels."
        )
    return [
        "columns:",
        line("image", "image", depth=1),
        line("label", "string", f"the name of the file's folder: {len(classes)} classes", 1),
        *holdouts(held_out, {"fraction": 0.15}, {"fraction": 0.15}),
        *([line("key", ["image"], FIXED_KEY, 1)] if len(held_out) < 2 else []),
        "features:",
        line("image", {"op": "image", "size": [96, 96]}, "height and width, after resizing", 1),
        line("label", {"column": "label", "task": "multiclass"}),
        line("model", {"kind": "cnn"}),
    ]

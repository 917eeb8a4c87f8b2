"""Puts a draft together: the source, the columns, the split, the features and the label."""

import datetime as dt
import os
import re
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow.compute as pc

from pipeline_runtime.drafting import choices, databases, history, leaks, origin, sampling
from pipeline_runtime.drafting.column_types import Chooser, Typed
from pipeline_runtime.drafting.writing import comment, flow, line
from pipeline_runtime.errors import DataError, HeadraceError, SpecError
from pipeline_runtime.sources import formats
from pipeline_runtime.spec.loader import parse_spec
from pipeline_runtime.spec.pipeline import LABEL, MISSING_SUFFIX, WEIGHT
from pipeline_runtime.spec.source import Source
from pipeline_runtime.store import files

_SETTINGS = {
    "header": "so `columns` lists every column, in order",
    "encoding": "a guess: check the accents in `headrace preview`",
    "escape": "some cells hold a delimiter or a line break, after a backslash",
    "sheet": "the first that has the label",
    "null_values": "found among numbers",
}
_FIXED_KEY = "hashed to choose a row's split; a change here moves rows"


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


def _from(folder: str, path: str) -> str:
    """A path as the spec should hold it: relative, unless the two are far apart."""
    if not files.is_local(path):
        return path
    relative = os.path.relpath(path, folder)
    return (
        path
        if relative.startswith("../../../") or os.path.commonpath([folder, path]) == "/"
        else relative
    )


def draft(
    path: str, label: str | None, spec_path: str, name: str, query: str | None = None
) -> Draft:
    folder, result = os.path.dirname(spec_path), Draft()
    if database := databases.find(path, query):
        found, source = database.origin, database.source
        head = [line("url", database.written_url(lambda each: _from(folder, each)), depth=1)]
        head.append(line("query", source.query, "use :start and :end to read a day at a time", 1))
    else:
        found = origin.find(path)
        source = Source.model_validate({"path": found.path, "format": found.format})
        head = [line("path", _from(folder, found.path), depth=1)]
        if found.format == "images" or formats.by_name(found.path) != found.format:
            head.append(line("format", found.format, depth=1))
    result.warnings += found.notes + (database.notes if database else [])
    held_out = {split: _from(folder, each) for split, each in found.held_out.items()}
    if found.format == "images":
        body = _image_folder(found, held_out)
    elif label is None:
        raise SpecError("Name the column to predict, as in --label price.")
    else:
        sample = sampling.take(source, folder, found.files, found.format, label)
        body = _Table(sample, found, held_out, result).lines()
    intro = comment("Drafted by `headrace init` from a sample. Check it with `headrace preview`.")
    lines = [intro, "version: 1", line("name", name), "source:", *head, *body]
    result.text = "\n".join(lines) + "\n"
    if not (database and database.notes):  # the variable that it names may not be set yet
        parse_spec(result.text, spec_path)
    return result


def _holdouts(held_out: dict[str, str], otherwise: dict[str, Any], why: str = "") -> list[str]:
    return ["split:"] + [
        line(split, {"path": held_out[split]} if split in held_out else otherwise, why, 1)
        for split in ("validation", "test")
    ]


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
        *_holdouts(held_out, {"fraction": 0.15}),
        *[line("key", ["image"], _FIXED_KEY, 1)] * (len(held_out) < 2),
        "features:",
        line("image", {"op": "image", "size": [96, 96]}, "height and width, after resizing", 1),
        line("label", {"column": "label", "task": "multiclass"}),
        line("model", {"kind": "cnn"}),
    ]


class _Table:
    def __init__(
        self, sample: sampling.Sample, found: origin.Origin, held_out: dict[str, str], result: Draft
    ) -> None:
        self._sample, self._found, self._held_out, self._result = sample, found, held_out, result
        chooser = Chooser(sample)
        self._left_out = dict(sample.left_out)
        self._columns: dict[str, Typed] = {}
        day_of = {file: day.toordinal() for day, own in found.days.items() for file in own}
        origins, counts = zip(*sample.origins, strict=True)
        days = self._days = np.repeat([day_of.get(file, 0) for file in origins], counts)
        for name in sample.columns:
            column = chooser.choose(name)
            if isinstance(column, str):
                self._left_out[name] = column
            elif name != sample.label and (why := choices.useless(name, column, len(set(origins)))):
                self._left_out[name] = why
            elif name != sample.label and day_of and choices.is_fleeting(name, column, days):
                self._left_out[name] = "its values don't come back on other days"
            else:
                self._columns[name] = column
        result.warnings += chooser.warnings
        if why := self._left_out.get(sample.label):
            raise DataError(f"{sample.label!r} can't be the label: {why}.")
        self._label = choices.label(sample.label, self._columns[sample.label])
        self._inputs = {name: each for name, each in self._columns.items() if name != sample.label}
        if not self._inputs:
            reasons = "; ".join(f"{name}: {why}" for name, why in list(self._left_out.items())[:5])
            raise DataError(
                f"No column is left to predict from ({reasons or 'there is no other'})."
            )
        self._window, self._held_days = choices.window(list(found.days)) if found.days else (0, 0)

    def lines(self) -> list[str]:
        return [*self._source(), *self._declared(), *self._split(), *self._model()]

    def _source(self) -> list[str]:
        settings = self._sample.settings
        lines = [line(key, value, _SETTINGS.get(key, ""), 1) for key, value in settings.items()]
        if days := list(self._found.days):
            self._result.date = days[-1]
            span = (days[-1] - days[0]).days + 1
            gaps = f"{span - len(days):,} of the {span:,} days from {days[0]} have no data"
            mode = ("skip", gaps) if span > len(days) else ("fail", "every day so far has data")
            lines.append(line("missing_days", *mode, 1))
        elif self._found.path and not self._held_out:
            times = [name for name, each in self._columns.items() if each.type == "timestamp"]
            for name in times[:1]:
                lines.append(
                    comment(f"To run it a day at a time, add date_column: {flow(name)}", 1)
                )
        return lines

    def _declared(self) -> list[str]:
        lines = ["columns:"]
        for name in dict.fromkeys([*self._sample.columns, *self._left_out]):
            if column := self._columns.get(name):
                value = {"type": column.type, **column.keys} if column.keys else column.type
                lines.append(line(name, value, column.note, 1))
            elif "header" in self._sample.settings:
                lines.append(line(name, "string", f"not a feature: {self._left_out[name]}", 1))
            else:
                lines.append(comment(f"{flow(name)} is left out: {self._left_out[name]}.", 1))
        return lines

    def _is_shared_with_test(self, name: str) -> bool:
        """Whether a given test file is about the same people. Validation should then be too."""
        if "test" not in self._held_out:
            return False
        try:
            test = origin.find(self._found.held_out["test"])
            source = Source.model_validate({"path": test.path, "format": test.format})
            theirs = sampling.take(source, "", test.files, test.format, name).columns[name]
        except (HeadraceError, KeyError):  # the run says what is wrong with it
            return False
        ours = self._sample.columns[name]
        return ours.type == theirs.type and pc.mean(pc.is_in(theirs, ours)).as_py() > 0.5

    def _split(self) -> list[str]:
        lines = [line("window", self._window, "days, ending with the run's date")] * bool(
            self._window
        )
        if self._held_days:
            return lines + _holdouts({}, {"days": self._held_days})
        rows = len(self._columns[self._sample.label].values)
        lines += _holdouts(self._held_out, {"fraction": 0.1 if rows >= 500 else 0.2})
        key = choices.split_key(self._inputs)
        if len(self._held_out) < 2 and key and not self._is_shared_with_test(key):
            lines.append(line("key", [key], "keeps each one's rows in one part", 1))
        elif len(self._held_out) < 2:
            lines.append(line("key", sorted(self._inputs), _FIXED_KEY, 1))
        for name, column in self._inputs.items():
            if column.type == "timestamp" and not self._window:
                times = column.values.drop_null().sort()
                rule = {"column": name, "from": str(times[len(times) * 9 // 10].as_py().date())}
                return [*lines, comment(f"To test on the latest rows, use test: {flow(rule)}", 1)]
        return lines

    def _model(self) -> list[str]:
        """The features, the label and the kind of model."""
        lines, taken, keys_of_rows = ["features:"], {LABEL, WEIGHT}, {}
        label = self._columns[self._sample.label].values
        is_amount, ops = self._label.value["task"] == "regression", set()
        for name, column in self._inputs.items():
            if (part := leaks.given_away(column.values, label, is_amount)) is not None:
                warning = (
                    f"{name!r} alone predicts {part}{self._sample.label!r} almost perfectly, "
                    "so it may give the label away (a leak). Remove it, unless it is known "
                    "beforehand."
                )
                self._result.warnings.append(warning)
                lines.append(comment(f"WARNING: {warning}", 1))
            ids = column.type == "int" and leaks.holds_ids(column.values, label, is_amount)
            for suffix, (keys, why) in choices.features(name, column, self._window, ids).items():
                ops.add(keys["op"])
                if keys["op"] in ("vocabulary", "hash") and column.type in ("int", "string"):
                    keys_of_rows[name] = column
                feature = name + suffix
                while (
                    feature in taken
                    or feature.endswith(MISSING_SUFFIX)
                    or (feature != name and feature in self._inputs)
                ):
                    feature += "_value"
                taken.add(feature)
                own = keys if feature == name else {"op": keys["op"], "column": name, **keys}
                lines.append(line(feature, own, why, 1))
        size = sum(file.size for file in self._found.files)
        size = size * self._window // len(self._found.days) if self._window else size
        target, task = self._columns[self._sample.label], self._label.value["task"]
        model = choices.model(self._inputs, ops, target, task, size)
        suggested = history.suggestions(keys_of_rows, self._days, task)
        return [*suggested, *lines, line("label", *self._label), line("model", *model)]

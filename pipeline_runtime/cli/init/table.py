"""The draft for a table: its source's settings, columns, split, features, label and model."""

import math
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline_runtime.cli.init import choices, history, labels, leaks, origin, sampling, splitting
from pipeline_runtime.cli.init.column_types import TypedColumn
from pipeline_runtime.cli.init.columns import Columns
from pipeline_runtime.cli.init.writing import comment, flow, line
from pipeline_runtime.errors import DataError, HeadraceError
from pipeline_runtime.features.splits.repeats import are_alike_by_nature
from pipeline_runtime.sources.parsing import strings
from pipeline_runtime.spec.pipeline import LABEL, MISSING_SUFFIX, WEIGHT
from pipeline_runtime.spec.source import Source

_FEW_ROWS = 500  # with fewer rows, a tenth of them is too small a test
_FEW_GROUPS = 100  # with fewer groups, a tenth of them is too small a test
FIXED_KEY = "hashed to choose a row's split; a change here moves rows"


def holdouts(paths: dict[str, str], validation: dict[str, Any], test: dict[str, Any]) -> list[str]:
    """A split that has files of its own gets those."""
    rules = {"validation": validation, "test": test} | {s: {"path": p} for s, p in paths.items()}
    return ["split:", *(line(split, rule, depth=1) for split, rule in rules.items())]


class Table:
    def __init__(
        self, sample: sampling.Sample, found: origin.Origin, held_out: dict[str, str]
    ) -> None:
        self._sample, self._found, self._held_out = sample, found, held_out
        day_of = {file: day.toordinal() for day, own in found.days.items() for file in own}
        origins, counts = zip(*sample.origins, strict=True)
        self._days = np.repeat([day_of.get(file, 0) for file in origins], counts)
        self._columns = columns = Columns(sample, self._days if day_of else None)
        self.warnings = columns.warnings
        self._label = self._choose_label()
        self._target = columns.typed[sample.label]
        self._is_amount = self._label.value["task"] == "regression"
        self._inputs = {name: each for name, each in columns.typed.items() if name != sample.label}
        self._window, self._validation_days, self._test_days = (
            splitting.window(list(found.days)) if found.days else (0, 0, 0)
        )
        # The reason for each column that is written as a comment.
        self._unused: dict[str, str] = {}
        self._key: str | None = None
        self._time: str | None = None
        self._groups = math.inf  # how many there are, where the split goes by them
        self._choose_split_and_inputs()
        if not self._inputs:
            why = list((self._unused | columns.left_out).items())[:5]
            reasons = "; ".join(f"{name}: {reason}" for name, reason in why)
            raise DataError(
                f"No column is left to predict from ({reasons or 'there is no other'})."
            )

    def _held_out_column(self, split: str, name: str) -> Any | None:
        try:
            own = origin.find(self._found.held_out[split])
            settings = {"encoding": self._sample.encoding}
            source = Source.model_validate({"path": own.path, "format": own.format, **settings})
            return sampling.take(source, "", own.files, own.format, name).columns[name]
        except (HeadraceError, KeyError):  # the run says what is wrong with it
            return None

    def _choose_label(self) -> choices.Choice:
        name, theirs = self._sample.label, list[str]()
        if self._columns.typed[name].type in ("string", "bool"):
            nulls = ["", *self._sample.settings.get("null_values", ["NULL", "\\N"])]
            for split in self._held_out:
                values = self._held_out_column(split, name)
                if values is not None and values.type in (pa.string(), pa.binary()):
                    text = strings.stripped(strings.decoded(values).values)
                    theirs += pc.unique(strings.without(text, nulls)).drop_null().to_pylist()
            if any(value.endswith(".") for value in theirs):
                self._columns.label_as_text()
        return labels.choose(name, self._columns.typed[name], list(dict.fromkeys(theirs)))

    def _is_shared_with_test(self, name: str) -> bool:
        """Whether a given test file is about the same people. Validation should then be too."""
        ours, theirs = self._sample.columns[name], self._held_out_column("test", name)
        if theirs is None or ours.type != theirs.type:
            return False
        return bool(pc.mean(pc.is_in(theirs, ours)).as_py() > 0.5)

    def _choose_split_and_inputs(self) -> None:
        candidates, group = self._inputs | self._columns.personal, None
        if not self._test_days and len(self._held_out) < 2:
            group = splitting.group(candidates, self._target.values, self._is_amount)
            group = None if group and self._is_shared_with_test(group.column) else group
            # Don't split by time if each group has one label: its earlier rows would give away the
            # label of its later ones.
            if not (self._window or "test" in self._held_out or (group and group.fixes_label)):
                self._time = splitting.time_column(self._inputs)
            if group and not self._time:
                self._key, self._groups = group.column, group.groups
                if self._inputs.pop(group.column, None):
                    self._unused[group.column] = "it names a group of rows that are nearly alike"
            elif not self._time and (person := splitting.person(candidates)):
                self._key = None if self._is_shared_with_test(person) else person
        self._leave_out_leaks()

    def _leave_out_leaks(self) -> None:
        for name, column in dict(self._inputs).items():
            if not (found := leaks.given_away(column.values, self._target.values, self._is_amount)):
                continue
            fact = f"alone predicts {found.part}{self._sample.label!r} almost perfectly"
            # Keep a column that is the only input. Keep the split's time too, since a test on later
            # rows shows whether its trend holds.
            if found.is_leak and len(self._columns.typed) > 2 and name != self._time:
                self._unused[name] = f"it {fact}, so it may give the label away (a leak)"
                del self._inputs[name]
                fix = "It is left out as a leak. If it is known beforehand, uncomment its lines."
            else:
                fix = "Remove it, unless it is known beforehand."
            self.warnings.append(f"{name!r} {fact}. {fix}")

    def lines(self) -> list[str]:
        return [*self._hint(), *self._declared(), *self._split(), *self._model()]

    def _hint(self) -> list[str]:
        if not (self._found.path and self._time) or self._found.days or self._held_out:
            return []
        hint = f"To run it a day at a time, add date_column: {flow(self._time)}"
        return [comment(f"{hint}, and test on {{days: 1}}.", 1)]

    def _declared(self) -> list[str]:
        lines, columns = ["columns:"], self._columns
        for name in dict.fromkeys([*self._sample.columns, *columns.left_out]):
            column = columns.typed.get(name) or columns.personal.get(name)
            why = self._unused.get(name) or columns.left_out.get(name)
            value = column.declared if column else "string"
            if column and not why:
                lines.append(line(name, value, column.note, 1))
            elif "header" in self._sample.settings or name == self._key:
                lines.append(line(name, value, f"not a feature: {why}", 1))
            elif name in self._unused:
                lines.append(comment(line(name, value, f"left out: {why}"), 1))
            else:
                lines.append(comment(f"{flow(name)} is left out: {why}.", 1))
        return lines

    def _split(self) -> list[str]:
        lines = []
        if self._window:
            lines.append(line("window", self._window, "days, ending with the run's date"))
        if self._validation_days:
            return lines + holdouts({}, {"days": self._validation_days}, {"days": self._test_days})
        is_small = len(self._target.values) < _FEW_ROWS or self._groups < _FEW_GROUPS
        share = 0.2 if is_small else 0.1
        test: dict[str, Any] = {"fraction": share}
        if self._test_days or self._time:
            test = {"column": self._time, "latest": share} if self._time else {"days": 1}
        lines += holdouts(self._held_out, {"fraction": share}, test)
        inputs = [column.values for column in self._inputs.values()]
        if self._key:
            lines.append(line("key", [self._key], "keeps each one's rows in one part", 1))
        # Without a key, rows that are alike by nature are split one by one.
        elif len(self._held_out) < 2 and not are_alike_by_nature(inputs, self._target.values):
            lines.append(line("key", sorted(self._inputs), FIXED_KEY, 1))
        return lines

    def _model(self) -> list[str]:
        """The features, the label and the kind of model."""
        lines, taken, keys_of_rows = ["features:"], {LABEL, WEIGHT}, dict[str, TypedColumn]()
        ops, typed = set(), self._columns.typed
        for name, column in typed.items():
            if name in (self._sample.label, self._key) and name not in self._inputs:
                continue
            ids = column.type == "int" and leaks.holds_ids(
                column.values, self._target.values, self._is_amount
            )
            for suffix, (keys, why) in choices.features(name, column, self._window, ids).items():
                feature = name + suffix
                while (
                    feature in taken
                    or feature.endswith(MISSING_SUFFIX)
                    or (feature != name and feature in typed)
                ):
                    feature += "_value"
                taken.add(feature)
                own = keys if feature == name else {"op": keys["op"], "column": name, **keys}
                if name in self._unused:
                    lines.append(comment(line(feature, own, f"left out: {self._unused[name]}"), 1))
                    continue
                lines.append(line(feature, own, why, 1))
                ops.add(keys["op"])
                if keys["op"] in ("vocabulary", "hash") and column.type in ("int", "string"):
                    keys_of_rows[name] = column
        size = sum(file.size for file in self._found.files)
        size = size * self._window // len(self._found.days) if self._window else size
        task = self._label.value["task"]
        model = choices.model(self._inputs, ops, self._target, task, size, self._window)
        lines += [line("label", *self._label), line("model", *model)]
        is_large = size > choices.LARGE_BYTES
        if is_large:
            lines.append(line("records", {"layout": "blocks"}, "read many times faster than rows"))
        if is_large and self._validation_days:
            lines.append(line("refit_every", 7, "days; in between, a night transforms one day"))
            lines.append(line("training", {"incremental": True}, "a night learns its new rows"))
        elif self._time or (self._test_days and not self._validation_days):
            why = "once tested, the model learns from the latest rows too"
            lines.append(line("training", {"final_fit": True}, why))
        return [*history.suggestions(keys_of_rows, self._days, task), *lines]

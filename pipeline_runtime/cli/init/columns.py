"""Decides which of a sample's columns a draft declares, and why it leaves the others out."""

from collections.abc import Sequence
from typing import Any

from pipeline_runtime.cli.init import choices, personal, sentinels
from pipeline_runtime.cli.init.column_types import Chooser, TypedColumn
from pipeline_runtime.cli.init.sampling import Sample
from pipeline_runtime.errors import DataError
from pipeline_runtime.sources.parsing.names import candidates


class Columns:
    """`days` has each sampled row's day, for dated files. `keys` name things, as ids do."""

    def __init__(self, sample: Sample, days: Any | None, keys: Sequence[str] = ()) -> None:
        self._label, self._chooser = sample.label, Chooser(sample)
        self.typed: dict[str, TypedColumn] = {}
        self.left_out = dict(sample.left_out)  # the reason, by column
        self.personal: dict[str, TypedColumn] = {}  # left out, but they may key the split
        self.warnings = self._chooser.warnings
        own = list(sample.columns)
        keys = [own[at[0]] for at in candidates(keys, own).values()]
        for name in own:
            column = self._chooser.as_key(name) if name in keys else self._chooser.choose(name)
            if isinstance(column, str):
                self.left_out[name] = column
            else:
                self.typed[name] = column
        self.names = list(dict.fromkeys([*sample.columns, *self.left_out]))
        self.every = dict(self.typed)  # with those that are no features, such as ids
        files = len({file for file, _ in sample.origins})
        for name in [each for each in self.typed if each != self._label]:
            if why := self._unfit(name, files, days):
                self.left_out[name] = why
                del self.typed[name]
        self._settle_sentinels()
        if why := self.left_out.get(self._label):
            raise DataError(f"{self._label!r} can't be the label: {why}.")

    def _unfit(self, name: str, files: int, days: Any | None) -> str | None:
        column = self.typed[name]
        if why := choices.useless(name, column, files):
            return why
        if days is not None and choices.is_fleeting(name, column, days):
            return "its values don't come back on other days"
        if days is not None and choices.repeats_the_date(column, days):
            return "it repeats the file's date, so a model would learn single days by heart"
        is_prose = column.type == "string" and choices.is_text(column.values)
        if column.type != "image" and (kind := personal.kind_of(name, column.values, is_prose)):
            self.personal[name] = column
            return f"it holds {kind}, which a feature would copy into reports and exports"
        return None

    def _settle_sentinels(self) -> None:
        numbers = {n: c.values for n, c in self.typed.items() if c.type in ("int", "float")}
        for marker, names in sentinels.find(numbers).items():
            others = {name: values for name, values in numbers.items() if name not in names}
            written = (n for n in self._chooser.is_written_in(marker) if n not in numbers)
            rival = sentinels.real_in(marker, others) or next(
                (name for name in written if name in self.typed), None
            )
            if rival:  # `null_values` holds for every column
                why = f"its {marker} seems to mean missing, but is a real value of {rival!r}"
                why += f". Blank it at the source, or with NULLIF(..., {marker}) in `derive`"
                for name in filter(self.typed.__contains__, names):
                    self.warnings.append(f"Column {name!r} is left out: {why}.")
                    self.left_out[name] = why
                    del self.typed[name]
                continue
            self._chooser.add_null_values([marker])
            self.warnings.append(
                f"{marker} lies far from the other values of {', '.join(map(repr, names))}, so the "
                "draft takes it as missing. If it is real, remove it from `source.null_values`."
            )
            for name in numbers.keys() & self.typed.keys():
                self.typed[name].values = sentinels.without(self.typed[name].values, marker)

    def label_as_text(self) -> None:
        """For a label of yes and no that other files spell in ways that are no `bool`."""
        self.typed[self._label] = self._chooser.as_string(self._label) or self.typed[self._label]

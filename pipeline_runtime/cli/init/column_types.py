"""Chooses each column's type, by asking the real parser which types its values can take."""

import re
from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline_runtime.cli.init import marks, personal
from pipeline_runtime.cli.init.naming import ID_WORDS, is_code, is_id, words
from pipeline_runtime.cli.init.sampling import Sample
from pipeline_runtime.sources.parsing import conventions, durations, lists, numbers, strings, times
from pipeline_runtime.sources.parsing.columns import Converter
from pipeline_runtime.sources.parsing.outcome import (
    Ambiguous,
    Converted,
    Unsupported,
    mask,
    matches,
    whole,
)
from pipeline_runtime.sources.parsing.printed_lists import PRINTED
from pipeline_runtime.sources.pieces import RawBatch, numbered
from pipeline_runtime.spec.columns import Column
from pipeline_runtime.spec.date_formats import ANY_EPOCH, NUMBERED, PER_SECOND
from pipeline_runtime.spec.read_options import ReadOptions
from pipeline_runtime.spec.source import Source

_GLANCE = 2000
_STRAYS = 0.0005  # half of what `max_rejected` allows by default
_PLACEHOLDERS = (
    "?",
    "-",
    "--",
    ".",
    "n.a.",
    "N.A.",
    "na",
    "missing",
    "unknown",
    "Unknown",
    "#NULL!",
    "#DIV/0!",
    "#VALUE!",
    "#REF!",
    "#NUM!",
)
_TIME = {"ts", "time", "timestamp", "date", "datetime", "at", "epoch", "created", "updated"}
_IMAGE = r"(?i).*\.(jpe?g|png|gif|bmp|webp)"
_IMAGE_BYTES = r"(?s)(\xff\xd8\xff|\x89PNG|GIF8).*"


@dataclass
class TypedColumn:
    type: str
    values: Any
    note: str = ""
    keys: dict[str, Any] = field(default_factory=dict)  # beside `type`

    @property
    def declared(self) -> Any:
        return {"type": self.type, **self.keys} if self.keys else self.type


def _as_text(values: Any) -> Any:
    """None for a column that is not text."""
    if values.type not in (pa.string(), pa.binary()):
        return None
    return whole(strings.without(strings.decoded(values).values, ["", "NULL", "\\N"]))


class Chooser:
    """Types a sample's columns, and notes in its settings how the source writes its values."""

    def __init__(self, sample: Sample) -> None:
        self._sample, self._settings = sample, sample.settings
        self.warnings: list[str] = []
        self._texts = {name: _as_text(values) for name, values in sample.columns.items()}
        self._settle_numbers()
        self._settle_dates()

    def _distinct_texts(self) -> dict[str, Any]:
        texts = {name: text for name, text in self._texts.items() if text is not None}
        return {name: pc.unique(text).drop_null()[: 20 * _GLANCE] for name, text in texts.items()}

    def _settle_numbers(self) -> None:
        points: set[str | None] = set()
        is_needed = False
        placeholders: set[str] = set()
        for text in self._distinct_texts().values():
            if not matches(text[:_GLANCE], r"\W{0,3}\d[^a-zA-Z]*").any():
                continue
            bare = numbers.undressed(text).drop_null()
            is_number = numbers.written_with(bare, ".") | numbers.written_with(bare, ",")
            others = bare.filter(~is_number)[:10].to_pylist()
            if len(others) < 10 and is_number.sum() > max(2, len(others)):
                votes = conventions.mark_votes(bare[:_GLANCE], False, self._sample.dots)
                points.add(conventions.winner(votes))
                if set(others) <= set(_PLACEHOLDERS):
                    placeholders.update(others)
                if matches(bare, ".*,.*").any() or self._sample.dots == "unsure":
                    is_needed |= bool(matches(bare, ".*[.,].*").any())
        if is_needed and len(points := points - {None}) == 1:
            self._settings["decimal"] = points.pop()
        if placeholders:
            self.add_null_values(sorted(placeholders))

    def add_null_values(self, markers: list[str]) -> None:
        self._settings.setdefault("null_values", ["NULL", "\\N"]).extend(markers)

    def is_written_in(self, value: str) -> list[str]:
        """The columns that hold this text."""
        texts = {name: text for name, text in self._texts.items() if text is not None}
        return [name for name, text in texts.items() if pc.index(text, value).as_py() >= 0]

    def as_string(self, name: str) -> TypedColumn | None:
        text = self._texts[name]
        return None if text is None else self._tried(name, text, "string", 1)

    def as_key(self, name: str) -> TypedColumn | str:
        """A stray letter in a key is part of it."""
        text = self._texts[name]
        if text is None or is_code(name):
            return self.choose(name)
        is_padded = matches(text, r"0\d+").any()
        ints = None if is_padded else self._tried(name, text, "int")
        return ints or self.as_string(name) or "it is empty in the sample"

    def _settle_dates(self) -> None:
        votes: Counter[bool] = Counter()
        example = None
        for text in self._distinct_texts().values():
            dates = text.filter(matches(text, times.UNORDERED + r"(\D.*)?"))
            if len(dates) > len(text) / 2:
                votes.update(conventions.order_votes(dates))
                example = example or dates[0].as_py()
        if example and (day_first := conventions.winner(dict(votes), 9)) is not None:
            mark, year = re.findall(r"(\D) ?(\d+)", example)[1]
            order = ["%d", "%m"] if day_first else ["%m", "%d"]
            self._settings["date_format"] = mark.join([*order, "%Y" if len(year) == 4 else "%y"])

    def _convert(self, name: str, values: Any, kind: str, **keys: Any) -> Converted:
        column = Column(type=kind, **keys)
        read_options = ReadOptions(
            source=Source(path="-", **self._settings), columns={name: column}
        )
        raw = RawBatch({name: values}, numbered(1, len(values)))
        known = conventions.Conventions(read_options, lambda _: iter([raw]))
        return Converter(read_options, known, name, self._sample.dots).convert(values)

    def _tried(
        self, name: str, values: Any, kind: str, strays: float = 0, **keys: Any
    ) -> TypedColumn | None:
        """The column in this type, unless over a share of `strays` can't take it."""
        allowed = strays and max(strays * len(values), min(3, len(values) // 6))
        for part in (values.drop_null()[:_GLANCE], values):
            result = self._convert(name, part, kind, **keys)
            bad = np.any([rows for rows, _ in result.faults], axis=0).sum()
            if bad > allowed or result.values.null_count == len(part):
                return None
        note = f"{bad:,} of {len(values):,} sampled rows will be rejected" if bad else ""
        if result.warnings:
            self.warnings += [f"Column {name!r} {warning}" for warning in result.warnings]
        return TypedColumn(kind, whole(result.values), note, keys)

    def choose(self, name: str) -> TypedColumn | str:
        """The column's type, or why it can't be used."""
        values, text = self._sample.columns[name], self._texts[name]
        if (values if text is None else text).null_count == len(values):
            is_binary = text is not None and values.null_count < len(values)
            if not (is_binary and "binary" in str(values.type)):
                return "it is empty in the sample"
        found: TypedColumn | str | None
        try:
            if text is None:
                found = self._native(name, values)
            elif (
                "binary" in str(values.type)
                and matches(values.drop_null()[:20], _IMAGE_BYTES).all()
            ):
                found = TypedColumn("image", values)
            else:
                found = self._written(name, text)
        except Ambiguous as error:
            self.warnings.append(f"Column {name!r} is left out: {error.value!r} {error}")
            return f"{error.value!r} {error}".rstrip(".")
        except Unsupported:
            found = None
        return found or f"Headrace has no type for {values.type}"

    def _native(self, name: str, values: Any) -> TypedColumn | None:
        kind = values.type
        if lists.is_list(kind):
            return self._list(name, values)
        if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
            return self._tried(name, values, "timestamp", _STRAYS)
        if pa.types.is_duration(kind) or pa.types.is_time(kind):
            return self._duration(name, values)
        if kind == pa.uint64() and pc.max(values).as_py() >= 2**63:
            return self._code(name, values)
        if kind == pa.bool_():
            return self._tried(name, values, "bool")
        if pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind):
            if pa.types.is_integer(kind) and is_code(name):
                return self._code(name, values)
            return self._number(name, values) or self._tried(name, values, "string")
        return self._tried(name, values, "string")

    def _code(self, name: str, values: Any) -> TypedColumn | None:
        text = self._texts[name]
        is_respelled = text is not None and matches(text, r"\d+\.0+").any()
        if (
            is_respelled
            and not matches(text, r"0\d.*").any()
            and (ints := self._tried(name, text, "int"))
        ):
            return replace(ints, note="a code that is at times written as a float: 12.0 is 12")
        found = self._tried(name, values, "string", _STRAYS)
        return found and TypedColumn(
            "string", found.values, "a code, not a quantity: 01234 is not 1234"
        )

    def _duration(self, name: str, values: Any) -> TypedColumn | None:
        found = self._tried(name, values, "float", _STRAYS)
        return found and replace(found, note=found.note or "in seconds")

    def _number(self, name: str, values: Any) -> TypedColumn | None:
        ints = self._tried(name, values, "int")
        if ints and _TIME.intersection(words(name)) and (epoch := self._epoch(name, ints.values)):
            return epoch
        if ints:
            return ints
        floats = self._tried(name, values, "float", _STRAYS)
        if floats and floats.note and (ints := self._tried(name, values, "int", 1)):
            return ints if ints.note == floats.note else floats
        return floats

    def _epoch(self, name: str, ints: Any) -> TypedColumn | None:
        low, high = pc.min_max(ints).as_py().values()
        if low >= 19000101 and high <= 21001231:
            return self._tried(name, ints, "timestamp")
        sizes = ints.drop_null().to_numpy()
        fits = {u: (sizes >= 5e8 * n) & (sizes <= 4e9 * n) for u, n in PER_SECOND.items()}
        if not np.any(list(fits.values()), axis=0).all():
            return None
        units = {f"epoch_{unit}" for unit, rows in fits.items() if rows.any()}
        known = self._settings.get("date_format", min(units))
        if known not in NUMBERED:
            return None
        self._settings["date_format"] = known if units == {known} else ANY_EPOCH
        return self._tried(name, ints, "timestamp")

    def _written(self, name: str, text: Any) -> TypedColumn | str | None:
        given = text.drop_null()
        glance = given[:_GLANCE]
        if not len(given):
            return None
        if matches(glance, _IMAGE).all() and not matches(glance, "https?://.*").any():
            return TypedColumn("image", text)
        if matches(glance, PRINTED).mean() > 0.9 and (found := self._list(name, text)):
            return found
        if matches(glance, durations.LIKELY).mean() > 0.9 and (found := self._duration(name, text)):
            return found
        if matches(glance, r"\W{0,3}\d.*").any():
            is_digits = matches(given, r"\d+")
            is_padded = is_digits.mean() > 0.5 and matches(given, r"0\d+").any()
            if is_padded or is_code(name) or matches(given, r"\d{20,}|9[3-9]\d{17}").any():
                return self._code(name, text)
            # A stray letter in an id is part of the id. In a quantity it is a mistake.
            is_whole = not matches(given, r".*\d[.,]\d.*").any()
            is_key = is_id(name) and (is_whole or bool(ID_WORDS.intersection(words(name))))
            found = self._tried(name, text, "int") if is_key else self._number(name, text)
            if found:
                return found
        if not matches(glance, r"-?\d+").all() and (
            found := self._tried(name, text, "timestamp", _STRAYS)
        ):
            zeros = "zero dates are missing" if matches(given, times.ZERO_DATE).any() else ""
            return replace(found, note=found.note or zeros)
        truth = self._tried(name, text, "bool")
        if truth and len(pc.unique(truth.values.drop_null())) == 2:
            return truth
        if listed := self._delimited(name, text):
            return listed
        found = self.as_string(name)
        if not found or is_id(name) or personal.kind_of(name, found.values, is_prose=False):
            return found
        marked = marks.marked_values(found.values)
        return self._marked(name, text, marked) if marked else found

    def _marked(self, name: str, text: Any, marked: list[str]) -> TypedColumn | str:
        """One phrase in place of a number, such as `on request`, says that there is none."""
        is_phrase = len(marked) == 1 and not any(map(str.isdigit, marked[0]))
        # `null_values` holds for every column, and would take a label's rows out of training.
        is_own = name != self._sample.label and self.is_written_in(marked[0]) == [name]
        if is_phrase and is_own and (found := self._number(name, strings.without(text, marked))):
            self.add_null_values(marked)
            return replace(found, note=found.note or f"missing where it is {marked[0]!r}")
        self.warnings.append(f"Column {name!r} is left out: {marks.in_the_way(marked)}.")
        return marks.in_the_way(marked)

    def _list(self, name: str, values: Any, **keys: Any) -> TypedColumn | None:
        for element in ("int", "float", "string"):
            if not (found := self._tried(name, values, f"list<{element}>", **keys)):
                continue
            sizes = set(lists.lengths_of(found.values).tolist()) - {0}
            if element == "float" and len(sizes) == 1 and min(sizes) > 1:
                return self._tried(name, values, f"vector<{min(sizes)}>", **keys) or found
            return found
        return None

    def _delimited(self, name: str, text: Any) -> TypedColumn | None:
        glance = text.drop_null()[:_GLANCE]
        number = r"-?\d+(\.\d+)?([eE][-+]?\d+)?"
        for separator in ("|", ";", ",", " "):
            if mask(pc.match_substring(glance, separator)).mean() < 0.3:
                continue
            are_numbers = matches(glance, rf"{number}( ?[{separator}] ?{number})*").all()
            items = pc.split_pattern(glance, separator).flatten()
            # Tags come back in new combinations. The words of a sentence or an address don't.
            are_tags = separator in "|;" and len(pc.unique(items)) < len(items) / 3
            if are_numbers or are_tags:
                return self._list(name, text, separator=separator)
        return None

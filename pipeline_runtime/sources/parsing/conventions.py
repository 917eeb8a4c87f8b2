"""What a file's own values say of its decimal mark, date order and list separator.

Each is settled by the first chunk, counting from the file's start, that has anything to say. So
every piece of a file comes to the same answer, and a file that needs none is never asked.
The answers are kept in `guesses`, which are stored with the rows.
"""

from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline_runtime.artifacts.rows import Guess
from pipeline_runtime.sources.parsing import numbers, spellings, strings, times
from pipeline_runtime.sources.parsing.outcome import Ambiguous, Mask, first, mask, matches, whole
from pipeline_runtime.sources.parsing.printed_lists import PRINTED
from pipeline_runtime.sources.pieces import Dots, RawBatch
from pipeline_runtime.spec.read_options import ReadOptions

T = TypeVar("T")
Votes = dict[T, int]

SEPARATORS = ("|", ";", ",", "\t", "\x02")
_DATE_AND_REST = times.UNORDERED + r"(?:\D.*)?"


def _marks(text: Any) -> tuple[Mask, Mask, Mask]:
    """The numbers that need a decimal point, those that need a comma, and those that take both."""
    point, comma = numbers.written_with(text, "."), numbers.written_with(text, ",")
    return point & ~comma, comma & ~point, point & comma & matches(text, ".*[.,].*")


def mark_votes(text: Any, is_int: bool, dots: Dots) -> Votes[str]:
    text = numbers.undressed(pc.replace_substring_regex(text, r"%\s*$", ""))
    point, comma, both = _marks(text)
    if is_int:  # 1,234 can only be a whole number if its comma groups thousands
        point |= both & matches(text, ".*,.*") & ~matches(text, ".*,000")
        if dots == "unsure":
            comma |= both & matches(text, r".*\..*") & ~matches(text, r".*\.000")
    return {".": int(point.sum()), ",": int(comma.sum())}


def _is_year_last(fields: times.Fields) -> bool:
    """Whether anything shows that dates such as 24/03/25 do not have their year first."""
    one, two, years = fields.number("one"), fields.number("two"), fields.number("y", -1)
    if ((years <= 0) | (years > 31) | (two > 12)).any():
        return True
    return len(np.unique(one)) > 2 * len(np.unique(years))  # the first field varies like a day


def year_votes(text: Any) -> Votes[bool]:
    return {True: _is_year_last(times.Fields(strings.stripped(text), _DATE_AND_REST))}


def order_votes(text: Any) -> Votes[bool]:
    """For day first, and against."""
    fields = times.Fields(strings.stripped(text), _DATE_AND_REST)
    one, two = fields.number("one"), fields.number("two")
    if not _is_year_last(fields):
        return {}
    return {
        True: int(((one > 12) & (one <= 31) & (two <= 12)).sum()),
        False: int(((two > 12) & (two <= 31) & (one <= 12)).sum()),
    }


def separator_votes(text: Any) -> Votes[str]:
    bare = text.filter(~matches(text, PRINTED))
    found = (each for each in SEPARATORS if mask(pc.match_substring(bare, each)).any())
    return {each: 1 for each in [next(found, None)] if each}


def winner(votes: Votes[T], lead: int = 1) -> T | None:
    """The answer with over `lead` times the others' votes."""
    best = max(votes, key=votes.__getitem__, default=None)
    if best is None or votes[best] <= lead * (sum(votes.values()) - votes[best]):
        return None
    return best


class Conventions:
    def __init__(
        self, read_options: ReadOptions, scan: Callable[[ReadOptions], Iterator[RawBatch]]
    ) -> None:
        self._read_options, self._scan = read_options, scan
        self._votes: dict[str, dict[str, Votes[Any]]] = {}
        self.guesses: frozenset[Guess] = frozenset()

    def _first_votes(
        self, topic: str, columns: list[str], count: Callable[[str, Any], Votes[T]]
    ) -> dict[str, Votes[T]]:
        """Each column's votes in the first chunk where any of them has some."""
        if topic not in self._votes:
            found: dict[str, Votes[T]] = {}
            for raw in self._scan(self._read_options.as_text(columns)):
                texts = {name: _text(raw.columns.get(name)) for name in columns}
                votes = {name: count(name, text) for name, text in texts.items() if len(text)}
                if found := {name: each for name, each in votes.items() if any(each.values())}:
                    break
            self._votes[topic] = found
        return self._votes[topic]

    def _verdict(
        self, name: str, kinds: tuple[str, ...], count: Callable[[str, Any], Votes[T]], lead: int
    ) -> T | None:
        """The column's own verdict, or else the one that its like agree on."""
        alike = [
            c for c in self._read_options.wanted if self._read_options.columns[c].type in kinds
        ]
        votes = self._first_votes(kinds[0], alike, count)
        if name in votes:
            return winner(votes[name], lead)
        verdicts = {winner(each, lead) for each in votes.values()}
        if len(verdicts) == 1:
            return verdicts.pop()
        own = self._first_votes(f"{kinds[0]} {name}", [name], count) if verdicts else {}
        return winner(own.get(name, {}), lead)

    def decimal_mark(self, name: str, dots: Dots, text: Any) -> str:
        if declared := self._read_options.of_column(name).source.decimal:
            return declared
        _, comma, both = _marks(text)
        doubtful = both if dots == "unsure" else both & matches(text, ".*,.*")
        if dots == "decimal" and not doubtful.any():
            return "."

        def count(column: str, values: Any) -> Votes[str]:
            return mark_votes(values, self._read_options.columns[column].type == "int", dots)

        mark = self._verdict(name, ("float", "int"), count, 1)
        if mark == "." or (mark and dots != "decimal"):
            self.guesses |= {Guess(column=name, topic="decimal mark", value=mark)}
            return mark
        if dots != "decimal" and not doubtful.any():
            doubtful = comma
        if not doubtful.any():
            return "."
        raise Ambiguous(
            first(text, doubtful),
            "could have a decimal mark or a thousands separator, and the file's other numbers "
            'don\'t settle it. Set `source.decimal` to "." or ",".',
        )

    def day_first(self, name: str, text: Any) -> bool:
        order = times.declared_order(self._read_options.of_column(name).source.date_format)
        if order is not None:
            return order
        order = self._verdict(name, ("timestamp",), lambda _, values: order_votes(values), 9)
        if order is not None:
            value = "day first" if order else "month first"
            self.guesses |= {Guess(column=name, topic="date order", value=value)}
            return order
        fields = times.Fields(text, _DATE_AND_REST)
        one, two = fields.number("one"), fields.number("two")
        either_way = (fields.number("y", -1) >= 0) & (fields.number("y") != one) & (one * two > 0)
        if either_way.any() and not self._first_votes(
            f"year {name}", [name], lambda _, each: year_votes(each)
        ):
            raise Ambiguous(
                first(text.take(fields.rows), either_way),
                "could have its two-digit year first or last, and the file's other dates don't "
                'settle it. Set `source.date_format`, as in "%d/%m/%y" or "%y/%m/%d".',
            )
        is_dotted = matches(fields.text("mark"), r"\.")  # nobody writes month.day.year
        doubtful = (one != two) & ~is_dotted & (one * two > 0) & ((one <= 12) | (two <= 12))
        if not doubtful.any():
            return True
        raise Ambiguous(
            first(text.take(fields.rows), doubtful),
            "could have the day or the month first, and the file's other dates don't settle it. "
            'Set `source.date_format`, as in "%d/%m/%Y" or "%m/%d/%Y".',
        )

    def writes_ints_as_floats(self, name: str) -> bool:
        """Whether the column's only dots are those of whole numbers, as in 10115.0."""

        def count(_: str, text: Any) -> Votes[bool]:
            dotted = text.filter(mask(pc.match_substring(text, ".")))
            return {bool(matches(dotted, spellings.AS_FLOAT).all()): len(dotted)}

        return bool(winner(self._first_votes(f"code {name}", [name], count).get(name, {})))

    def separator(self, name: str, text: Any) -> str:
        column = self._read_options.columns[name]
        if column.separator:
            return column.separator
        if not matches(text, r"(?s).*[|;,\t\x02 ].*").any():
            return SEPARATORS[0]
        votes = self._first_votes(f"list {name}", [name], lambda _, each: separator_votes(each))
        if found := winner(votes.get(name, {})):
            self.guesses |= {Guess(column=name, topic="list separator", value=found)}
            return found
        spaced = matches(text, r"(?s).*\S +\S.*")
        if column.element == "string" and spaced.any():
            raise Ambiguous(
                first(text, spaced),
                'could be one item or several. Give the column a `separator`, such as " " or "|".',
            )
        return " "


def _text(column: Any) -> Any:
    if column is None or column.type not in (pa.string(), pa.binary()):
        return pa.array([], "string")
    return whole(strings.decoded(column).values).drop_null()

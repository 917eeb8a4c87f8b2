"""When a row that is sent as a dict may leave a column out."""

from collections.abc import Iterable, Mapping
from typing import Any

from training.export.card import Card

Row = Mapping[str, Any]

_NAMED = 12  # columns or keys in one message


def _listed(names: Iterable[object]) -> str:
    shown = [repr(str(name)[:60]) for name in names]
    more = f" and {len(shown) - _NAMED} more" if len(shown) > _NAMED else ""
    return ", ".join(shown[:_NAMED]) + more


def _is_under_null(column: str, row: Row) -> bool:
    """`{"shop": null}` says that `shop.kind` is missing."""
    value: Any = row
    for key in column.split("."):
        if not isinstance(value, Mapping) or key not in value:
            break
        value = value[key]
    return value is None


class AbsentKeys:
    """An absent key is a missing value only where training saw missing values.

    Anywhere else it is far likelier that the caller forgot the column, or has another name for it.
    """

    def __init__(self, card: Card, keys: Iterable[str]) -> None:
        self._needed = [raw.column for raw in card.record_schema.needed_columns]
        self._is_recorded = card.sometimes_missing is not None
        self._required = card.never_missing if self._is_recorded else self._needed
        declared = {*card.parsing.columns, *self._needed, *keys}
        self._known = declared | {name.partition(".")[0] for name in declared}

    def fault(self, sent: Row, by_column: Row, number: int) -> str | None:
        """Why the row is refused. `by_column` holds the columns that were found in `sent`."""
        absent = [c for c in self._required if c not in by_column and not _is_under_null(c, sent)]
        if not absent:
            return None
        unknown = [key for key in sent if key not in self._known and key not in by_column]
        # An older card does not say what was missing, so only a plain mistake is refused.
        if not (self._is_recorded or unknown or len(absent) == len(self._needed)):
            return None
        but = f", but has {_listed(unknown)}" if unknown else ""
        return (
            f"Row {number} has no {_listed(absent)}{but}. Send each under the spec's column name. "
            "To say that a value is missing, give it as null."
        )

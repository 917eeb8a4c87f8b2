"""Which inputs had shifted on each day, kept for good: STORE/NAME/monitoring/inputs/DATE.json."""

import datetime as dt
from typing import Literal

from pipeline_runtime.frozen import Frozen
from pipeline_runtime.monitoring.checks.measures import percent
from pipeline_runtime.store import files
from pipeline_runtime.store.documents import encode_document, read_days
from pipeline_runtime.store.store import Store

Measure = Literal["distance", "value", "missing"]

_COLUMNS_NAMED = 3


class Shift(Frozen):
    column: str
    measure: Measure
    share: float  # of the day's rows: those that have moved, have the value, or are missing
    usual: float = 0.0  # the same share of the training rows
    value: str | None = None  # a raw value, so no notification holds it

    @property
    def change(self) -> float:
        return self.share - self.usual

    def words(self, *, with_value: bool) -> str:
        if self.measure == "distance":
            return f"{self.column} has shifted by {percent(self.share)} of the rows"
        what = "is missing"
        if self.measure == "value":
            what = f"is {self.value}" if with_value else "has one and the same value"
        shares = f"{percent(self.share)} of the rows (usually {percent(self.usual)})"
        return f"{self.column} {what} in {shares}"


class InputCheck(Frozen):
    date: dt.date
    model: str  # whose training rows the day was compared with
    inputs: str  # a digest of the day's data; when it changes, the day is compared again
    shifts: tuple[Shift, ...] = ()  # the most important column first
    since: dt.date | None = None  # the first day of this spell

    def words(self, *, with_values: bool = True) -> str:
        named = [each.words(with_value=with_values) for each in self.shifts[:_COLUMNS_NAMED]]
        if (more := len(self.shifts) - _COLUMNS_NAMED) > 0:
            named.append(f"and {more} more")
        return f"On {self.date}, {'; '.join(named)}."


def read(store: Store, last: int | None, up_to: dt.date = dt.date.max) -> list[InputCheck]:
    """Newest first."""
    return read_days(InputCheck, store.path("monitoring", "inputs"), last, up_to)


def write(store: Store, check: InputCheck, last: InputCheck | None) -> InputCheck:
    """A spell goes on while no new column joins it."""
    if check.shifts:
        goes_on = last and {e.column for e in check.shifts} <= {e.column for e in last.shifts}
        check = check.model_copy(update={"since": last.since if last and goes_on else check.date})
    path = store.path("monitoring", "inputs", f"{check.date}.json")
    files.write_bytes(path, encode_document(check, indent=None))
    return check

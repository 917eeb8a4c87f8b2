"""`table_profile`: the few figures of a table's partition that its checks compare."""

import datetime as dt
from collections.abc import Iterable

from pydantic import Field

from pipeline_runtime.frozen import Frozen
from pipeline_runtime.spec.tables import Join
from pipeline_runtime.store.fingerprint import Kind, Recipe


class ProfileRecipe(Recipe):
    rows: str = Field(title="its typed rows")
    join: Join = Field(title="`{}`")
    timezone: str
    source_rows: str | None = Field(title="the source's rows")  # whose keys are looked for in it

    def made_from(self) -> Iterable[str]:
        return filter(None, [self.rows, self.source_rows])


class ColumnProfile(Frozen):
    missing: int
    commonest: int  # the rows that have its commonest value
    nonzero: int = 0
    size: float | None = None  # the median of the numbers' absolute values, without zeros
    common: dict[str, int] = {}  # noqa: RUF012  # the rows of each common text, by its hash


class TableProfile(Frozen):
    rows: int
    columns: dict[str, ColumnProfile]
    contents: int = 0  # a hash of its rows, whatever their order
    source_rows: int = 0
    matched: int | None = None  # of those; None where the source does not hold the key
    rows_by_day: dict[dt.date, int] = {}  # noqa: RUF012  # by the `time` of a table that has one


TABLE_PROFILE = Kind("table_profile", ProfileRecipe, TableProfile, algorithm=2)

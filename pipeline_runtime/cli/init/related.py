"""The tables that `init` is given for `entities`: which holds the events, and how others join."""

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import pyarrow.compute as pc

from pipeline_runtime.cli.init import naming, origin, splitting
from pipeline_runtime.cli.init.column_types import TypedColumn
from pipeline_runtime.cli.init.columns import Columns
from pipeline_runtime.cli.init.inputs import Input
from pipeline_runtime.cli.init.writing import line
from pipeline_runtime.errors import SpecError
from pipeline_runtime.sources.discovery import not_data
from pipeline_runtime.sources.parsing import names
from pipeline_runtime.store import files

PLAIN_TYPES = ("int", "float", "bool", "string")
_MATCHED = 0.5  # of a column's values that a key must hold. A sample misses some of a large table


@dataclass(eq=False)
class Related:
    name: str
    input: Input
    columns: Columns
    has_header: bool

    @property
    def size(self) -> int:
        return sum(file.size for file in self.input.origin.files)

    def find(self, name: str) -> str | None:
        """The column of that name, however it is spelt."""
        own = list(self.columns.every)
        return next((own[at[0]] for at in names.candidates([name], own).values()), None)

    def is_key(self, name: str) -> bool:
        values = self.columns.every[name].values
        return not self.input.origin.days and pc.count_distinct(values).as_py() == len(values)

    @property
    def times(self) -> list[str]:
        return splitting.time_columns(self.columns.every)

    def declared(self, wanted: Iterable[str], depth: int) -> list[str]:
        """A file without a header needs all its columns."""
        every, wanted = self.columns.every, set(wanted)
        return [
            line(name, every[name].declared if name in every else "string", depth=depth)
            for name in self.columns.names
            if name in wanted or not self.has_header
        ]


def stem_of(text: str) -> str:
    return re.sub(r"\W+", "_", text).strip("_") or "table"


def _paths(path: str) -> list[str]:
    """A folder's entries, unless they are the days or the parts of one table."""
    whole = files.resolve(path, os.getcwd())
    if "://" in path and not files.is_local(path) and not files.names(whole):
        return [path]
    is_folder = not files.is_local(whole) or os.path.isdir(whole)
    entries = [each for each in files.names(whole) if origin.is_data(each)] if is_folder else []
    if len(entries) < 2 or not_data.table_kind(whole) or any(map(origin.is_part, entries)):
        return [path]
    return [files.join(whole, each) for each in sorted(entries)]


def read_tables(
    paths: Sequence[str], keys: Sequence[str], folder: str, query: str | None, encoding: str | None
) -> list[Related]:
    """`keys` has the entity's column, and then any item's."""

    def read(path: str) -> Related:
        found = Input(path, folder, query, encoding)
        sample = found.sample(keys[0], is_label=False)
        name = stem_of(os.path.basename(path.partition("{")[0].rstrip("/")).partition(".")[0])
        return Related(name, found, Columns(sample, None, keys), "header" not in sample.settings)

    tables = []
    for path in paths:
        own = [read(each) for each in ([path] if query else _paths(path))]
        is_one_table = len(own) > 1 and len({frozenset(each.columns.names) for each in own}) == 1
        tables += [read(path)] if is_one_table else own
    return tables


def _holds(key: TypedColumn, column: TypedColumn) -> bool:
    if key.type != column.type or key.type not in ("int", "string"):
        return False
    return (pc.mean(pc.is_in(column.values.drop_null(), key.values)).as_py() or 0) >= _MATCHED


def join_of(main: Related, table: Related, given: dict[str, str]) -> tuple[str, str] | None:
    """The table's key and the events' column, by their names and values. `given` has --join."""
    subject = {word.removesuffix("s") for word in naming.words(table.name)}
    found = []
    for key in filter(table.is_key, table.columns.every):
        for ours, column in main.columns.every.items():
            is_named = table.find(ours) == key and ours.lower() != "id" and naming.is_category(ours)
            is_named |= naming.is_id(key) and subject <= set(naming.words(ours))
            is_asked = given.get(table.name) == ours
            if (is_asked or (is_named and table.name not in given)) and _holds(
                table.columns.every[key], column
            ):
                found.append((key, ours))
    if len(columns := list(dict.fromkeys(ours for _, ours in found))) > 1:
        raise SpecError(
            f"The table {table.name} could be joined by {' or '.join(columns)}. Say which, as in "
            f"--join {table.name}={columns[0]}."
        )
    if table.name in given and not found:
        raise SpecError(
            f"--join: no key of {table.name} holds the values of {given[table.name]!r}."
        )
    return next(iter(found), None)

"""Makes rows' columns straight from raw data, in this process, for `headrace preview`.

Nothing is stored or checked, so a day that a run would leave out of history still counts here.
"""

import datetime as dt
import functools
from collections.abc import Iterator

import pyarrow as pa

from pipeline_runtime.artifacts.partitions import Partition
from pipeline_runtime.dates import days_between
from pipeline_runtime.enrichment.enrich import Rows, enrich
from pipeline_runtime.enrichment.joins import Joiner
from pipeline_runtime.enrichment.states import events, state_of
from pipeline_runtime.expressions.evaluate import evaluate
from pipeline_runtime.planning.days import first_row_day, history_days
from pipeline_runtime.planning.reach import ONE_DAY, Day, labels_known_on
from pipeline_runtime.rows.tables import FILE, LINE
from pipeline_runtime.sources.connectors import connect
from pipeline_runtime.sources.memo import Memo
from pipeline_runtime.sources.reading import cut, read
from pipeline_runtime.sources.table_discovery import TableFinder
from pipeline_runtime.spec import Spec
from pipeline_runtime.spec.reading import Reading


def _typed(spec: Spec, partition: Partition) -> Iterator[pa.Table]:
    reading = Reading.of_partition(spec, partition.table)
    for batch in (each for piece in cut(reading, partition) for each in read(reading, piece)):
        file = pa.repeat(batch.file, len(batch.lines))
        yield batch.table.append_column(FILE, file).append_column(LINE, pa.array(batch.lines))


class Previewer:
    """For the rows of one day. Those of a file are scored on the day after the source's last."""

    def __init__(self, spec: Spec, day: Day, *, is_scored: bool) -> None:
        if is_scored and not day and spec.source.is_dated:
            day = (connect(Reading.of(spec)).peek(None).date or dt.date.today()) + ONE_DAY
        self._spec, self._is_scored = spec, is_scored
        self._day = day if spec.source.is_dated else None
        rules, last = spec.enrichment, day or dt.date.today()
        # A row that is being scored has no label, and `where` never drops it.
        wanted = [name for name in rules.made if not (is_scored and name == spec.label.column)]
        self._rules, self._wanted = rules.only(wanted), wanted
        row_days = days_between(first_row_day(spec, last), last)
        own = sorted(history_days(spec, row_days) - set(spec.source.exclude))
        self._own = {each.date: each for each in connect(Reading.of(spec)).partitions(own).values()}
        span = min([last, *own]), labels_known_on(rules, last)
        self._tables = {
            name: {each.date: each for each in TableFinder(spec, name, Memo()).for_rows(*span, [])}
            for name in rules.tables
        }
        self._loaders = {
            name: {day: functools.partial(_typed, spec, each) for day, each in found.items()}
            for name, found in self._tables.items()
        }
        self._joiner = Joiner(self._rules, self._loaders)

    @functools.cached_property
    def _states(self) -> dict[str, list[pa.Table]]:
        states: dict[str, list[pa.Table]] = {}
        for name, history in self._rules.history.items():
            joiner = Joiner(self._rules.only(self._rules.feeds(history)), self._loaders)
            joiner = self._joiner if history.table else joiner
            partitions = self._tables[history.table] if history.table else self._own
            states[name] = [
                state_of(history, events(joiner, history, rows, day))
                for day, partition in partitions.items()
                for rows in _typed(self._spec, partition)
            ]
        return states

    def __call__(self, rows: pa.Table) -> pa.Table:
        if self._rules.filter and not self._is_scored:
            rows = rows.filter(evaluate(self._rules.filter, rows))
        ((found, _),) = enrich(self._joiner, self._states, [Rows(rows, self._day)])
        return found.select([*rows.column_names, *self._wanted])

"""Makes rows' columns in this process, for `headrace preview`, as a run would make them."""

import datetime as dt
import functools
from collections.abc import Callable, Iterable, Iterator, Sequence

import pyarrow as pa

from pipeline_runtime.artifacts.partitions import Partition
from pipeline_runtime.artifacts.row_files import FILE, LINE
from pipeline_runtime.artifacts.rows import plan_rows
from pipeline_runtime.features.enrich import Rows, enrich
from pipeline_runtime.features.history.states import events, state_of
from pipeline_runtime.features.joins.joiner import Joiner
from pipeline_runtime.features.stored import typed_rows
from pipeline_runtime.planning.days import baseline_days, first_row_day, history_days
from pipeline_runtime.planning.point_in_time import ONE_DAY, Day, labels_known_on
from pipeline_runtime.sources.connectors import connect
from pipeline_runtime.sources.discovery.expired import ExpiredDays
from pipeline_runtime.sources.discovery.source_cache import SourceCache
from pipeline_runtime.sources.discovery.tables import TableFinder
from pipeline_runtime.sources.reader import cut, read
from pipeline_runtime.spec import Spec
from pipeline_runtime.spec.dates import days_between
from pipeline_runtime.spec.expressions.evaluate import evaluate
from pipeline_runtime.spec.read_options import ReadOptions
from pipeline_runtime.store.store import Store


def _typed(spec: Spec, store: Store, partition: Partition) -> Iterator[pa.Table]:
    """From the store if they are there, since the files may have expired or been replaced."""
    read_options = ReadOptions.of_partition(spec, partition.table)
    if store.has(rows := plan_rows(read_options, partition)):
        yield from typed_rows(store, rows.fingerprint)
        return
    for batch in (
        each for piece in cut(read_options, partition) for each in read(read_options, piece)
    ):
        file = pa.repeat(batch.file, len(batch.lines))
        yield batch.table.append_column(FILE, file).append_column(LINE, pa.array(batch.lines))


# Takes a date and the partitions up to it, and returns the keys of those that fail their checks.
LeftOut = Callable[[dt.date, Sequence[Partition]], set[str]]


class Previewer:
    """For the rows of one day. Those of a file are scored on the day after the source's last."""

    def __init__(
        self, spec: Spec, day: Day, *, is_scored: bool, store: Store, left_out: LeftOut
    ) -> None:
        if is_scored and not day and spec.source.is_dated:
            day = (connect(ReadOptions.of(spec)).peek(None).date or dt.date.today()) + ONE_DAY
        self._spec, self._is_scored, self._source_cache = (
            spec,
            is_scored,
            SourceCache(store, remember=False),
        )
        self._store = store
        self._day = day if spec.source.is_dated else None
        rules, last = spec.enrichment, day or dt.date.today()
        # A row that is being scored has no label, and `where` never drops it.
        wanted = [name for name in rules.made if not (is_scored and name == spec.label.column)]
        self._rules, self._wanted = rules.only(wanted), wanted

        history = history_days(spec, days_between(first_row_day(spec, last), last))
        own, tables = self._source_days(history), self._tables_for(min([last, *history]), last)
        unused = self._failing(last, history, tables, left_out)
        self._own = {each.date: each for each in own if each.key not in unused}
        self._tables: dict[str, dict[Day, Partition]] = {name: {} for name in rules.tables}
        for each in (each for each in tables if each.key not in unused):
            days = (each.date, *(each.version.seen_after if each.version else ()))
            self._tables[str(each.table)] |= dict.fromkeys(days, each)
        self._loaders = {
            name: {day: functools.partial(_typed, spec, store, each) for day, each in found.items()}
            for name, found in self._tables.items()
        }
        self._joiner = Joiner(self._rules, self._loaders)

    def _source_days(self, days: Iterable[dt.date]) -> list[Partition]:
        """With those whose raw data has expired. An undated source is one partition."""
        spec = self._spec
        wanted = sorted(set(days) - set(spec.source.exclude))
        found = connect(ReadOptions.of(spec), self._source_cache).partitions(wanted)
        if not spec.source.is_dated:
            return list(found.values())[:1]
        found |= ExpiredDays(spec, None, self._source_cache).among(
            d for d in wanted if d not in found
        )
        return [found[day] for day in sorted(found)]

    def _tables_for(self, first: dt.date, last: dt.date) -> list[Partition]:
        spec, found = self._spec, []
        for name in spec.tables:
            finder = TableFinder(spec, name, self._source_cache)
            partitions = finder.for_rows(first, labels_known_on(spec.enrichment, last), [])
            found += finder.with_versions(partitions, first, last, is_backfill=False)
        return found

    def _failing(
        self, last: dt.date, history: set[dt.date], tables: Sequence[Partition], left_out: LeftOut
    ) -> set[str]:
        spec, rules = self._spec, self._spec.enrichment
        has_checked_table = any(
            join.is_dated and rules.reaches_lookups_or_labels(n) and spec.table_checks(n).enabled
            for n, join in rules.tables.items()
        )
        if not (spec.source.is_dated and ((history and spec.checks.enabled) or has_checked_table)):
            return set()
        date = last - ONE_DAY if self._is_scored else last
        judged = {*history, date - ONE_DAY, date}
        days = judged.union(*(baseline_days(spec, day) for day in judged))
        known = [each for each in tables if not each.date or each.date <= date]
        return left_out(date, [*self._source_days(days), *known])

    @functools.cached_property
    def _states(self) -> dict[str, list[pa.Table]]:
        states: dict[str, list[pa.Table]] = {}
        for name, history in self._rules.history.items():
            joiner = Joiner(self._rules.only(self._rules.feeds(history)), self._loaders)
            joiner = self._joiner if history.table else joiner
            partitions = self._tables[history.table] if history.table else self._own
            # History reads only the current version of an undated table.
            if None in partitions:
                partitions = {None: partitions[None]}
            states[name] = [
                state_of(history, events(joiner, history, rows, day))
                for day, partition in partitions.items()
                for rows in _typed(self._spec, self._store, partition)
            ]
        return states

    def __call__(self, rows: pa.Table) -> pa.Table:
        if self._rules.filter and not self._is_scored:
            rows = rows.filter(evaluate(self._rules.filter, rows))
        ((found, _),) = enrich(self._joiner, self._states, [Rows(rows, self._day)])
        return found.select([*rows.column_names, *self._wanted])

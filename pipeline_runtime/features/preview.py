"""Makes rows' columns in this process, for `headrace preview`, as a run would make them."""

import datetime as dt
import functools
from collections.abc import Callable, Iterable, Iterator, Sequence

import pyarrow as pa

from pipeline_runtime.artifacts.hash_files import HashRange
from pipeline_runtime.artifacts.history_state import state_rules
from pipeline_runtime.artifacts.partitions import Partition
from pipeline_runtime.artifacts.row_files import FILE, LINE, plain_table
from pipeline_runtime.artifacts.rows import Cutoff, plan_rows
from pipeline_runtime.features.enrich import with_history
from pipeline_runtime.features.entities import cutoff_rows
from pipeline_runtime.features.history.events import events
from pipeline_runtime.features.history.states import state_of, totals_of
from pipeline_runtime.features.history.windows import States, Windows
from pipeline_runtime.features.joins.joiner import Joiner
from pipeline_runtime.features.keys import day_number, lookup_days
from pipeline_runtime.features.stored import typed_rows
from pipeline_runtime.planning.cutoffs import lost_events
from pipeline_runtime.planning.days import baseline_days, first_row_day, history_days
from pipeline_runtime.planning.point_in_time import MOST_DAYS_LATE, ONE_DAY, Day, labels_known_on
from pipeline_runtime.sources.connectors import connect
from pipeline_runtime.sources.discovery.expired import ExpiredDays
from pipeline_runtime.sources.discovery.source_cache import SourceCache
from pipeline_runtime.sources.discovery.tables import TableFinder
from pipeline_runtime.sources.reader import cut, read
from pipeline_runtime.spec import Spec
from pipeline_runtime.spec.dates import days_between
from pipeline_runtime.spec.enrichment import ACTIVE, DAYS_AHEAD, NEXT
from pipeline_runtime.spec.expressions.evaluate import evaluate
from pipeline_runtime.spec.read_options import ReadOptions
from pipeline_runtime.spec.recommend import ENTITY_ITEMS, ITEM_EVENTS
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
        self,
        spec: Spec,
        day: Day,
        *,
        is_scored: bool,
        store: Store,
        left_out: LeftOut,
        newest: Day = None,
    ) -> None:
        """With `entities`, the day is a cut-off's, and `newest` is that of the newest event."""
        if is_scored and not day and spec.source.is_dated:
            day = (connect(ReadOptions.of(spec)).peek(None).date or dt.date.today()) + ONE_DAY
        self._spec, self._is_scored, self._store = spec, is_scored, store
        self._source_cache = SourceCache(store, remember=False)
        self._day = day if spec.source.is_dated or spec.entities else None
        rules, last = spec.enrichment, day or dt.date.today()
        # A row that is being scored has no label, and `where` never drops it.
        self._wanted = [n for n in rules.row_made if not (is_scored and n == spec.label.column)]
        self._rules = rules.only(self._wanted)

        history, until = history_days(spec, first_row_day(spec, last), last), last
        if newest:
            until = max(last, min(newest, labels_known_on(rules, last) + MOST_DAYS_LATE * ONE_DAY))
            history.update(days_between(last, until))
        own = self._source_days(history)
        tables = self._tables_for(min([last, *history]), last, newest)
        unused = self._failing(until, history, tables, left_out)
        self._own = {each.date: each for each in own if each.key not in unused}
        self._is_mature = not newest or labels_known_on(rules, last) <= newest
        if newest and lost_events(
            spec, lambda d: str(d) in unused or d in spec.source.exclude, last
        ):
            self._is_mature = False
        self._tables: dict[str, dict[Day, Partition]] = {name: {} for name in rules.tables}
        for each in (each for each in tables if each.key not in unused):
            days = (each.date, *(each.version.seen_after if each.version else ()))
            self._tables[str(each.table)] |= dict.fromkeys(days, each)
        self._loaders = {
            name: {day: functools.partial(_typed, spec, store, each) for day, each in found.items()}
            for name, found in self._tables.items()
        }
        self._joiner, self._states = Joiner(self._rules, self._loaders), functools.cache(self._read)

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

    def _tables_for(self, first: dt.date, last: dt.date, newest: Day) -> list[Partition]:
        spec, found = self._spec, []
        for name in spec.tables:
            finder = TableFinder(spec, name, self._source_cache)
            until = labels_known_on(spec.enrichment, last)
            if newest and name == spec.label.table:  # its later days may hold late events
                until = max(until, newest)
            partitions = finder.for_rows(first, until, [])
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

    def _read(self, group: str) -> States:
        rules, histories = state_rules(self._spec.enrichment, group)
        table = next(iter(histories.values())).table
        partitions = self._tables[table] if table else self._own
        # History reads only the current version of an undated table.
        if None in partitions:
            partitions = {None: partitions[None]}
        joiner = Joiner(rules, self._loaders)
        states = [
            state_of(histories, events(joiner, histories, rows, day))
            for day, partition in partitions.items()
            for rows in _typed(self._spec, self._store, partition)
        ]
        return States(
            entries=sum(map(len, states)),
            read=lambda wanted: [found for each in states if len(found := wanted.rows(each))],
            totals=[totals_of(histories, each) for each in states],
        )

    def cutoff(self) -> pa.Table | None:
        """The rows of the entities that are active when the day begins, by key."""
        rules, entities = self._spec.enrichment, self._spec.entities
        assert entities and self._day
        cutoff = Cutoff(day=self._day, by=entities.by, active=entities.active, time=rules.time)
        states = self._states(rules.group_of(ACTIVE))
        if not (found := cutoff_rows(cutoff, rules.timezone, states, HashRange())):
            return None
        rows = plain_table(found.select(rules.entity_columns))
        rows = rows.sort_by([(name, "ascending") for name in entities.by])
        return self._with_wanted_items(rows) if rules.recommend else self(rows)

    def _with_wanted_items(self, rows: pa.Table) -> pa.Table:
        """A recommendation's label, as a list. Only its candidates have other columns."""
        from pipeline_runtime.features.recommend.rows import wanted_items  # it loads SciPy

        rules = self._spec.enrichment
        assert self._day and rules.label
        labels = pa.nulls(rows.num_rows)
        if self._is_mature:
            groups = rules.group_of(ENTITY_ITEMS), rules.group_of(ITEM_EVENTS), NEXT
            labels = wanted_items(rules, day_number(self._day), rows, *map(self._states, groups))
        return rows.append_column(rules.label.column, labels)

    def __call__(self, rows: pa.Table) -> pa.Table:
        rules, names = self._rules, rows.column_names
        if rules.filter and not (self._is_scored or rules.entities):
            rows = rows.filter(evaluate(rules.filter, rows))
        if self._is_scored and DAYS_AHEAD in rules.made:
            rows = rows.append_column(DAYS_AHEAD, pa.repeat(1, rows.num_rows))
        rows = self._joiner.join(rows, self._day)[0]
        groups = {rules.group_of(name) for name in rules.owners("history")}
        history = (
            Windows(rules, each, self._states(each)).of_rows(
                rows, lookup_days(rules, rows, self._day)
            )
            for each in groups
            if self._is_mature or each != NEXT
        )
        return with_history(rules, rows, history).select([*names, *self._wanted])

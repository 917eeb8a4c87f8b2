"""Names the artifacts behind made columns. Each recipe holds just the days that it can see."""

import bisect
import datetime as dt
import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence

from pipeline_runtime.artifacts.enriched import ENRICHED, EnrichedRecipe, TableRows
from pipeline_runtime.artifacts.history_state import HISTORY_STATE, StateRecipe, state_rules
from pipeline_runtime.artifacts.lookups import LOOKUPS, LookupsRecipe
from pipeline_runtime.artifacts.partitions import UNDATED
from pipeline_runtime.artifacts.summary import plan_summary
from pipeline_runtime.artifacts.timeline import TIMELINE, TimelineRecipe
from pipeline_runtime.errors import SpecError
from pipeline_runtime.planning import point_in_time
from pipeline_runtime.planning.ingests import Ingest, PlannedRows, labelled_until
from pipeline_runtime.planning.point_in_time import ONE_DAY, Day
from pipeline_runtime.spec import Spec
from pipeline_runtime.spec.dates import days_between
from pipeline_runtime.spec.enrichment import NEXT, Enrichment
from pipeline_runtime.spec.history import MOST_DAYS
from pipeline_runtime.store.fingerprint import ArtifactRef


def _by_day(partitions: Sequence[PlannedRows]) -> dict[Day, PlannedRows]:
    """An undated table stands under None as it is now, and under the days of its versions."""
    # Of an undated table's versions, the current file comes last, and so wins.
    found = {each.partition.date: each for each in partitions}
    for each in partitions:
        if version := each.partition.version:
            found |= dict.fromkeys(version.seen_after, each)
    return found


class _Group:
    """Histories that share their states, and the partitions that those are made of."""

    def __init__(self, rules: Enrichment, name: str, partitions: Mapping[Day, PlannedRows]) -> None:
        self.partitions, self._days = partitions, sorted(day for day in partitions if day)
        self.rules, self.histories = state_rules(rules, name)
        self.table = next(iter(self.histories.values())).table
        self.states: dict[Day, str | None] = {}  # None for a day that does not count

    def within(self, span: point_in_time.Span) -> list[dt.date]:
        return self._days[
            bisect.bisect_left(self._days, span[0]) : bisect.bisect(self._days, span[1])
        ]


class Enriching:
    """As artifacts are named, `states`, `tables` and `feeding` gather what those need."""

    def __init__(
        self,
        spec: Spec,
        date: dt.date,
        own: Mapping[Day, Ingest],
        tables: Mapping[str, Sequence[PlannedRows]],
        passes: Callable[[dt.date], bool],
        has_labels: Callable[[dt.date], bool],
        late_days: Callable[[PlannedRows], Iterable[dt.date]],
    ) -> None:
        """`tables` has the partitions that passed their checks."""
        self._spec, self._date, self._rules = spec, date, spec.enrichment
        self._own, self._passes, self._has_labels = own, passes, has_labels
        self._late_days = late_days
        self._tables = {name: _by_day(partitions) for name, partitions in tables.items()}
        self._groups: dict[str, _Group] = {}
        self._row_rules = self._rules.only(self._rules.row_made)
        self.states: list[ArtifactRef] = []
        self.tables: dict[str, PlannedRows] = {}
        self.feeding: dict[str, Ingest] = {}

    def require_few_states(self, days: int) -> None:
        """Each of the window's `days` names every day of its history, so the plan grows as both."""
        most = max([len(self._own), *map(len, self._tables.values())])
        span = min(most, max((each.days for each in self._rules.history.values()), default=0))
        if days * span > MOST_DAYS**2:
            raise SpecError(
                f"The window has {days:,} days of data, each with {span:,} days of history. Their "
                f"product may be at most {MOST_DAYS**2:,}. Shorten `window`, or the longest `over`."
            )

    def _row_days(self, ingest: Ingest) -> list[Day]:
        return [*self._late_days(ingest), ingest.partition.date]

    def _table_rows(
        self, rules: Enrichment, row_days: Sequence[Day], partition: Day, *, is_mature: bool = True
    ) -> TableRows:
        seen: dict[str, set[Day]] = {}
        for day in row_days:
            asked = point_in_time.lookup_days(rules, day) if day else [day]
            for name, each in itertools.product(rules.owners("tables"), asked):
                found = point_in_time.table_days(rules, name, each, partition, self._tables[name])
                seen.setdefault(name, set()).update(found)
            if rules.label and (name := rules.label.table or "") and is_mature:
                found = point_in_time.label_days(rules, day, partition, self._tables[name])
                seen.setdefault(name, set()).update(found)
        return {
            name: {
                str(day or UNDATED): self._used(self._tables[name][day]).fingerprint
                for day in sorted(days & self._tables[name].keys(), key=str)
            }
            for name, days in seen.items()
        }

    def _used(self, table: PlannedRows) -> ArtifactRef:
        return self.tables.setdefault(table.key, table).rows

    def _group(self, name: str) -> _Group:
        if name not in self._groups:
            table = self._rules.history[self._rules.groups[name][0]].table
            self._groups[name] = _Group(
                self._rules, name, self._tables[table] if table else self._own
            )
        return self._groups[name]

    def states_of(self, group: str, row_days: Sequence[Day]) -> tuple[str, ...]:
        """Those that a group's histories take in on these days."""
        days = [day for day in row_days if day] or [self._date]
        span = point_in_time.group_span(self._rules, group, min(days), max(days))
        return self.states_within(group, span)

    def states_within(self, group: str, span: point_in_time.Span) -> tuple[str, ...]:
        """Oldest first."""
        own = self._group(group)
        days: Sequence[Day] = [*own.within(span)]
        if None in own.partitions:
            days = [None]
        elif group == NEXT:
            days = [*days, *self._with_late_rows(own, span)]
        for day in (day for day in days if day not in own.states):
            own.states[day] = self._state(own, day) if self._counts_in(own, day) else None
        return tuple(filter(None, map(own.states.get, days)))

    def _with_late_rows(self, group: _Group, span: point_in_time.Span) -> list[dt.date]:
        """The partitions after a label's span that hold some of its events."""
        later = group.within((span[1] + ONE_DAY, dt.date.max))
        days_of = {day: self._late_days(group.partitions[day]) for day in later}
        return [day for day in later if any(span[0] <= each <= span[1] for each in days_of[day])]

    def _counts_in(self, group: _Group, day: Day) -> bool:
        if group.table or day is None:
            return True
        return self._passes(day) and (not group.rules.label or self._has_labels(day))

    def _state(self, group: _Group, day: Day) -> str:
        source, tables = group.partitions[day], {}
        if isinstance(source, Ingest):
            self.feeding[source.key] = source
            tables = self._table_rows(group.rules, self._row_days(source), day)
        else:
            self._used(source)
        recipe = StateRecipe(
            rules=group.rules,
            day=day,
            tables=tables,
            rows=source.rows.fingerprint,
            histories=group.histories,
        )
        self.states.append(HISTORY_STATE.ref(recipe, source.key))
        return self.states[-1].fingerprint

    def enrich(self, ingest: Ingest) -> Ingest:
        """The partition with its made columns, and with the summary that training goes by."""
        if not self._rules.made:
            return ingest
        return self._enriched(ingest, self._row_days(ingest))

    def enrich_cutoff(self, rows: PlannedRows) -> Ingest:
        return self._enriched(rows, [rows.partition.date])

    def _enriched(self, ingest: PlannedRows, row_days: Sequence[Day]) -> Ingest:
        rules, day, is_young = self._row_rules, ingest.partition.date, self.is_young(ingest)
        has_late_labels = self._spec.label.table or self._spec.label.next
        is_mature = not (has_late_labels and day and (is_young or not self._has_labels(day)))
        asked = [each for d in row_days if d for each in point_in_time.lookup_days(rules, d)]
        groups = {rules.group_of(name) for name in rules.owners("history")}
        recipe = EnrichedRecipe(
            rules=rules,
            day=day,
            tables=self._table_rows(rules, row_days, day, is_mature=is_mature),
            rows=ingest.rows.fingerprint,
            states={g: self.states_of(g, asked) for g in sorted(groups) if is_mature or g != NEXT},
            is_mature=is_mature,
        )
        enriched = ENRICHED.ref(recipe, ingest.key)
        until = labelled_until(self._spec, ingest.partition, self._date)
        summary = plan_summary(self._spec, ingest.partition, ingest.rows, enriched, until)
        return Ingest(ingest.partition, ingest.rows, summary, enriched)

    def is_young(self, ingest: PlannedRows) -> bool:
        """Whether its labels are not known yet."""
        day = ingest.partition.date
        return day is not None and day > point_in_time.last_labelled_day(
            self._rules, self.known_until
        )

    @property
    def known_until(self) -> dt.date:
        """An undated export can't say that nothing happened after its newest event."""
        newest = self._own[None].partition.newest_day if None in self._own else None
        is_of_events = self._spec.entities and not self._spec.label.table
        return min(self._date, newest) if newest and is_of_events else self._date

    def lookups(self, inputs: Iterable[str]) -> ArtifactRef | None:
        """For the export of a model with these inputs: what tomorrow's rows will be given."""
        wanted = [column for each in self._rules.lookups(inputs) for column in each.columns]
        if not wanted:
            return None
        rules = self._rules.only(wanted)
        tables, states = self._looked_up(rules, wanted, [self._date + ONE_DAY])
        day = self._date if rules.looks_back else None
        return LOOKUPS.ref(
            LookupsRecipe(rules=rules, day=day, tables=tables, inputs=tuple(wanted), states=states)
        )

    def timeline(self, lookups: ArtifactRef | None, first_day: dt.date) -> ArtifactRef | None:
        """What the same lookups held for the rows of each day from `first_day` on."""
        if lookups is None:
            return None
        of, is_dated = LOOKUPS.recipe_of(lookups), self._spec.source.is_dated
        row_days: list[Day] = [*days_between(first_day, self._date)] if is_dated else [None]
        tables, states = self._looked_up(of.rules, of.inputs, row_days)
        if of.day is None and tables == of.tables:  # undated tables that have not changed
            return None
        recipe = TimelineRecipe(
            rules=of.rules,
            first_day=first_day if is_dated else dt.date.min,
            day=self._date,
            tables=tables,
            inputs=of.inputs,
            states=states,
            lookups=lookups.fingerprint,
        )
        return TIMELINE.ref(recipe)

    def _looked_up(
        self, rules: Enrichment, columns: Sequence[str], row_days: Sequence[Day]
    ) -> tuple[TableRows, dict[str, tuple[str, ...]]]:
        names = [each.name for each in rules.lookups(columns)]
        states = {name: self.states_of(name, row_days) for name in names if name in rules.groups}
        seen = self._table_rows(rules.changed(horizon=ONE_DAY), row_days, None, is_mature=False)
        return {name: rows for name, rows in seen.items() if name in names}, states

"""Names the artifacts behind made columns. Each recipe holds just the days that it can see."""

import dataclasses
import datetime as dt
from collections.abc import Callable, Iterable, Mapping, Sequence

from pipeline_runtime.artifacts.enriched import ENRICHED, EnrichedRecipe, TableRows
from pipeline_runtime.artifacts.history_state import HISTORY_STATE, StateRecipe
from pipeline_runtime.artifacts.lookups import LOOKUPS, LookupsRecipe
from pipeline_runtime.artifacts.partitions import UNDATED
from pipeline_runtime.artifacts.summary import plan_summary
from pipeline_runtime.artifacts.timeline import TIMELINE, TimelineRecipe
from pipeline_runtime.planning import point_in_time
from pipeline_runtime.planning.ingests import Ingest, PlannedRows, labelled_until
from pipeline_runtime.planning.point_in_time import ONE_DAY, Day
from pipeline_runtime.spec import Spec
from pipeline_runtime.spec.dates import days_between
from pipeline_runtime.spec.enrichment import Enrichment
from pipeline_runtime.spec.history import History
from pipeline_runtime.store.fingerprint import ArtifactRef


def _by_day(partitions: Sequence[PlannedRows]) -> dict[Day, PlannedRows]:
    """An undated table stands under None as it is now, and under the days of its versions."""
    # Of an undated table's versions, the current file comes last, and so wins.
    found = {each.partition.date: each for each in partitions}
    for each in partitions:
        if version := each.partition.version:
            found |= dict.fromkeys(version.seen_after, each)
    return found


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
        late_days: Callable[[Ingest], Iterable[dt.date]],
    ) -> None:
        """`tables` has the partitions that passed their checks."""
        self._spec, self._date, self._rules = spec, date, spec.enrichment
        self._own, self._passes, self._late_days = own, passes, late_days
        self._has_labels = has_labels
        self._tables = {name: _by_day(partitions) for name, partitions in tables.items()}
        self.states: dict[tuple[str, str], ArtifactRef] = {}
        self.tables: dict[str, PlannedRows] = {}
        self.feeding: dict[str, Ingest] = {}

    def _row_days(self, ingest: Ingest) -> list[Day]:
        return [*self._late_days(ingest), ingest.partition.date]

    def _table_rows(
        self, rules: Enrichment, row_days: Sequence[Day], partition: Day, *, is_mature: bool = True
    ) -> TableRows:
        seen: dict[str, set[Day]] = {}
        for day in row_days:
            for name in rules.joined:
                found = point_in_time.table_days(rules, name, day, partition, self._tables[name])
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

    def _states(self, name: str, row_days: Sequence[Day]) -> tuple[str, ...]:
        history = self._rules.history[name]
        present = self._tables[history.table] if history.table else self._own
        spans = [point_in_time.history_span(self._rules, history, day) for day in row_days if day]
        days = (
            [None]
            if None in present
            else {d for s in spans for d in point_in_time.within(s, present)}
        )
        usable = (day for day in sorted(days, key=str) if self._counts_in(history, day))
        return tuple(self._state(name, present[day]).fingerprint for day in usable)

    def _counts_in(self, history: History, day: Day) -> bool:
        if history.table or day is None:
            return True
        return self._passes(day) and (self._has_labels(day) or not self._rules.is_of_label(history))

    def _state(self, name: str, source: PlannedRows) -> ArtifactRef:
        if (name, source.key) not in self.states:
            history, day = self._rules.history[name], source.partition.date
            rules = self._rules.only(self._rules.feeds(history))
            if isinstance(source, Ingest):
                self.feeding[source.key] = source
                tables = self._table_rows(rules, self._row_days(source), day)
            else:
                assert history.table
                joins = {history.table: self._rules.tables[history.table]}
                rules, tables = Enrichment(types={}, timezone=rules.timezone, tables=joins), {}
                self._used(source)
            recipe = StateRecipe(
                rules=rules,
                day=day,
                tables=tables,
                rows=source.rows.fingerprint,
                history=history.model_copy(update={"over": (ONE_DAY,), "smoothing": 0}),
            )
            self.states[name, source.key] = HISTORY_STATE.ref(recipe, source.key)
        return self.states[name, source.key]

    def enrich(self, ingest: Ingest) -> Ingest:
        """The partition with its made columns, and with the summary that training goes by."""
        if not self._rules.made:
            return ingest
        rules, day = self._rules.only(self._rules.made), ingest.partition.date
        row_days, is_young = self._row_days(ingest), self.is_young(ingest)
        is_mature = not (self._spec.label.table and day and (is_young or not self._has_labels(day)))
        recipe = EnrichedRecipe(
            rules=rules,
            day=day,
            tables=self._table_rows(rules, row_days, day, is_mature=is_mature),
            rows=ingest.rows.fingerprint,
            states={name: self._states(name, row_days) for name in rules.history},
            is_mature=is_mature,
        )
        enriched = ENRICHED.ref(recipe, ingest.key)
        until = labelled_until(self._spec, ingest.partition, self._date)
        summary = plan_summary(self._spec, ingest.partition, ingest.rows, enriched, until)
        return dataclasses.replace(ingest, enriched=enriched, summary=summary)

    def is_young(self, ingest: Ingest) -> bool:
        """Whether its labels are not known yet."""
        day = ingest.partition.date
        return day is not None and day > point_in_time.last_labelled_day(self._rules, self._date)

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
        joined = tuple(name for name in names if name in rules.tables)
        looked_up = rules.model_copy(update={"joined": joined, "label": None})
        states = {name: self._states(name, row_days) for name in names if name in rules.history}
        return self._table_rows(looked_up, row_days, None), states

"""Gives rows of past days the looked-up values of their own time, from the store.

Tonight's lookups have seen those rows and their labels, and would flatter the model.
"""

import datetime as dt
import functools

import numpy as np
import pyarrow as pa

from pipeline_runtime.artifacts.history_state import HISTORY_STATE
from pipeline_runtime.artifacts.rows import ROWS
from pipeline_runtime.artifacts.tfrecords.schema import Schema
from pipeline_runtime.artifacts.timeline import TIMELINE, TimelineRecipe
from pipeline_runtime.features.enrich import with_columns, with_derived
from pipeline_runtime.features.history.windows import Windows
from pipeline_runtime.features.joins.joiner import Joiner
from pipeline_runtime.features.keys import Ints, day_number, day_of, midnights
from pipeline_runtime.features.stored import joiner_for, states_of
from pipeline_runtime.planning import point_in_time
from pipeline_runtime.spec.enrichment import DAYS_AHEAD
from pipeline_runtime.store.store import Store

_RANGES_KEPT = 4  # of a history's states, so that a small one is read once for all batches


class PastValues:
    """For one model. `lookups` is the artifact that its export was filled from."""

    def __init__(self, store: Store, schema: Schema, lookups: str | None) -> None:
        assert schema.enrichment
        self._store, self._schema, self._rules = store, schema, schema.enrichment
        self._lookups = lookups
        self._columns = [column for each in schema.lookups for column in each.columns]
        self._joiners: dict[int, Joiner] = {}
        self._windows = functools.lru_cache(len(schema.lookups))(self._open_history)

    @functools.cached_property
    def _timelines(self) -> list[TimelineRecipe]:
        """Those that make the model's columns as it was trained on them, newest first."""
        rules, found = self._rules.only(self._columns), []
        for each in self._store.artifacts(TIMELINE):
            is_alike = set(self._columns) <= set(each.recipe.inputs) and (
                each.recipe.rules.only(self._columns) == rules
            )
            if is_alike or each.recipe.lookups == self._lookups:
                found.append(each)
        found.sort(key=lambda each: (each.recipe.day, each.manifest.created), reverse=True)
        return [each.recipe for each in found]

    @functools.cache  # noqa: B019  # it lives as long as the model
    def _is_whole(self, number: int) -> bool:
        recipe, store = self._timelines[number], self._store
        states = (store.find(HISTORY_STATE, e) for each in recipe.states.values() for e in each)
        tables = (store.find(ROWS, e) for each in recipe.tables.values() for e in each.values())
        return all(states) and all(tables)

    def timelines_of(self, days: Ints) -> Ints:
        """For each row, the number of the timeline that covers its day, or -1."""
        found = np.full(len(days), -1)
        for number, recipe in enumerate(self._timelines):
            assert recipe.day
            is_covered = (days >= day_number(recipe.first_day)) & (days <= day_number(recipe.day))
            if (is_covered := is_covered & (found < 0)).any() and self._is_whole(number):
                found[is_covered] = number
        return found

    def _open_history(self, number: int, group: str, first: dt.date, last: dt.date) -> Windows:
        recipe = self._timelines[number]
        start = point_in_time.group_span(recipe.rules, group, first, last)[0]
        stored = (self._store.get(HISTORY_STATE, each) for each in recipe.states[group])
        states = states_of(each for each in stored if start <= (each.recipe.day or start) <= last)
        read = functools.lru_cache(_RANGES_KEPT)(states.read)
        return Windows(recipe.rules, group, states._replace(read=read))

    def add_to(self, rows: pa.Table, days: Ints, number: int) -> pa.Table:
        """Rows with the columns that callers send, of days that this timeline covers."""
        recipe, rules = self._timelines[number], self._rules
        if number not in self._joiners:
            self._joiners[number] = joiner_for(self._store, recipe)
        if rules.horizon.days > 1:
            rows = rows.append_column(DAYS_AHEAD, pa.repeat(1, rows.num_rows))
        if rules.entities and rules.time:
            cutoffs = pa.array(midnights(rules, days), pa.timestamp("us", "UTC"))
            rows = with_columns(rows, pa.table({rules.time: cutoffs}))
        for lookup in rules.lookups(self._columns):
            rows = with_derived(rules, rows)  # a key may be derived
            if lookup.name in recipe.rules.tables:
                found = self._joiners[number].matches(lookup.name, rows, days, None)
            else:
                span = day_of(days.min()), day_of(days.max())
                found = self._windows(number, lookup.name, *span).of_rows(rows, days)
            rows = with_columns(rows, found.select(lookup.columns))
        return with_derived(rules, rows)

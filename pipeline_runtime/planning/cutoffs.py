"""The rows of `entities`: one partition for each cut-off, made from history states."""

import datetime as dt
from collections.abc import Callable, Iterable

from pipeline_runtime.artifacts.partitions import Partition
from pipeline_runtime.artifacts.rows import ROWS, Cutoff, RowsRecipe
from pipeline_runtime.planning import point_in_time
from pipeline_runtime.planning.enriching import Enriching
from pipeline_runtime.planning.ingests import Ingest, PlannedRows
from pipeline_runtime.spec import Spec, dates
from pipeline_runtime.spec.enrichment import ACTIVE, NEXT


def cutoff_rows(spec: Spec, enriching: Enriching, day: dt.date) -> PlannedRows | None:
    """For the midnight that begins the day. None if no partition could make a key active."""
    rules, entities = spec.enrichment, spec.entities
    assert entities
    span = point_in_time.history_span(rules, ACTIVE, day)
    if not (states := enriching.states_within(rules.group_of(ACTIVE), span)):
        return None
    partition = Partition(key=f"cut-off/{day}", date=day, files=())
    recipe = RowsRecipe(
        partition=partition.key,
        files={},
        source={},
        columns={name: {"type": rules.all_types[name]} for name in rules.given},
        timezone=spec.timezone,
        cutoff=Cutoff(
            day=day, by=entities.by, active=entities.active, time=spec.time, states=states
        ),
    )
    return PlannedRows(partition, ROWS.ref(recipe, partition.key))


def plan_cutoffs(spec: Spec, enriching: Enriching, days: Iterable[dt.date]) -> list[Ingest]:
    """Those among these days, oldest first, with their made columns."""
    assert spec.entities
    every = spec.entities.every.days
    chosen = (day for day in sorted(days) if dates.refit_date(day, every) == day)
    found = filter(None, (cutoff_rows(spec, enriching, day) for day in chosen))
    return [enriching.enrich_cutoff(each) for each in found]


def lost_events(spec: Spec, is_left_out: Callable[[dt.date], bool], cutoff: dt.date) -> str | None:
    """Why the source can't give a cut-off's labels. None if it can.

    Without a day's events, the entities that had one on it would read as having had none.
    """
    span = point_in_time.history_span(spec.enrichment, NEXT, cutoff)
    for day in () if spec.label.table else filter(is_left_out, dates.days_between(*span)):
        return f"Its labels are not known, since the events of {day} are left out."
    return None

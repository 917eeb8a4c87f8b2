"""The rows of `entities`: one partition for each cut-off, made from history states."""

import datetime as dt
from collections.abc import Callable, Iterable

from pipeline_runtime.artifacts.partitions import Partition
from pipeline_runtime.artifacts.rows import ROWS, Candidates, Cutoff, RowsRecipe
from pipeline_runtime.planning import point_in_time
from pipeline_runtime.planning.enriching import Enriching
from pipeline_runtime.planning.ingests import Ingest, PlannedRows
from pipeline_runtime.spec import Spec, dates
from pipeline_runtime.spec.enrichment import ACTIVE, NEXT
from pipeline_runtime.spec.recommend import ITEM_EVENTS

# A ranker needs no more entities than this in all, and a cut-off no fewer to be measured on.
_RANKED_ENTITIES = 50_000
_RANKED_AT_CUTOFF = range(1000, 5000)


def _candidates(spec: Spec, enriching: Enriching, day: dt.date) -> Candidates:
    rules, label = spec.enrichment, spec.label
    assert rules.recommend and rules.entities and label.next
    share = _RANKED_ENTITIES * rules.entities.every.days // spec.window
    return Candidates(
        rules=rules.recommend,
        label=label.column,
        next=label.next,
        most_entities=min(max(share, _RANKED_AT_CUTOFF.start), _RANKED_AT_CUTOFF.stop),
        item_states=enriching.states_of(rules.group_of(ITEM_EVENTS), [day]),
        label_states=enriching.states_of(NEXT, [day]),
    )


def cutoff_rows(
    spec: Spec, enriching: Enriching, day: dt.date, *, with_candidates: bool = False
) -> PlannedRows | None:
    """For the midnight that begins the day. None if no partition could make a key active."""
    rules, entities = spec.enrichment, spec.entities
    assert entities
    group, span = rules.group_of(ACTIVE), point_in_time.history_span(rules, ACTIVE, day)
    if not (states := enriching.states_within(group, span)):
        return None
    cutoff = Cutoff(
        day=day,
        by=entities.by,
        active=entities.active,
        time=spec.time,
        states=enriching.states_of(group, [day]) if with_candidates else states,
        candidates=_candidates(spec, enriching, day) if with_candidates else None,
    )
    partition = Partition(key=f"cut-off/{day}", date=day, files=())
    columns = rules.given if with_candidates else rules.entity_columns
    recipe = RowsRecipe(
        partition=partition.key,
        files={},
        source={},
        columns={name: {"type": rules.all_types[name]} for name in columns},
        timezone=spec.timezone,
        cutoff=cutoff,
    )
    return PlannedRows(partition, ROWS.ref(recipe, partition.key))


def plan_cutoffs(spec: Spec, enriching: Enriching, days: Iterable[dt.date]) -> list[Ingest]:
    """Those among these days, oldest first, with their made columns."""
    assert spec.entities
    every, ranks = spec.entities.every.days, spec.enrichment.recommend is not None
    chosen = [day for day in sorted(days) if dates.refit_date(day, every) == day]
    if ranks:  # which entities have rows depends on the labels
        last = point_in_time.last_labelled_day(spec.enrichment, enriching.known_until)
        chosen = [day for day in chosen if day <= last]
    found = (cutoff_rows(spec, enriching, day, with_candidates=ranks) for day in chosen)
    return [enriching.enrich_cutoff(each) for each in found if each]


def lost_events(spec: Spec, is_left_out: Callable[[dt.date], bool], cutoff: dt.date) -> str | None:
    """Why the source can't give a cut-off's labels. None if it can.

    Without a day's events, the entities that had one on it would read as having had none.
    """
    span = point_in_time.history_span(spec.enrichment, NEXT, cutoff)
    for day in () if spec.label.table else filter(is_left_out, dates.days_between(*span)):
        return f"Its labels are not known, since the events of {day} are left out."
    return None

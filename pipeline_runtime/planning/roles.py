"""Which partitions are for training, for validation and for the test."""

import datetime as dt
from collections.abc import Callable, Collection, Iterable

from pipeline_runtime.planning.ingests import Ingest
from pipeline_runtime.planning.point_in_time import labels_known_on, last_labelled_day
from pipeline_runtime.spec import Spec
from pipeline_runtime.spec.split import Holdout, Role


def assign_roles(
    spec: Spec,
    date: dt.date,
    window: Collection[dt.date],
    usable: Iterable[Ingest],
    has_labels: Callable[[Ingest], bool],
) -> dict[str, Role]:
    """The role of each partition of the window whose labels are known on `date`.

    The test days are the last, and the validation days come just before them.
    """
    known = {day for day in window if day <= last_labelled_day(spec.enrichment, date)}
    chosen = [each for each in usable if each.partition.date in known or not each.partition.date]
    roles: dict[str, Role] = {each.key: each.partition.split or "train" for each in chosen}
    # A day without a label has nothing to test on.
    days = sorted((day, e.key) for e in chosen if (day := e.partition.date) and has_labels(e))
    if spec.entities:
        return roles | _of_cutoffs(spec, days)
    after_test = False
    for name, part in reversed(spec.split.holdouts.items()):
        if not (part.days and days):
            continue
        held = days[-part.days :]
        if after_test:
            # Count calendar days: a day with no data must not push a training day into validation.
            held = [each for each in held if (days[-1][0] - each[0]).days < part.days]
        roles |= {key: name for _, key in held}
        days, after_test = days[: -len(held)], True
    return roles


def _of_cutoffs(spec: Spec, days: list[tuple[dt.date, str]]) -> dict[str, Role]:
    """A cut-off whose label reaches into the span of a held-out one falls into the gap."""
    roles, count = dict[str, Role](), len(days)
    for name, part in reversed(spec.split.holdouts.items()):
        if not (first := _first_held(part, [day for day, _ in days], count)):
            continue
        for day, key in days:
            if day >= first:
                roles[key] = name
            elif labels_known_on(spec.enrichment, day) >= first:
                roles[key] = "gap"
        days = [each for each in days if each[1] not in roles]
    return roles


def _first_held(part: Holdout, days: list[dt.date], count: int) -> dt.date | None:
    if part.latest:
        return min(days[-max(1, int(part.latest * count)) :], default=None)
    if part.days:
        return min((day for day in days if (days[-1] - day).days < part.days), default=None)
    return min((day for day in days if part.start and day >= part.start.date()), default=None)

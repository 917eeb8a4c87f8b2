"""Which partitions are for training, for validation and for the test."""

import datetime as dt
from collections.abc import Callable, Collection, Iterable

from pipeline_runtime.planning.ingests import Ingest
from pipeline_runtime.planning.point_in_time import last_labelled_day
from pipeline_runtime.spec import Spec
from pipeline_runtime.spec.split import SplitName


def assign_roles(
    spec: Spec,
    date: dt.date,
    window: Collection[dt.date],
    usable: Iterable[Ingest],
    has_labels: Callable[[Ingest], bool],
) -> dict[str, SplitName]:
    """The role of each partition of the window whose labels are known on `date`.

    The test days are the last, and the validation days come just before them.
    """
    known = {day for day in window if day <= last_labelled_day(spec.enrichment, date)}
    chosen = [each for each in usable if each.partition.date in known or not each.partition.date]
    roles: dict[str, SplitName] = {each.key: each.partition.split or "train" for each in chosen}
    # A day without a label has nothing to test on.
    days = sorted((day, e.key) for e in chosen if (day := e.partition.date) and has_labels(e))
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

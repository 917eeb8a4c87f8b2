"""Finds rows that were delivered twice. They would count twice, and be tested on once learnt.

Rows may also recur by nature: where there are few kinds of them, or where each day describes the
same shops. So a day must share more with another than chance and the other days would explain.
"""

import math
import statistics
from collections.abc import Iterator, Sequence

import numpy as np

from pipeline_runtime.artifacts.check import Finding
from pipeline_runtime.features.summaries.row_sample import RowSample
from pipeline_runtime.monitoring.checks.baseline import Departure
from pipeline_runtime.monitoring.checks.day import Day
from pipeline_runtime.monitoring.checks.measures import percent
from pipeline_runtime.spec import Spec

# If this many rows usually differ between two days, a day in which none does is a second delivery.
_USUAL_CHANGES = 12
# A rise in repeated rows means something only where less than this share usually repeats.
_RARELY = 0.05
_FEWEST_KINDS = 20


def excess(own: RowSample, other: RowSample) -> Departure:
    """The share of its rows that the other has too, beyond what new rows would share by chance."""
    shared, rows = own.found_in(other)
    if not rows:
        return Departure(0, 0, 0)
    size = shared / rows - other.copies
    kinds = min(int((own.hashes <= np.uint64(other.bound)).sum()), len(other.hashes))
    return Departure(other.copies, size, size * 2 * math.sqrt(kinds))


def _first_deliveries(days: Sequence[Day]) -> list[RowSample]:
    found: list[RowSample] = []
    for sample in (day.sample for day in days if day.sample):
        if not any(map(sample.is_same, found)):
            found.append(sample)
    return found


def _usually_changes(firsts: Sequence[RowSample]) -> bool:
    """Whether a day differs much from the one most like it. True if there is no telling."""
    changes = [
        min(rows - shared for shared, rows in map(sample.found_in, firsts[:at]))
        for at, sample in enumerate(firsts)
        if at
    ]
    return not changes or statistics.median(changes) >= _USUAL_CHANGES


def _never_recur(firsts: Sequence[RowSample]) -> bool:
    """Which makes even a day of a few rows a repeat."""
    every = RowSample.merge(firsts)
    return len(firsts) > 1 and len(every.hashes) >= _USUAL_CHANGES and not every.copies


def _rarely_recur(firsts: Sequence[RowSample]) -> bool:
    shares = [
        max(excess(sample, other).size for other in firsts[:at])
        for at, sample in enumerate(firsts)
        if at
    ]
    return bool(shares) and statistics.median_low(shares) < _RARELY


def _across_days(spec: Spec, today: Day, others: Sequence[Day]) -> Iterator[tuple[Departure, str]]:
    own = today.sample
    before = {day.date: day.sample for day in others if day.sample and day.date < today.date}
    if not (own and before):
        return
    twins = [date for date, sample in before.items() if own.is_same(sample)]
    if twins:
        firsts = _first_deliveries(others)
        if _never_recur(firsts) or (own.is_distinctive and _usually_changes(firsts)):
            yield Departure(0, 1, math.inf), f"The rows are those of {twins[0]}, delivered again."
        return
    found = {date: excess(own, sample) for date, sample in before.items()}
    date = max(found, key=lambda each: found[each].size)
    # Equal rows with their own time are one event, however often that happens.
    are_events = spec.time in spec.columns and spec.time not in own.stamps
    if found[date].size > _RARELY and (are_events or _rarely_recur(_first_deliveries(others))):
        share = percent(found[date].size + found[date].usual)
        yield found[date], f"About {share} of the rows were delivered already, on {date}."


def _within_the_day(today: Day, others: Sequence[Day]) -> Iterator[tuple[Departure, str]]:
    own = today.sample
    if not own or len(own.hashes) < _FEWEST_KINDS:
        return
    peers = [(day.sample.copies, day.counts.read) for day in others if day.sample]
    usual = statistics.median(copies for copies, _ in peers) if peers else 0
    if usual >= _RARELY:
        return
    if (times := int(np.gcd.reduce(own.counts))) > 1:
        yield Departure(usual, 1, math.inf), f"Every row is there {times} times."
    elif peers:
        # Rows meet their like more often on a larger day.
        growth = max(1, today.counts.read / statistics.median(rows for _, rows in peers))
        size = own.copies - usual * growth
        words = f"About {percent(own.copies)} of the rows are there twice or more."
        yield Departure(usual, size, size * 2 * math.sqrt(len(own.hashes))), words


def check_repeats(spec: Spec, today: Day, others: Sequence[Day]) -> Finding | None:
    """`others` is oldest first. Of two like days, the later one is the repeat."""
    found = [
        Finding(check="repeat", column=None, level=level, message=words)
        for departure, words in (
            *_across_days(spec, today, others),
            *_within_the_day(today, others),
        )
        if (level := departure.level(*spec.checks.limits("repeat")))
    ]
    return min(found, key=lambda each: each.level != "stop", default=None)

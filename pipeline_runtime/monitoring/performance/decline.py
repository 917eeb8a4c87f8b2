"""Says whether the live model has declined beyond chance, and what may have caused it.

The reference is the live model's own record, whichever model was live. Each night's test score
would not do: under a slow decline it falls too. Chance is how much that record varies from day to
day, which on real data is far more than sampling error.
"""

import datetime as dt
import itertools
import math
import statistics
from collections.abc import Iterator, Sequence

from pipeline_runtime.monitoring.checks.baseline import spread
from pipeline_runtime.monitoring.checks.measures import percent
from pipeline_runtime.monitoring.performance.days import ColumnDrift, Decline, MonitoredDay
from pipeline_runtime.registry.gate import TITLES, figure

WEEK = 7
REFERENCE_DAYS = 56  # the earlier days that a day or a week is compared with
# In standard deviations. Single days have heavy tails: a storm can cost a model all its skill.
_DAY_LIMIT = 5.0
_WEEK_LIMIT = 3.5
# Until a few days have been seen, skill is taken to vary by this share of itself.
_ASSUMED_SPREAD = 0.2
_ASSUMED_DAYS = 3  # that assumption weighs as much as this many days
# Neighbouring days are alike, so their mean has this many times the variance of independent days'.
_INFLATION = 2.0
_NOTABLE = 0.05  # a change of this share of the rows is worth naming
_COLUMNS_NAMED = 3
# A large, lasting loss needs less proof than a small one. It is looked for over this many days.
_LASTING_DAYS = 5
# A loss is large if the median of those days has lost this share of the usual skill.
_LARGE_LOSS = 0.4
# It must also be this many standard deviations, since skill on real data varies with the seasons.
_LASTING_LIMIT = 3.5
# This many suffice if an input that matters has moved on every one of those days.
_LASTING_LIMIT_WITH_CAUSE = 1.5
# The usual skill is the best fortnight's in this many days, so a slow decline can't lower it.
MEMORY_DAYS = 84


def _norm(skills: Sequence[float], error: float) -> tuple[float, float]:
    """The usual skill, and the standard deviation of one day's."""
    usual, seen = statistics.median(skills), len(skills) - 1
    variance = _ASSUMED_DAYS * (_ASSUMED_SPREAD * usual) ** 2 + seen * spread(skills) ** 2
    return usual, max(math.sqrt(variance / (_ASSUMED_DAYS + seen)), error)


def fall(skills: Sequence[float], error: float, expected: float | None) -> int | None:
    """Over how many of the last days skill has fallen beyond chance: 1, a week, or None.

    `skills` is newest first, `error` is the newest one's, and `expected` the model's test skill.
    """
    today, earlier = skills[0], list(skills[1 : REFERENCE_DAYS + 1])
    if len(earlier) < WEEK and expected is not None:
        earlier.append(expected)
    if not earlier:
        return None
    usual, deviation = _norm(earlier, error)
    if usual - today > _DAY_LIMIT * deviation:
        return 1
    reference = skills[WEEK : WEEK + REFERENCE_DAYS]
    if len(reference) < WEEK:
        return None
    usual, deviation = _norm(reference, error)
    # One very bad day must not make a bad week.
    recent = statistics.fmean(max(each, usual - _WEEK_LIMIT * deviation) for each in skills[:WEEK])
    of_mean = deviation * math.sqrt(_INFLATION * (1 / WEEK + 1 / len(reference)))
    has_recovered = today >= usual - deviation
    return WEEK if usual - recent > _WEEK_LIMIT * of_mean and not has_recovered else None


def lasting_loss(skills: Sequence[float], error: float, *, has_cause: bool) -> float | None:
    """The skill that has been gone for the last days, if it is much. `skills` is newest first."""
    recent = skills[:_LASTING_DAYS]
    earlier = skills[_LASTING_DAYS : _LASTING_DAYS + MEMORY_DAYS][::-1]
    if len(earlier) < _LASTING_DAYS:
        return None
    starts = range(0, len(earlier) - 2 * WEEK + 1, WEEK)
    spans = [earlier[at : at + 2 * WEEK] for at in starts]
    # While the record is short, a slide may have begun within its first fortnight.
    spans += [earlier[:WEEK]] if len(earlier) < 4 * WEEK else []
    usual = max(map(statistics.median, spans))
    # From one day to the next, so that a slide is not taken for chance.
    steps = [later - before for before, later in itertools.pairwise(earlier)]
    deviation = max(spread(steps) / math.sqrt(2), error)
    lost = usual - statistics.median(recent)
    limit = _LASTING_LIMIT_WITH_CAUSE if has_cause else _LASTING_LIMIT
    is_large = usual > 0 and lost > max(_LARGE_LOSS * usual, limit * deviation)
    has_recovered = usual - skills[0] < lost / 2
    return lost if is_large and not has_recovered else None


def assess(day: MonitoredDay, earlier: Sequence[MonitoredDay]) -> Decline | None:
    """`earlier` is newest first."""
    own, held_out = day.scoring.day, day.scoring.held_out
    if own.skill is None:
        return None
    alike = [each for each in earlier if each.label == day.label]
    known = {
        e.date: (e, skill) for e in (day, *alike) if (skill := e.scoring.day.skill) is not None
    }
    series, skills = zip(*known.values(), strict=True)
    length = fall(skills, own.error, held_out.skill if held_out else None)
    if length is not None:
        before = skills[length:] or [(held_out and held_out.skill) or 0.0]
        lost = statistics.median(before) - statistics.fmean(skills[:length])
        figures = _figures(series[:length], series[length:])
    elif (lasting := lasting_loss(skills, own.error, has_cause=_has_cause(series))) is not None:
        length, lost = _LASTING_DAYS, lasting
        now = statistics.median(skills[:length])
        figures = (
            f"In the {length} days to {day.date}, it saved {percent(max(now, 0))} of a constant's "
            f"loss, where the live model used to save {percent(now + lost)}."
        )
    else:
        return None
    # A spell goes on through a few better days, so that it gives one alert.
    lately = day.date - dt.timedelta(days=WEEK)
    since = next((e.decline.since for e in alike if e.decline and e.date >= lately), day.date)
    words = " ".join([figures, *_causes(day, series[length:])])
    return Decline(since=since, words=words, lost=lost)


def _figures(recent: Sequence[MonitoredDay], before: Sequence[MonitoredDay]) -> str:
    newest = recent[0]
    usual = [e.scoring.day for e in before] or [*filter(None, [newest.scoring.held_out])]
    parts = []
    for name in list(newest.scoring.day.metrics)[:2]:
        now, then = (
            [value for each in side if (value := each.metrics.get(name)) is not None]
            for side in ([each.scoring.day for each in recent], usual)
        )
        if now and then:
            now_text, then_text = figure(statistics.fmean(now)), figure(statistics.median(then))
            parts.append(f"its {TITLES.get(name, name)} was {now_text} (usually {then_text})")
    when = f"On {newest.date}" if len(recent) == 1 else f"In the week to {newest.date}"
    return f"{when}, {' and '.join(parts)}: a decline beyond chance."


def _that_moved(day: MonitoredDay, before: Sequence[MonitoredDay]) -> list[ColumnDrift]:
    weightiest = max((each.importance or 0 for each in day.columns), default=0)
    return [
        each
        for each in day.columns
        if (each.importance or 0) >= 0.05 * weightiest
        and each.change >= _NOTABLE
        and each.change >= 1.5 * _usual_change(each.column, before)
    ]


def _has_cause(series: Sequence[MonitoredDay]) -> bool:
    """Whether one input has moved on all of the last days."""
    recent, before = series[:_LASTING_DAYS], series[_LASTING_DAYS:]
    moved = [{each.column for each in _that_moved(day, before)} for day in recent]
    return bool(set.intersection(*moved))


def _causes(day: MonitoredDay, before: Sequence[MonitoredDay]) -> Iterator[str]:
    moved = [_moved(each) for each in _that_moved(day, before)]
    if moved:
        yield f"Against its training data, {'; '.join(moved[:_COLUMNS_NAMED])}."
    else:
        yield "No input that it relies on has moved, so the labels or their causes have changed."


def _usual_change(column: str, before: Sequence[MonitoredDay]) -> float:
    changes = [each.change for day in before for each in day.columns if each.column == column]
    return statistics.median(changes) if changes else 0.0


def _moved(drift: ColumnDrift) -> str:
    if drift.change == drift.distance:
        return f"{drift.column} has shifted by {percent(drift.change)} of the rows"
    what, now, usual = "is missing", drift.missing, drift.usual_missing
    if drift.change != abs(now - usual):
        what, now, usual = "has unseen values", drift.unseen or 0, drift.usual_unseen or 0
    return f"{drift.column} {what} in {percent(now)} of the rows (usually {percent(usual)})"

"""Checks how many rows a day has, allowing for the weekly rhythm."""

import math
import statistics
from collections.abc import Sequence

from pipeline_runtime.artifacts.check import Finding
from pipeline_runtime.monitoring.checks import baseline
from pipeline_runtime.monitoring.checks.day import Day
from pipeline_runtime.spec.checks import Checks

_SATURDAY = 5


def check_volume(today: Day, earlier: Sequence[Day], checks: Checks) -> Finding | None:
    rows = today.counts.read
    logs = {day.date: math.log(day.counts.read) for day in earlier}
    peers = baseline.same_weekday(logs, today.date)
    typical = statistics.median(logs.values())
    # Each day against the others of its weekday: what is left is noise, not rhythm.
    residuals = []
    for date, value in logs.items():
        others = baseline.same_weekday({d: v for d, v in logs.items() if d != date}, date)
        if others:
            residuals.append(value - statistics.median(others))
    wobble = baseline.spread(residuals if len(residuals) >= 6 else list(logs.values()))
    expected = math.exp(statistics.median(peers) if peers else typical)
    if rows > expected and peers:  # last week's dip is no reason to warn of this week's rise
        expected = max(expected, min(rows, math.exp(typical)))

    change = abs(math.log(max(rows, 0.5) / expected))
    surprise = change / math.hypot(wobble, 1 / math.sqrt(expected))
    size = 1 - min(rows, expected) / max(rows, expected)
    level = baseline.Departure(expected, size, surprise).level(*checks.limits("volume"))
    if level is None:
        return None
    # More rows lose nothing, and a first weekend may be the rhythm that no day has shown yet.
    is_first_weekend = not peers and today.date.weekday() >= _SATURDAY and rows > expected / 10
    if rows > expected or is_first_weekend:
        if checks.limits("volume")[0] == math.inf:
            return None
        level = "warn"
    when = f"on a {today.date:%A}" if peers else "on earlier days"
    message = (
        f"The volume is {rows:,} rows, {rows / expected:.0%} of the {expected:,.0f} "
        f"that are usual {when}."
    )
    return Finding(check="volume", column=None, level=level, message=message)

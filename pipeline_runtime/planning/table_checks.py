"""The checks of joined tables: how many of a day's rows found a match, and how new the matches are.

These judge the source's day. `table_verdicts` judges the tables' own partitions.
"""

import datetime as dt
import math
import statistics
from collections.abc import Iterable, Iterator, Mapping

from pipeline_runtime.artifacts.check import Finding
from pipeline_runtime.artifacts.enriched import EnrichedFacts
from pipeline_runtime.planning.overrides import Override
from pipeline_runtime.planning.table_measures import spread
from pipeline_runtime.planning.verdicts import FEWEST_DAYS
from pipeline_runtime.spec import Spec
from pipeline_runtime.spec.checks import Checks

_STANDARD_ERRORS = 4


def table_findings(
    spec: Spec,
    day: dt.date,
    days: Mapping[dt.date, EnrichedFacts],
    overrides: Iterable[Override],
) -> Iterator[Finding]:
    """Of one of the days, against those before it."""
    own, accepted = days[day], [each for each in overrides if each.date < day]
    for table in own.matched if own.rows else ():
        if not (checks := spec.table_checks(table)).enabled:
            continue
        changes = [e.date for e in accepted for f in e.findings if f.column == table]
        since = max(changes, default=dt.date.min)
        earlier = {
            each: facts for each, facts in days.items() if since <= each < day and facts.rows
        }
        if earlier:
            yield from _of_match_rate(checks, table, own, list(earlier.values()))
            yield from _of_freshness(table, day, own, earlier)


def _of_match_rate(
    checks: Checks, table: str, own: EnrichedFacts, earlier: list[EnrichedFacts]
) -> Iterator[Finding]:
    rate, rates = own.matched[table] / own.rows, [e.matched[table] / e.rows for e in earlier]
    usual = statistics.median(rates)
    swing = spread(rates)
    warn, stop = checks.limits("match")
    # No match at all counts as a full drop if a dozen were expected, however low the usual rate is.
    drop = 1.0 if not rate and min(rates) * own.rows >= 12 else usual - rate
    error = math.hypot(swing, 0.5 / math.sqrt(own.rows))
    if drop >= max(min(warn, stop), min(_STANDARD_ERRORS * error, 1)):
        yield Finding(
            check="match",
            column=table,
            level="stop" if drop >= stop and len(earlier) >= FEWEST_DAYS else "warn",
            message=f"The table {table} matches {rate:.0%} of the rows, and usually {usual:.0%}.",
        )


def _of_freshness(
    table: str, day: dt.date, own: EnrichedFacts, earlier: Mapping[dt.date, EnrichedFacts]
) -> Iterator[Finding]:
    ages = [(each - e.newest[table]).days for each, e in earlier.items() if table in e.newest]
    if ages and (newest := own.newest.get(table)):
        age, usual = (day - newest).days, statistics.median_low(ages)
        if age > 2 * usual + 1:
            yield Finding(
                check="freshness",
                column=table,
                level="warn",
                message=f"The table {table} is stale: its newest match is of {newest}, {age} days "
                f"old, and usually {usual}.",
            )

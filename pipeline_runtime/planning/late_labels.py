"""Notices labels that come later than `label.delay` says, where a history is made of them.

Training would then see label history that serving never has.
"""

import datetime as dt
import statistics
from collections.abc import Mapping

from pipeline_runtime.artifacts.enriched import LabelCount
from pipeline_runtime.planning import point_in_time
from pipeline_runtime.planning.table_measures import FEWEST_EXPECTED
from pipeline_runtime.spec.enrichment import Enrichment

# Labels count as late below this part of their usual share. It is under a half, since a storm can
# leave nearly half of a day's flights without a label.
_LOW_SHARE = 0.4


def late_labels(rules: Enrichment, date: dt.date, days: Mapping[dt.date, LabelCount]) -> str | None:
    """What is wrong, if the newest days that should have their labels mostly lack them."""
    last = point_in_time.last_labelled_day(rules, date)
    mature = {day: count for day, count in sorted(days.items()) if day <= last and count.rows}
    shares = [count.labelled / count.rows for count in mature.values() if count.labelled]
    if not shares:
        return None
    usual, lacking = statistics.median_high(shares), []
    for day, count in reversed(mature.items()):
        if count.labelled >= _LOW_SHARE * usual * count.rows:
            break
        lacking.append(day)
    rows = sum(mature[day].rows for day in lacking)
    if rows * usual < FEWEST_EXPECTED:
        return None
    labelled = sum(mature[day].labelled for day in lacking) / rows
    name = next(name for name, history in rules.history.items() if rules.is_of_label(history))
    return (
        f"The rows from {lacking[-1]} on have {labelled:.0%} of their labels, and older rows "
        f"{usual:.0%}. So labels come late, and the history {name} would hold labels in training "
        f"that serving never has. Set `label.delay: {(date - lacking[-1]).days + 1}d`, or however "
        "long they take. If they are only late tonight, run again when they have arrived, or with "
        "--force."
    )

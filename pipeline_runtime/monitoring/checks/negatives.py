"""Refuses a label whose values beside `positive` may not all be negative."""

from pipeline_runtime.artifacts.column_summaries import Categories, read_summary
from pipeline_runtime.artifacts.summary import SUMMARY
from pipeline_runtime.errors import DataError
from pipeline_runtime.monitoring.checks.measures import quoted
from pipeline_runtime.objectives.labels import plain_class
from pipeline_runtime.planning.ingests import Ingest
from pipeline_runtime.planning.plan import Plan
from pipeline_runtime.spec import Spec
from pipeline_runtime.spec.history import OF_LABEL
from pipeline_runtime.store.store import Store

_SHOWN = 8
_SYNONYMS = dict.fromkeys(("n", "false", "f", "0"), "no") | dict.fromkeys(
    ("y", "true", "t", "1"), "yes"
)


def _class(value: str) -> str:
    return _SYNONYMS.get(plain := plain_class(value), plain)


def _labelled(spec: Spec, plan: Plan) -> list[Ingest]:
    """The partitions whose labels reach the model: as labels, or through history."""
    found = {e.key: e for e in (*(member.ingest for member in plan.members), *plan.fitted_on)}
    if any(each.of == OF_LABEL for each in spec.history.values()):
        feeding = {state.partition for state in plan.states} - {e.key for e in plan.immature}
        found = {each.key: each for each in plan.ingests if each.key in feeding} | found
    return list(found.values())


def require_one_class(spec: Spec, store: Store, plan: Plan) -> None:
    label = spec.label
    if not label.positive or label.negative:
        return
    summaries = (store.get(SUMMARY, each.summary.fingerprint) for each in _labelled(spec, plan))
    found = (read_summary(each).negatives.categories for each in summaries)
    counts = Categories.merge([each for each in found if each]).counts
    # `absent` is the spec's own word for a row with no label in the table.
    values = sorted(counts.keys() - {label.absent}, key=lambda value: (-counts[value], value))
    classes = set(map(_class, values))
    if len(classes) <= 1 and classes.isdisjoint(map(_class, label.positive)):
        return
    shown = ", ".join(f"{quoted(value)} ({counts[value]:,})" for value in values[:_SHOWN])
    if len(values) > _SHOWN:
        shown += ", and others"
    raise DataError(
        f"The label {label.column} has values that `label.positive` does not list, and that are "
        f"not plainly one negative class: {shown}.\n"
        "List the negative ones in `label.negative`, and any other positive ones in "
        "`label.positive`. Leave rows that are neither out with `where`."
    )

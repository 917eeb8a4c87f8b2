"""Warnings about labels that leave a held-out split with less to tell than it seems to have."""

from collections.abc import Iterator

from pipeline_runtime.artifacts.summary import SUMMARY
from pipeline_runtime.objectives import OBJECTIVES
from pipeline_runtime.planning.plan import Plan
from pipeline_runtime.spec import Spec
from pipeline_runtime.spec.split import SPLITS
from pipeline_runtime.store.store import Store
from pipeline_runtime.summaries.columns import read_summary


def holdout_warnings(spec: Spec, store: Store, plan: Plan) -> Iterator[str]:
    for member in (each for each in plan.members if each.ingest.partition.date == plan.date):
        counts = member.count_rows(store)
        if counts.unlabelled and not counts.labelled:
            yield (
                f"No row of {plan.date} has a label, so the model is trained and tested on the "
                "days before it. If labels usually come late, set `label.delay`."
            )
    if _validates_on_one_class(spec, store, plan):
        yield (
            "All validation rows have the same class, so early stopping can't tell a good model "
            "from one that always answers that class. Make `split.validation` larger."
        )


def _validates_on_one_class(spec: Spec, store: Store, plan: Plan) -> bool:
    seen: set[object] = set()
    for member in (each for each in plan.members if each.count_rows(store).validation):
        summary = store.get(SUMMARY, member.ingest.summary.fingerprint)
        label = read_summary(summary, ["validation"] if member.role == "train" else SPLITS).label
        if label.categories:
            seen.update(label.categories.counts)
        elif label.numbers and OBJECTIVES[spec.label.task].is_rate:
            negatives, rows = label.numbers.zeros, label.numbers.moments.count
            seen.update(side for side, count in enumerate((negatives, rows - negatives)) if count)
        if len(seen) != 1:
            return False
    return bool(seen)

"""Rows that would flatter a model, and held-out rows that tell less than they seem to."""

import itertools
import json
from collections.abc import Iterator

from pipeline_runtime.artifacts.column_summaries import read_summary
from pipeline_runtime.artifacts.summary import SUMMARY
from pipeline_runtime.errors import DataError
from pipeline_runtime.features.summaries.row_sample import read_sample
from pipeline_runtime.monitoring.checks import repeats
from pipeline_runtime.monitoring.checks.measures import percent
from pipeline_runtime.objectives import OBJECTIVES
from pipeline_runtime.planning.plan import Plan
from pipeline_runtime.spec import Spec
from pipeline_runtime.spec.split import SPLITS
from pipeline_runtime.store.store import Store


def require_files_once(spec: Spec, store: Store, plan: Plan) -> None:
    """An undated source has no day to leave out."""
    for each in plan.ingests if spec.checks.limits("repeat")[1] <= 1 else ():
        summary = None if each.partition.date else store.get(SUMMARY, each.summary.fingerprint)
        if summary and (twins := summary.facts.twin_files):
            raise DataError(
                f"{twins[1]} holds the same rows as {twins[0]}, so history would count them twice."
                "\nRemove one of them, narrow `source.path`, or turn `checks.repeat` off."
            )


def require_unseen_holdouts(spec: Spec, store: Store, plan: Plan) -> None:
    """Refuse held-out rows that training has too, as copies or near copies."""
    for member in plan.members:
        if name := store.get(SUMMARY, member.ingest.summary.fingerprint).facts.grouped_by:
            raise DataError(
                f"Rows with the same {name} have one label and are nearly alike, so a test on some "
                "of them would only show that the others were learnt by heart.\n"
                f"Keep each group on one side with `split.key: {json.dumps([name])}`. If the model "
                "will be asked about these very groups, list all the columns there."
            )
    given = [each for each in plan.ingests if each.partition.split]
    trained = {member.ingest.key for member in plan.members if member.role == "train"}
    samples = {
        each.key: sample
        for each in (plan.ingests if given else ())
        if (sample := read_sample(store.get(SUMMARY, each.summary.fingerprint)))
    }
    for held, key in itertools.product(given, sorted(trained & samples.keys())):
        shared = held.key in samples and repeats.excess(samples[held.key], samples[key])
        if shared and shared.level(*spec.checks.limits("repeat")) == "stop":
            raise DataError(
                f"About {percent(shared.size + shared.usual)} of the {held.partition.split} rows "
                "are among the training rows too, so they would flatter the model.\n"
                f"Give `split.{held.partition.split}` other files, or loosen `checks.repeat`."
            )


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

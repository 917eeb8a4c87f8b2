"""The earlier models that a run may continue. They are fixed when it starts."""

import datetime as dt
import itertools

from pipeline_runtime.artifacts.model import MODEL, Parents
from pipeline_runtime.artifacts.run_record import RunOptions
from pipeline_runtime.monitoring.performance import days
from pipeline_runtime.planning.point_in_time import ONE_DAY, last_labelled_day
from pipeline_runtime.registry import entries, exports, releases
from pipeline_runtime.spec import Spec
from pipeline_runtime.store.store import Store


def find_parents(spec: Spec, store: Store, options: RunOptions) -> Parents:
    """Those of the last `retrain_every` days that have been live and were not rolled back."""
    if not spec.training.incremental:
        return Parents()
    if options.backfill:
        return Parents(why_none="a backfill depends on no other run")
    last, every = releases.latest(store), spec.training.retrain_every
    line = (last.live, *last.earlier) if last else ()
    recent = [each.model for each in line if 0 < (options.date - each.date).days < every]
    if doubt := _doubt(spec, store, options.date, recent):
        return Parents(why_none=doubt)

    def is_lost(fingerprint: str) -> bool:
        model = store.find(MODEL, fingerprint)
        return model is None or bool(exports.lost_files(store, model))

    whole = tuple(itertools.dropwhile(is_lost, recent))
    return Parents(models=whole, why_none="there is no recent live model to continue")


def _doubt(spec: Spec, store: Store, date: dt.date, recent: list[str]) -> str | None:
    """What earlier nights' losses say against continuing."""
    earlier = [each for each in entries.every(store) if each.date < date]
    if earlier and (newest := earlier[0]).warm_start and newest.model not in recent:
        verdict = entries.verdict_of(store, newest.model)
        if verdict and verdict.held_by == "gate":
            return f"the gate held the continued model of {newest.date}"
    continued = {each.model for each in earlier if each.warm_start}
    # Tonight's own monitoring is left out, so that a second run of this date decides alike.
    for day in days.read(store, 1, last_labelled_day(spec.enrichment, date - ONE_DAY)):
        # Once a later model has been trained from scratch, the doubt has had its answer.
        since = itertools.takewhile(continued.__contains__, recent)
        if day.decline and day.model in since:
            return f"the continued model was degraded on {day.date}"
    return None

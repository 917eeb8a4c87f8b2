"""What a run would do, and why. It writes nothing."""

from collections.abc import Iterator

from pipeline_runtime.frozen import Frozen
from pipeline_runtime.planning import reasons
from pipeline_runtime.planning.plan import Plan, make_plan
from pipeline_runtime.runs.record import RunOptions, Step
from pipeline_runtime.sources.discovery import find_partitions
from pipeline_runtime.spec import Spec
from pipeline_runtime.steps import publish
from pipeline_runtime.store.fingerprint import Work
from pipeline_runtime.store.store import Store


class Intent(Frozen):
    step: Step
    partition: str | None
    action: str  # run or reuse
    reason: str | None = None


def plan_run(spec: Spec, store: Store, options: RunOptions) -> Plan:
    partitions = find_partitions(spec, options.date, store, remember=False)
    warm_start = publish.warm_start_model(spec, store, options)
    return make_plan(spec, options.date, partitions, store, warm_start)


def _intent(store: Store, step: Step, *works: Work) -> Intent:
    absent = next((work for work in works if not store.has(work)), None)
    if absent is None:
        return Intent(step=step, partition=works[0].partition, action="reuse")
    reason = reasons.why(store, absent)
    if absent.kind == "summary":
        reason += " (raw data is not read again)"
    return Intent(step=step, partition=absent.partition, action="run", reason=reason)


def intents(store: Store, plan: Plan) -> Iterator[Intent]:
    """Of the steps that make artifacts. Check and publish run every time."""
    for ingest in plan.ingests:
        yield _intent(store, "ingest", ingest.rows, ingest.summary)
    yield _intent(store, "analyze", plan.transform)
    for member in plan.members:
        yield _intent(store, "materialize", member.records)
    yield _intent(store, "train", plan.model)
    yield _intent(store, "verify", plan.verification)

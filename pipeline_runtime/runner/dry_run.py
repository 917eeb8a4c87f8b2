"""What a run would do, and why. It writes nothing."""

from collections.abc import Iterator

from pipeline_runtime.artifacts.run_record import RunOptions
from pipeline_runtime.frozen import Frozen
from pipeline_runtime.planning import reasons
from pipeline_runtime.planning.plan import Plan, make_plan
from pipeline_runtime.registry.live import warm_start_model
from pipeline_runtime.runner.parents import find_parents
from pipeline_runtime.runner.steps.step import Step
from pipeline_runtime.runner.steps.table import steps_of
from pipeline_runtime.sources.discovery.partitions import find_partitions
from pipeline_runtime.spec import Spec
from pipeline_runtime.store.fingerprint import ArtifactRef
from pipeline_runtime.store.store import Store


class Intent(Frozen):
    step: str
    partition: str | None
    action: str  # run or reuse
    reason: str | None = None


def plan_run(spec: Spec, store: Store, options: RunOptions) -> Plan:
    partitions = find_partitions(spec, options.date, store, remember=False)
    warm_start = warm_start_model(spec, store, options)
    parents = find_parents(spec, store, options)
    return make_plan(spec, options.date, partitions, store, warm_start, parents)


def _intent(store: Store, step: Step, *refs: ArtifactRef) -> Intent:
    absent = next((ref for ref in refs if not store.has(ref)), None)
    if absent is None:
        return Intent(step=step.name, partition=refs[0].partition, action="reuse")
    reason = reasons.why(store, absent)
    if step.partly_reused and absent is not refs[0]:
        reason += f" ({step.partly_reused})"
    return Intent(step=step.name, partition=absent.partition, action="run", reason=reason)


def intents(spec: Spec, store: Store, plan: Plan) -> Iterator[Intent]:
    """Of the steps that make artifacts. Check and publish run every time."""
    for step in steps_of(spec):
        yield from (_intent(store, step, *refs) for refs in step.makes(plan))

"""What every step declares. The command, the DAG, the plan and the result follow from it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from pipeline_runtime.planning.plan import Plan
from pipeline_runtime.runner.processes.job import Job
from pipeline_runtime.runner.run import Run, StepResult
from pipeline_runtime.spec import Spec
from pipeline_runtime.store.fingerprint import ArtifactRef


@dataclass(frozen=True)
class Step:
    name: str
    description: str  # shown on its Airflow task
    perform: Callable[[Run], StepResult]
    job: type[Job[Any]]  # its child imports this job's libraries during the step before
    imports_ahead: int = 1  # how many later steps' children start their imports during it
    # The artifacts that a plan can name beforehand, in one group for each partition.
    makes: Callable[[Plan], Iterable[Sequence[ArtifactRef]]] = lambda plan: ()
    applies: Callable[[Spec], bool] = lambda spec: True
    # Called before the run's first step, to refuse what would only fail later.
    preflight: Callable[[Run], None] = lambda run: None
    # The fields that it gives the run's result, if it succeeded.
    result_fields: Callable[[Run], dict[str, Any]] = lambda run: {}
    # What `headrace plan` adds when a group's first artifact is reused, and a later one is not.
    partly_reused: str = ""
    precedes_lookups: bool = False  # a run that is asked to stop here leaves the lookups alone
    publishes: bool = False  # it may change the live model
    asset: str | None = None  # the Airflow asset that its task emits
    task_options: Callable[[Spec], dict[str, Any]] = lambda spec: {}  # for its Airflow operator

    def partitions(self, run: Run) -> list[tuple[str, bool]]:
        """The key of each partition that it works on, and whether the store has that work."""
        return [
            (key, all(map(run.store.has, refs)))
            for refs in self.makes(run.plan)
            if (key := refs[0].partition)
        ]

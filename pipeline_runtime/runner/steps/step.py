"""What every step declares. The command, the DAG, the plan and early imports follow from it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from pipeline_runtime.planning.plan import Plan
from pipeline_runtime.runner.processes.job import Job
from pipeline_runtime.runner.run import Run
from pipeline_runtime.spec import Spec
from pipeline_runtime.store.fingerprint import ArtifactRef


@dataclass(frozen=True)
class Step:
    name: str
    description: str  # shown on its Airflow task
    perform: Callable[[Run], None]
    job: type[Job[Any]]  # its child does this job's imports while the step before it works
    # The artifacts that a plan can name beforehand, in one group for each partition.
    makes: Callable[[Plan], Iterable[Sequence[ArtifactRef]]] = lambda plan: ()
    applies: Callable[[Spec], bool] = lambda spec: True

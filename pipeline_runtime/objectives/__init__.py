"""One objective for each task. `spec.tasks.TASKS` names them."""

import pkgutil

from pipeline_runtime.artifacts.tfrecords.schema import LabelInfo
from pipeline_runtime.objectives.objective import Objective
from pipeline_runtime.objectives.quantiles import Quantiles
from pipeline_runtime.spec.tasks import TASKS, Task

__all__ = ["OBJECTIVES", "Objective", "objective_of"]

OBJECTIVES: dict[Task, type[Objective]] = {
    task: pkgutil.resolve_name(f"{__name__}.{rules.objective}") for task, rules in TASKS.items()
}


def objective_of(label: LabelInfo) -> Objective:
    return Quantiles(label) if label.quantiles else OBJECTIVES[label.task](label)

"""One objective for each task. A new one needs a file, a line here and one in `spec.label`."""

from pipeline_runtime.artifacts.tfrecords.schema import LabelInfo
from pipeline_runtime.objectives.binary import Binary
from pipeline_runtime.objectives.multiclass import Multiclass
from pipeline_runtime.objectives.multilabel import Multilabel
from pipeline_runtime.objectives.objective import Objective
from pipeline_runtime.objectives.regression import Regression
from pipeline_runtime.spec.label import Task

__all__ = ["OBJECTIVES", "Objective", "objective_of"]

OBJECTIVES: dict[Task, type[Objective]] = {
    "binary": Binary,
    "multiclass": Multiclass,
    "multilabel": Multilabel,
    "regression": Regression,
}


def objective_of(label: LabelInfo) -> Objective:
    return OBJECTIVES[label.task](label)

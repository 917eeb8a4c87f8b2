"""The tables of tasks and of metrics."""

from typing import Literal, NamedTuple

Task = Literal["binary", "multiclass", "multilabel", "regression", "recommend"]
Loss = Literal["squared", "absolute", "poisson", "tweedie"]


class Metric(NamedTuple):
    title: str
    higher_is_better: bool = True
    is_root: bool = False  # it is the square root of the mean loss


METRICS = {
    "log_loss": Metric("log loss", higher_is_better=False),
    "auc": Metric("AUC"),
    "accuracy": Metric("accuracy"),
    "pr_auc": Metric("PR AUC"),
    "precision": Metric("precision"),
    "recall": Metric("recall"),
    "macro_f1": Metric("macro F1"),
    "rmse": Metric("RMSE", higher_is_better=False, is_root=True),
    "mae": Metric("MAE", higher_is_better=False),
    "pinball": Metric("pinball loss", higher_is_better=False),
    "coverage": Metric("coverage"),
    "ndcg": Metric("NDCG"),
    "group_auc": Metric("group AUC"),
    "catalog_coverage": Metric("catalog coverage"),
}
_DECISIONS = ("precision", "recall", "macro_f1")


class TaskRules(NamedTuple):
    """What is known of a task without loading NumPy. Its objective has the rest."""

    objective: str  # its module and class in `pipeline_runtime.objectives`
    types: tuple[str, ...]  # of the label column
    metrics: tuple[str, ...]  # models are compared by the first
    keys: tuple[str, ...] = ()  # those of `label` and `training` that not every task takes
    dtype: str = "int64"  # of the records' label
    is_list: bool = False  # whether that has a value for each class
    is_number: bool = False  # whether `history` can add it up
    group_metrics: tuple[str, ...] = ()  # with `label.group`, which other tasks don't take


TASKS: dict[Task, TaskRules] = {
    "binary": TaskRules(
        "binary:Binary",
        ("int", "float", "bool", "string"),
        ("log_loss", "auc", "accuracy", "pr_auc", *_DECISIONS),
        ("positive", "negative", "above", "threshold", "class_weights"),
        is_number=True,
        group_metrics=("ndcg", "group_auc"),
    ),
    "multiclass": TaskRules(
        "multiclass:Multiclass",
        ("int", "bool", "string"),
        ("log_loss", "accuracy", *_DECISIONS),
        ("class_weights",),
    ),
    "multilabel": TaskRules(
        "multilabel:Multilabel",
        ("list<string>", "list<int>"),
        ("log_loss", "auc", "accuracy", "pr_auc", *_DECISIONS),
        ("threshold",),
        is_list=True,
    ),
    "regression": TaskRules(
        "regression:Regression",
        ("int", "float"),
        ("rmse", "mae"),
        ("loss", "quantiles"),
        dtype="float32",
        is_number=True,
        group_metrics=("ndcg",),
    ),
    "recommend": TaskRules("recommend:Recommend", ("int",), ("ndcg", "recall", "catalog_coverage")),
}


def metrics_of(task: Task, loss: Loss, quantiles: tuple[float, ...]) -> tuple[str, ...]:
    """Models are compared by the first."""
    usual = ("mae", "rmse") if loss == "absolute" else TASKS[task].metrics
    return (*usual, "pinball", "coverage") if quantiles else usual

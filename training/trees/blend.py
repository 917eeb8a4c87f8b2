"""`kind: blend`: a network, trained first, joins the trees as one more member."""

from collections.abc import Callable
from typing import Any

from pipeline_runtime.artifacts.dataset import Dataset
from pipeline_runtime.runner.processes.context import JobContext
from pipeline_runtime.spec.model import Model
from training.fit import session
from training.fit.checkpoints import Checkpoints
from training.models import Fitted
from training.trees import fitting


def fit(
    context: JobContext,
    dataset: Dataset,
    warm_start: str | None,
    checkpoints: Checkpoints,
    on_epoch: Callable[[dict[str, Any]], None],
) -> Fitted:
    """`training` is for the network. The trees go by `model.params`."""
    spec = context.spec

    def with_keys(**changes: Any) -> JobContext:
        changed = spec.model_copy(update=changes)
        return JobContext(changed, context.store, context.reporter, context.beam_flags)

    sizes = spec.model.model_dump(include={"hidden", "embedding_size", "dropout"})
    undecided = spec.label.model_copy(update={"threshold": None})
    network = session.fit(
        with_keys(model=Model(kind="mlp", **sizes), label=undecided), dataset, None, checkpoints
    )
    unset = dict.fromkeys(("epochs", "learning_rate", "patience"))
    for_trees = with_keys(training=spec.training.model_copy(update=unset))
    return fitting.fit(for_trees, dataset, None, checkpoints, on_epoch, network)

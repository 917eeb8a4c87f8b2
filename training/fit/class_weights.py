"""Class weights, from the spec and the training rows' counts."""

import numpy as np
from numpy.typing import NDArray

from pipeline_runtime.artifacts.tfrecords.schema import LabelInfo
from pipeline_runtime.errors import SpecError
from pipeline_runtime.runner.processes.context import Reporter

_BINARY = {"0": 0, "false": 0, "negative": 0, "1": 1, "true": 1, "positive": 1}


def class_weights(
    asked: str | dict[str, float] | None, label: LabelInfo, reporter: Reporter
) -> NDArray[np.float32] | None:
    """A weight for each class, scaled so that the mean over training rows is 1."""
    if not asked:
        return None
    counts = np.array(label.counts, np.float64)
    if isinstance(asked, dict):
        places = {name: n for n, name in enumerate(label.classes)} or _BINARY
        known = ", ".join(label.classes[:20] or ("0", "1"))
        unknown = sorted(set(asked) - set(places))
        message = f"`training.class_weights` names {unknown}, but the classes are {known}."
        # One rare class may be absent from tonight's rows.
        if unknown and (not label.classes or len(unknown) == len(asked)):
            raise SpecError(f"{message} Correct the names.")
        if unknown:
            reporter.warn(message)
        weights = np.ones(len(counts))
        for name in set(asked) & set(places):
            weights[places[name]] = asked[name]
    else:
        weights = 1 / np.maximum(counts, 1)
    if not weights @ counts:
        raise SpecError("`training.class_weights` gives every training row weight 0. Raise one.")
    return (weights * counts.sum() / (weights @ counts)).astype(np.float32)


def with_weights_undone(label: LabelInfo, weights: NDArray[np.float32] | None) -> LabelInfo:
    """The label of a model that was trained with these weights, as it is served.

    Its probabilities are the real ones, and its predictions are those that the weights gave.
    """
    if weights is None:
        return label
    # Nothing was learnt of a class of weight 0, so there is nothing to undo.
    undone = tuple(np.where(weights > 0, weights, 1.0).tolist())
    threshold = label.threshold if label.classes else undone[0] / sum(undone)
    return label.model_copy(update={"class_weights": undone, "threshold": threshold})

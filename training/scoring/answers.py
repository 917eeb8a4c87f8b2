"""A model's answers as Arrow columns, in the shape that every kind of output shares."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from pipeline_runtime.artifacts.tfrecords.schema import MISSING_INT, LabelInfo
from pipeline_runtime.errors import SpecError
from pipeline_runtime.sources.pieces import Batch


def _by_name(values: NDArray, names: Sequence[object]) -> pa.Array:
    return pa.StructArray.from_arrays([pa.array(each) for each in values.T], list(map(str, names)))


def answer_columns(answers: Mapping[str, NDArray], label: LabelInfo) -> dict[str, pa.Array]:
    columns = _scores(answers, label)
    if (found := answers.get("contributions")) is not None:
        names = found.dtype.names or ()
        values = np.column_stack([found[name] for name in names])
        columns |= {"base": pa.array(answers["base"]), "contributions": _by_name(values, names)}
    return columns


def require_other_keys(keys: Iterable[str]) -> None:
    for key in {*keys} & {"base", "contributions"}:
        raise SpecError(f"An explanation has a column {key!r} of its own, so no key can.")


def lists_of(answers: Mapping[str, NDArray]) -> dict[str, pa.Array]:
    """Recommendations, without the missing items that fill up a short list."""
    items = answers["prediction"]
    is_text = items.dtype == object
    is_listed = items != ("" if is_text else MISSING_INT)
    offsets = np.append(0, np.cumsum(is_listed.sum(1))).astype(np.int32)
    listed = pa.array(items[is_listed], pa.string() if is_text else pa.int64())
    return {
        "prediction": pa.ListArray.from_arrays(offsets, listed),
        "scores": pa.ListArray.from_arrays(offsets, answers["scores"][is_listed]),
    }


def _scores(answers: Mapping[str, NDArray], label: LabelInfo) -> dict[str, pa.Array]:
    """With classes, `prediction` is a name or a list of names, and `probability` goes by name."""
    chosen, classes = answers["prediction"], label.classes
    if label.task == "recommend":
        return lists_of(answers)
    if levels := label.quantiles:
        return {"prediction": pa.array(chosen), "quantiles": _by_name(answers["quantiles"], levels)}
    if not classes:
        return {
            key: pa.array(answers[key]) for key in ("prediction", "probability") if key in answers
        }
    if chosen.ndim == 2:
        offsets = np.concatenate([[0], np.cumsum(np.count_nonzero(chosen, 1))]).astype(np.int32)
        prediction = pa.ListArray.from_arrays(offsets, pa.array(classes).take(chosen.nonzero()[1]))
    else:
        prediction = pa.array(chosen, pa.string())
    return {"prediction": prediction, "probability": _by_name(answers["probability"], classes)}


class RowOrder:
    """Puts a batch's accepted and rejected rows back in the order of its input."""

    def __init__(self, batch: Batch) -> None:
        refused = np.array([each["line"] for each in batch.rejects], np.int64)
        lines, self._accepted = np.concatenate([batch.lines, refused]), len(batch.lines)
        self._order = lines.argsort(kind="stable")
        self.lines = lines[self._order]

    def merge(self, accepted: pa.Array | None, rejected: pa.Array | None) -> pa.Array:
        """The side that is not given is null."""
        if accepted is None:
            assert rejected is not None
            accepted = pa.nulls(self._accepted, rejected.type)
        if rejected is None:
            rejected = pa.nulls(len(self._order) - self._accepted, accepted.type)
        if not len(rejected):
            return accepted
        return pa.concat_arrays([accepted, rejected]).take(self._order)

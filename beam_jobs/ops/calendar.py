"""Parts of a time in the spec's zone."""

import tensorflow as tf

from beam_jobs.ops.fitting import Fit, Fitted, ids_unless
from beam_jobs.ops.numbers import scale
from pipeline_runtime.features.transform.tensors import is_missing
from pipeline_runtime.spec.expressions.calendar import part_in_graph
from pipeline_runtime.spec.features import Calendar, Scale

_LARGEST_ID = {"minute": 60, "hour": 24, "weekday": 7, "day": 31, "day_of_year": 366, "month": 12}


def calendar(op: Calendar, fit: Fit) -> Fitted:
    if op.part == "elapsed":
        return scale(Scale(op="zscore"), fit)
    asked = fit.timezone, op.part

    def apply(raw: tf.Tensor) -> list[tf.Tensor]:
        return ids_unless(is_missing(raw), part_in_graph(tf, raw, asked) + 1)

    return Fitted(apply, {"kind": "id", "cardinality": _LARGEST_ID[op.part] + 1})

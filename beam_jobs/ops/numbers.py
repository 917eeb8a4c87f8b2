"""Ops on numbers. They work in float64 and cast last, so that large, close values stay apart."""

import numpy as np
import tensorflow as tf

from beam_jobs.ops.fitting import Fit, Fitted, ids_unless
from pipeline_runtime.artifacts.number_summaries import Numbers
from pipeline_runtime.artifacts.tfrecords.precision import are_crowded, need_64_bits
from pipeline_runtime.features.transform.tensors import is_missing
from pipeline_runtime.spec.features import Quantiles, Scale

_LARGEST = float(np.finfo(np.float32).max)
_EXACT_INTS = 2**53  # a 64-bit float holds every whole number up to here


def _statistics(fit: Fit) -> Numbers:
    return fit.summary.numbers or Numbers.of(np.zeros(0))


def _refusal(op: Scale | Quantiles, fit: Fit, numbers: Numbers) -> str | None:
    distinct = numbers.sketch.values
    why = "varies too little for its size, and most of its differences would be lost"
    if fit.column.vector_size and are_crowded(distinct, "float32"):
        return f"{why} in a vector's 32 bits. Declare it `list<float>` under `columns`"
    if op.op == "identity" and need_64_bits(distinct):
        return f"{why} in a feature's 32 bits. Use `op: zscore`, which centres it first"
    is_rounded = fit.column.element == "int" and np.abs(distinct).max(initial=0) > _EXACT_INTS
    if is_rounded and are_crowded(distinct, "float64"):
        return f"{why} in 64-bit floats. Subtract a constant with `derive`, or use `op: hash`"
    return None


def _warning(numbers: Numbers) -> str | None:
    if numbers.low is not None and numbers.low == numbers.high:
        return f"is constant in the training rows ({numbers.low:g})"
    return None


def _line(op: Scale, numbers: Numbers) -> tuple[float, float, float]:
    """The mean, and the centre and spread to scale by."""
    moments = numbers.log_moments if op.op == "log" else numbers.moments
    if op.op == "identity":
        return moments.mean, 0.0, 1.0
    if op.op == "minmax":
        low, high = numbers.low or 0.0, numbers.high or 0.0
        return moments.mean, low, high - low or 1.0
    return moments.mean, moments.mean, moments.deviation or 1.0


def scale(op: Scale, fit: Fit) -> Fitted:
    numbers = _statistics(fit)
    mean, centre, spread = _line(op, numbers)

    def apply(raw: tf.Tensor) -> list[tf.Tensor]:
        missing, values = is_missing(raw), tf.cast(raw, tf.float64)
        if op.op == "log":
            values = tf.sign(values) * tf.math.log1p(tf.abs(values))
        values = (tf.where(missing, tf.constant(mean, tf.float64), values) - centre) / spread
        finite = tf.maximum(tf.minimum(values, _LARGEST), -_LARGEST)
        flag = tf.reduce_any(missing, axis=1) if fit.column.vector_size else missing
        return [tf.cast(finite, tf.float32), tf.cast(flag, tf.float32)]

    info = {"kind": "number", "low": numbers.low, "high": numbers.high}
    return Fitted(
        apply,
        info | {"packed": bool(fit.column.vector_size)},
        _warning(numbers),
        _refusal(op, fit, numbers),
    )


def quantiles(op: Quantiles, fit: Fit) -> Fitted:
    """Ids from 1. A value equal to a boundary falls in the bucket below it."""
    numbers = _statistics(fit)
    bounds = np.unique(numbers.sketch.quantiles(np.arange(1, op.buckets) / op.buckets))
    bounds = np.append(bounds[bounds != numbers.high], np.inf)

    def apply(raw: tf.Tensor) -> list[tf.Tensor]:
        # Rounded as the values are, so that one on a boundary stays on it.
        edges = bounds.astype(np.float32).astype(float) if raw.dtype == tf.float32 else bounds
        flat = tf.reshape(tf.cast(raw, tf.float64), [1, -1])
        below = tf.raw_ops.LowerBound(sorted_inputs=edges[None], values=flat, out_type=tf.int64)
        return ids_unless(is_missing(raw), tf.reshape(below + 1, tf.shape(raw)))

    info = {"kind": "id", "cardinality": op.buckets + 1, "low": numbers.low, "high": numbers.high}
    return Fitted(apply, info, _warning(numbers), _refusal(op, fit, numbers))

"""The built-in feature ops. A new one needs a class in `spec.features` and a line here."""

from collections.abc import Callable
from typing import Any

from beam_jobs.ops import calendar, images, numbers, text, tokens
from beam_jobs.ops.fitting import Fit, Fitted
from pipeline_runtime.spec import features

_OPS: dict[type, Callable[[Any, Fit], Fitted]] = {
    features.Scale: numbers.scale,
    features.Quantiles: numbers.quantiles,
    features.Vocabulary: tokens.vocabulary,
    features.Hash: tokens.hashed,
    features.Cross: tokens.cross,
    features.Calendar: calendar.calendar,
    features.Text: text.text,
    features.Image: images.image,
}


def fit_op(op: features.Op, fit: Fit) -> Fitted:
    return _OPS[type(op)](op, fit)

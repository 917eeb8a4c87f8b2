"""Each operator in its two forms, side by side: for NumPy and Arrow, and for TensorFlow.

Both forms see whole columns without missing values; `evaluate.py` keeps track of those. Text is an
Arrow array in the first form. The second is handed `tf`, because ingest must not load it.
Patterns are RE2 in both.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline_runtime.spec.expressions import text
from pipeline_runtime.spec.expressions.calendar import part_in_graph, part_in_numpy


class Operator(NamedTuple):
    arrow: Callable[..., Any]
    tensorflow: Callable[..., Any]


def _alike(numpy_name: str, tensorflow_name: str | None = None) -> Operator:
    return Operator(
        getattr(np, numpy_name),
        lambda tf, *args: getattr(tf.math, tensorflow_name or numpy_name)(*args),
    )


def _numpy(array: pa.Array) -> Any:
    return array.to_numpy(zero_copy_only=False)


_SAME_NAME = (
    "abs", "add", "ceil", "cos", "exp", "floor", "greater", "greater_equal", "log", "logical_not",
    "multiply", "negative", "sign", "sin", "sqrt", "subtract", "tan",
)  # fmt: skip

OPERATORS: dict[str, Operator] = {
    **{name: _alike(name) for name in _SAME_NAME},
    "asin": _alike("arcsin", "asin"),
    "acos": _alike("arccos", "acos"),
    "atan": _alike("arctan", "atan"),
    "atan2": _alike("arctan2", "atan2"),
    # The optimiser would turn a plain x / 49 into x * (1 / 49), which FLOOR can tell from it.
    "divide": Operator(
        np.divide,
        lambda tf, a, b: tf.where(tf.equal(b, 0), a * np.nan, tf.math.divide_no_nan(a, b)),
    ),
    "equal": _alike("equal"),
    "is_finite": _alike("isfinite", "is_finite"),
    "power": _alike("power", "pow"),
    "round_to_even": _alike("rint"),
    "remainder": Operator(np.fmod, lambda tf, a, b: tf.truncatemod(a, b)),
    "cast": Operator(lambda x, dtype: x.astype(dtype), lambda tf, x, dtype: tf.cast(x, dtype)),
    "where": Operator(
        lambda c, a, b: pc.if_else(c, a, b) if isinstance(a, pa.Array) else np.where(c, a, b),
        lambda tf, c, a, b: tf.where(c, a, b),
    ),
    "same_text": Operator(lambda a, b: _numpy(pc.equal(a, b)), lambda tf, a, b: tf.equal(a, b)),
    "join": Operator(
        lambda *parts: pc.binary_join_element_wise(*parts, ""),
        lambda tf, *parts: tf.strings.join(parts),
    ),
    "length": Operator(
        lambda x: _numpy(pc.utf8_length(x)).astype(np.int64),
        lambda tf, x: tf.cast(tf.strings.length(x, unit="UTF8_CHAR"), "int64"),
    ),
    "recase": Operator(text.recased_in_arrow, text.recased_in_graph),
    "slice": Operator(text.slice_in_arrow, text.slice_in_graph),
    "part": Operator(text.part_in_arrow, text.part_in_graph),
    "matches": Operator(
        lambda x, pattern: _numpy(pc.match_substring_regex(x, rf"\A(?:{pattern})\z")),
        lambda tf, x, pattern: tf.strings.regex_full_match(x, pattern),
    ),
    "replace": Operator(
        lambda x, rule: pc.replace_substring_regex(x, *rule),
        lambda tf, x, rule: tf.strings.regex_replace(x, *rule),
    ),
    "calendar": Operator(part_in_numpy, part_in_graph),
    "to_text": Operator(
        lambda x: pa.array(x).cast(pa.string()), lambda tf, x: tf.strings.as_string(x)
    ),
    "to_number": Operator(
        lambda x, dtype: _numpy(x.cast(dtype)), lambda tf, x, dtype: tf.strings.to_number(x, dtype)
    ),
}

"""Runs an expression's tree. SQL's rules for missing values are here, once for both engines."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from pipeline_runtime.spec.expressions.operators import OPERATORS
from pipeline_runtime.spec.expressions.tree import Expression, Node

_DTYPES = {"int": "int64", "timestamp": "int64", "float": "float64", "bool": "bool"}
# What stands in for a missing value. No operator fails on these.
_FILLERS = {"int": 1, "timestamp": 1, "float": 1.0, "bool": False, "string": "1"}
# Where these give empty text, it is missing. Only a '' that is written out stays text.
_MAKING_TEXT = ("join", "replace", "recase", "slice", "part")


class Values(NamedTuple):
    data: Any
    known: Any  # false where the value is missing


class Engine(ABC):
    """Evaluates expressions over one batch of rows."""

    @abstractmethod
    def apply(self, name: str, *args: Any) -> Any: ...

    @abstractmethod
    def repeated(self, value: Any, kind: str) -> Any: ...

    def evaluate(self, expression: Expression, columns: Mapping[str, Values]) -> Values:
        """As a column holds it: empty text is missing, as is a float beyond 32 bits."""
        done: dict[Node, Values] = {}

        def visit(node: Node) -> Values:
            if node not in done:
                found = columns[node.value] if node.op == "column" else None
                data, known = found or self._compute(node, [visit(arg) for arg in node.args])
                if node.type == "float":  # so 1 / 0 and SQRT(-1) are missing
                    known = known & self.apply("is_finite", data)
                elif node.op in _MAKING_TEXT:
                    known = known & self._is_filled(data)
                filler = self.repeated(_FILLERS[node.type], node.type)
                done[node] = Values(self.apply("where", known, data, filler), known)
            return done[node]

        data, known = visit(expression.root)
        if expression.root.type == "float":
            known = known & self.apply("is_finite", self.apply("cast", data, "float32"))
        elif expression.root.type == "string":
            known = known & self._is_filled(data)
        return Values(data, known)

    def _is_filled(self, text: Any) -> Any:
        return ~self.apply("same_text", text, self.repeated("", "string"))

    def _compute(self, node: Node, args: list[Values]) -> Values:
        if node.op == "literal":
            is_known = node.value is not None
            data = self.repeated(node.value if is_known else _FILLERS[node.type], node.type)
            return Values(data, self.repeated(is_known, "bool"))
        if node.op == "is_known":
            data, known = args[0]
            known = known & self._is_filled(data) if node.args[0].type == "string" else known
            return Values(known, self.repeated(True, "bool"))
        if node.op == "if":  # a missing truth value holds False
            taken, then, otherwise = args[0].data, args[1], args[2]
            return Values(
                *(self.apply("where", taken, *pair) for pair in zip(then, otherwise, strict=True))
            )
        known = args[0].known
        for arg in args[1:]:
            known = known & arg.known
        if node.op == "or":
            return Values(data := args[0].data | args[1].data, known | data)
        extra = () if node.value is None else (node.value,)
        return Values(self.apply(node.op, *(arg.data for arg in args), *extra), known)


class _Arrow(Engine):
    def __init__(self, rows: int) -> None:
        self._rows = rows

    def apply(self, name: str, *args: Any) -> Any:
        return OPERATORS[name].arrow(*args)

    def repeated(self, value: Any, kind: str) -> Any:
        if kind == "string":
            return pa.repeat(value, self._rows)
        return np.broadcast_to(np.array(value, _DTYPES[kind]), self._rows)


class TensorFlow(Engine):
    def __init__(self, tf: Any, rows: Any) -> None:
        self._tf, self._rows = tf, rows

    def apply(self, name: str, *args: Any) -> Any:
        return OPERATORS[name].tensorflow(self._tf, *args)

    def repeated(self, value: Any, kind: str) -> Any:
        return self._tf.fill([self._rows], self._tf.constant(value, _DTYPES.get(kind, kind)))


def _values(column: pa.ChunkedArray) -> Values:
    array = column.combine_chunks()
    known = array.is_valid().to_numpy(zero_copy_only=False)
    if pa.types.is_dictionary(array.type) or array.type == pa.string():
        return Values(array.cast(pa.string()), known)
    if array.type == pa.bool_():
        return Values(array.fill_null(False).to_numpy(zero_copy_only=False), known)
    wide = array.cast(pa.float64() if pa.types.is_floating(array.type) else pa.int64())
    return Values(wide.fill_null(0).to_numpy(), known)


def evaluate(expression: Expression, table: pa.Table) -> pa.Array:
    """The expression for each of the typed rows."""
    columns = {name: _values(table[name]) for name in expression.columns}
    with np.errstate(all="ignore"):
        data, known = _Arrow(table.num_rows).evaluate(expression, columns)
    if expression.root.type == "string":
        return OPERATORS["where"].arrow(known, data, pa.scalar(None, pa.string()))
    kind = pa.timestamp("us", "UTC") if expression.root.type == "timestamp" else None
    return pa.array(data, kind, mask=~known)

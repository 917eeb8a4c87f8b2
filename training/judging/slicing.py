"""Groups rows by the values of a column."""

import itertools
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from pipeline_runtime.core.spec import Spec

MOST_SLICES = 500  # of one column; the largest are kept
_MOST_NUMBERS = 50
_RANGES = 5


def _is_category(spec: Spec, name: str) -> bool:
    return any(
        "string" in op.takes and name in op.columns_of(feature)
        for feature, op in spec.features.items()
    )


def _ranges(values: pa.Array) -> pa.Array:
    numbers = values.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    edges = np.unique(np.nanquantile(numbers, np.linspace(0, 1, _RANGES + 1), method="lower"))
    if len(edges) == 1:
        return values.cast(pa.string())
    names = [f"{low:,.6g} to under {high:,.6g}" for low, high in itertools.pairwise(edges)]
    names[-1] = names[-1].replace("under ", "")
    at = np.searchsorted(edges[1:-1], numbers, "right")
    return pa.array(names).take(pa.array(at, mask=np.isnan(numbers)))


def slices(spec: Spec, name: str, values: pa.Array) -> Iterator[tuple[str, NDArray[np.int64]]]:
    """Each slice's name and rows, the largest first. Times go by day, and numbers by fifths."""
    kind = spec.columns[name].type
    if kind == "timestamp":
        values = pc.strftime(values.cast(pa.timestamp("us", spec.timezone)), "%Y-%m-%d")
    elif kind in ("int", "float") and not _is_category(spec, name):
        values = _ranges(values) if pc.count_distinct(values).as_py() > _MOST_NUMBERS else values
    coded = values.cast(pa.string()).dictionary_encode(null_encoding="encode")
    codes = coded.indices.to_numpy()
    sizes = np.bincount(codes)
    order, ends = np.argsort(codes, kind="stable"), np.cumsum(sizes)
    for code in np.argsort(-sizes, kind="stable")[:MOST_SLICES]:
        value = coded.dictionary[code].as_py()
        yield (
            "(missing)" if value is None else value[:200],
            order[ends[code] - sizes[code] : ends[code]],
        )

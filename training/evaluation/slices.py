"""Groups rows by the values of a column."""

import itertools
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from pipeline_runtime.monitoring.checks import measures
from pipeline_runtime.spec import Spec
from pipeline_runtime.spec.enrichment import DAYS_AHEAD

MOST_SLICES = 500  # of one column; the largest are kept
_MOST_NUMBERS = 50
_RANGES = 5


def _is_category(spec: Spec, name: str) -> bool:
    return any(
        "categories" in op.statistics() and name in op.columns_of(feature)
        for feature, op in spec.features.items()
    )


def _ranges(values: pa.Array) -> pa.DictionaryArray:
    numbers = values.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    shares = np.linspace(0, 1, _RANGES + 1)[1:-1]
    edges = np.unique(np.nanquantile(numbers, shares, method="lower"))
    ends = [measures.number(edge, 7) for edge in edges]
    between = [f"{low} to {high}" for low, high in itertools.pairwise(ends)]
    names = [f"up to {ends[0]}", *between, f"over {ends[-1]}", None]
    at = np.where(np.isnan(numbers), len(names) - 1, np.searchsorted(edges, numbers))
    return pa.DictionaryArray.from_arrays(at, pa.array(names))


def slices(spec: Spec, name: str, values: pa.Array) -> Iterator[tuple[str, NDArray[np.int64]]]:
    """Each slice's name and rows: fifths of a number in order, and else the largest first."""
    kind = spec.all_columns[name].type
    if kind == "timestamp":
        values = pc.strftime(values.cast(pa.timestamp("us", spec.timezone)), "%Y-%m-%d")
    is_number = kind in ("int", "float") and not _is_category(spec, name)
    by_range = is_number and pc.count_distinct(values).as_py() > _MOST_NUMBERS
    if name == DAYS_AHEAD and not by_range:
        days = values.to_numpy()
        yield from ((str(each), np.flatnonzero(days == each)) for each in np.unique(days))
        return
    coded = _ranges(values) if by_range else values.cast(pa.string()).dictionary_encode("encode")
    codes = coded.indices.to_numpy()
    sizes = np.bincount(codes)
    order, ends = np.argsort(codes, kind="stable"), np.cumsum(sizes)
    largest = np.argsort(-sizes, kind="stable")[:MOST_SLICES]
    for code in np.flatnonzero(sizes) if by_range else largest:
        value, rows = coded.dictionary[code].as_py(), order[ends[code] - sizes[code] : ends[code]]
        yield "(missing)" if value is None else value[:200], rows

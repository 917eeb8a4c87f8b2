"""Arrow has many layouts for one value. This brings each to the one that the converters take."""

import contextlib
import datetime as dt
import decimal
import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline_runtime.sources.parsing.outcome import mask, whole
from pipeline_runtime.spec.date_formats import PER_SECOND

_PLAIN = {
    pa.large_string(): pa.string(),
    pa.string_view(): pa.string(),
    pa.large_binary(): pa.binary(),
    pa.binary_view(): pa.binary(),
    pa.float16(): pa.float32(),
}
_LISTS = (
    pa.ListType | pa.LargeListType | pa.FixedSizeListType | pa.ListViewType | pa.LargeListViewType
)
_AS_STORED = ("arrow.json", "arrow.fixed_shape_tensor")
# A pandas period counts steps from 1970: NumPy's unit, the units in a step, and the first's offset.
_PERIODS = {
    **dict.fromkeys(("Y-DEC", "A-DEC"), ("Y", 1, 0)),
    "Q-DEC": ("M", 3, 0),
    "W-SUN": ("D", 7, -10),
    **{unit: (unit, 1, 0) for unit in ("M", "D", "h", "s", "ms", "us", "ns")},
    **dict.fromkeys(("min", "T"), ("m", 1, 0)),
    "H": ("h", 1, 0),
}
_NATIVE = {int, float, bool, str, bytes, list, decimal.Decimal, dt.datetime, dt.date}


def plain(values: Any, field: Any = None) -> Any:
    """`field` names an extension type that no imported library has registered."""
    kind, tags = values.type, (field is not None and field.metadata) or {}
    if isinstance(kind, pa.BaseExtensionType):
        details = getattr(kind, "__arrow_ext_serialize__", bytes)()
        return _extension(whole(values).storage, kind.extension_name, details)
    if name := tags.get(b"ARROW:extension:name"):
        details = tags.get(b"ARROW:extension:metadata", b"")
        return _extension(whole(values), name.decode(errors="replace"), details)
    if pa.types.is_dictionary(kind):
        return plain((values := whole(values)).dictionary).take(values.indices)
    if pa.types.is_run_end_encoded(kind):
        values = whole(values)
        runs = np.arange(values.offset, values.offset + len(values))
        return plain(values.values).take(np.searchsorted(values.run_ends, runs, "right"))
    if isinstance(kind, _LISTS):
        items = plain((values := whole(values)).flatten(), kind.value_field)
        ends = np.cumsum(pc.list_value_length(values).fill_null(0).to_numpy())
        offsets = np.concatenate([[0], ends]).astype(np.int32)
        return pa.ListArray.from_arrays(offsets, items, mask=values.is_null())
    return values.cast(_PLAIN[kind]) if kind in _PLAIN else values


def _extension(stored: Any, name: str, details: bytes) -> Any:
    if name in _AS_STORED:
        return plain(stored)
    if name == "arrow.bool8":
        return stored.cast(pa.bool_())
    if name == "arrow.uuid":
        each = pa.ExtensionArray.from_storage(pa.uuid(), stored).to_pylist()
        return pa.array([value and str(value) for value in each], pa.string())
    if name == "pandas.period":
        with contextlib.suppress(ValueError, KeyError, TypeError):
            name += f"[{(frequency := json.loads(details)['freq'])}]"
            return _period_starts(stored, *_PERIODS[frequency])
    # An unknown extension's storage may not be its value, so give it a type that every converter
    # refuses.
    return pa.ExtensionArray.from_storage(pa.opaque(pa.null(), name, ""), pa.nulls(len(stored)))


def _period_starts(ordinals: Any, unit: str, step: int, offset: int) -> Any:
    starts = (ordinals.fill_null(0).to_numpy() * step + offset).astype(f"datetime64[{unit}]")
    unit = "D" if unit in "YMD" else "ns" if unit == "ns" else "us"
    return pa.array(starts.astype(f"datetime64[{unit}]"), mask=mask(ordinals.is_null()))


def is_opaque(kind: Any) -> bool:
    return is_opaque(kind.value_type) if pa.types.is_list(kind) else isinstance(kind, pa.OpaqueType)


def type_name(kind: Any) -> str:
    return str(kind.type_name if isinstance(kind, pa.OpaqueType) else kind)


def seconds(values: Any) -> Any:
    """Durations, or times of day, as 64-bit floats."""
    counts = values.cast(pa.int32()) if pa.types.is_time32(values.type) else values
    counts = counts.cast(pa.int64()).cast(pa.float64(), safe=False)
    return pc.divide(counts, float(PER_SECOND[values.type.unit]))


def as_text(value: Any, decimal_mark: str | None) -> bytes | None:
    if value is None or isinstance(value, bytes):
        return value
    if isinstance(value, list | dict):
        value = json.dumps(value, default=str)
    elif isinstance(value, float | decimal.Decimal):
        value = str(value).replace(".", decimal_mark or ".")
    return str(value).encode("utf-8", "surrogatepass")


def from_python(values: Sequence[Any], decimal_mark: str | None) -> Any:
    """A column that holds several types goes through text, which loses nothing."""
    kinds = set(map(type, values)) - {type(None)}
    if len(kinds) <= 1 and kinds <= _NATIVE:
        with contextlib.suppress(pa.ArrowException, OverflowError, TypeError, UnicodeError):
            return pa.array(values)
    return pa.array([as_text(value, decimal_mark) for value in values], pa.binary())

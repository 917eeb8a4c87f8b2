"""Lists and vectors: from Arrow lists, or from text that is delimited or in brackets."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline_runtime.sources import limits
from pipeline_runtime.sources.parsing import printed_lists
from pipeline_runtime.sources.parsing.outcome import (
    Converted,
    Mask,
    by_distinct,
    mask,
    matches,
    only,
    whole,
)
from pipeline_runtime.sources.parsing.strings import NOT_AVAILABLE, SPACES, without

TEXT_LIST = pa.list_(pa.string())
_TOO_LONG = f"has over {limits.LIST_LENGTH:,} items, which is the limit"
_SHORTENED = "was shortened with ... when it was printed; export lists as JSON or in Parquet"
_SPACED_NUMBERS = r"-?\d[\d.]*(?:\s+-?\d[\d.]*)+"
_SPACED_WORDS = r"[\w.+<>-]+(?:\s+[\w.+<>-]+)+"
_SIMPLY_QUOTED = r"""\s*(?:"[^"\\,]*"|'[^'\\,]*')\s*"""


def is_list(kind: Any) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def _assembled(lengths: Any, items: Any, valid: Mask) -> Any:
    offsets = np.concatenate([[0], np.cumsum(lengths)]).astype(np.int32)
    return pa.ListArray.from_arrays(offsets, items, mask=None if valid.all() else pa.array(~valid))


def lengths_of(lists: Any) -> Any:
    return pc.list_value_length(lists).fill_null(0).to_numpy()


def sole_items(lists: Any) -> Any:
    """The item of each list that has exactly one."""
    return lists.values.take(only(lists.offsets[:-1], lengths_of(lists) == 1))


def _split(text: Any, separator: str, clean: Callable[[Any], Any]) -> Any:
    # One split past the limit is enough to know, and keeps memory bounded.
    if separator == " ":
        lists = pc.ascii_split_whitespace(text, max_splits=limits.LIST_LENGTH)
    else:
        lists = pc.split_pattern(text, separator, max_splits=limits.LIST_LENGTH)
    is_empty = mask(pc.equal(text, ""))
    lengths = np.where(is_empty, 0, lengths_of(lists))
    items = clean(pc.utf8_trim(only(lists, ~is_empty).flatten(), SPACES))
    return _assembled(lengths, items, mask(text.is_valid()))


def from_text(text: Any, element: str, separator: Callable[[Any], str]) -> Converted:
    """Lists of text."""
    text = without(
        pc.utf8_trim(whole(text), SPACES), NOT_AVAILABLE if element != "string" else [""]
    )
    text = printed_lists.unwrapped(text)
    in_brackets = matches(text, printed_lists.IN_BRACKETS)
    bare = only(text, ~in_brackets)
    lists = _split(bare, separator(bare), lambda items: items)
    if not in_brackets.any():
        return Converted(lists)
    inner = pc.utf8_trim(pc.utf8_slice_codeunits(only(text, in_brackets), 1, -1), SPACES)
    spaced = matches(inner, _SPACED_NUMBERS if element == "string" else _SPACED_WORDS)
    simple = matches(inner, rf"""[^"'\[\]{{}}(]*|{_SIMPLY_QUOTED}(?:,{_SIMPLY_QUOTED})*""")
    has_dots = mask(pc.match_substring(inner, "...")) | mask(pc.match_substring(inner, "…"))
    spaced, simple = spaced & ~has_dots, simple & ~spaced & ~has_dots
    parts = [lists, _split(only(inner, simple), ",", _unquoted)]
    if spaced.any():  # NumPy prints an array without commas
        parts.append(_split(only(inner, spaced), " ", _unquoted))
    hard = in_brackets & ~simple & ~spaced
    if not hard.any():
        return Converted(pc.coalesce(*parts))
    parsed = by_distinct(only(text, hard), _printed)
    return parsed._replace(values=pc.coalesce(*parts, parsed.values))


def _printed(text: Any) -> Converted:
    """Escapes, and commas inside items, are left to Python."""
    cells = text.to_pylist()
    lists = pa.array(map(printed_lists.items, cells), TEXT_LIST, size=len(cells))
    bad = mask(lists.is_null())
    short = bad & np.array(
        [b and printed_lists.is_shortened(c) for b, c in zip(bad, cells, strict=True)]
    )
    return Converted(lists, ((short, _SHORTENED), (bad, "is not a list of plain values")))


def _unquoted(items: Any) -> Any:
    items = without(items, ["null", "None", "NULL", "nan", "<NA>", "undefined"])
    return pc.replace_substring_regex(items, r"""(?s)^["'](.*)["']$""", r"\1")


def convert(lists: Any, size: int | None, convert_items: Callable[[Any], Converted]) -> Converted:
    """Lists of the declared element type. With `size`, vectors of exactly that length."""
    lists = whole(lists)
    lengths, valid = lengths_of(lists), mask(lists.is_valid())
    faults = [(lengths > limits.LIST_LENGTH, _TOO_LONG)]
    if size is not None:
        wrong = (lengths != size) & (lengths > 0)
        common = np.unique(lengths[wrong])[:20].tolist()
        faults += [(lengths == n, f"has {n:,} numbers, not {size:,}") for n in common]
        faults.append((wrong, f"does not have {size:,} numbers"))
        valid = valid & (lengths == size)
    valid = valid & (lengths <= limits.LIST_LENGTH)
    lengths = np.where(valid, lengths, 0)
    items, item_faults, warnings = convert_items(
        (lists if valid.all() else lists.filter(valid)).flatten()
    )
    items = whole(items)

    def per_row(flags: Mask) -> Any:
        return np.bincount(np.repeat(np.arange(len(lists)), lengths)[flags], minlength=len(lists))

    faults += [(per_row(at) > 0, f"has an item that {why}") for at, why in item_faults if at.any()]
    result = _assembled(lengths, items, valid)
    if size is not None and items.null_count:
        absent = per_row(mask(items.is_null()))
        faults.append(((absent > 0) & (absent < size), "has missing numbers among real ones"))
        result = only(result, absent == 0)
    return Converted(result, tuple(faults), warnings)

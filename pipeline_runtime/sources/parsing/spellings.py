"""Values of a string column that programs write in two ways: 10115.0 and 10115, true and True."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline_runtime.sources.parsing.outcome import mask, matches, whole
from pipeline_runtime.spec.read_options import Spelling

_AS_INT = r"-?(?:0|[1-9]\d*)"
AS_FLOAT = rf"{_AS_INT}\.0+"


def has_whole_floats(text: Any) -> bool:
    text = whole(text)
    data = text.buffers()[2]
    has_dots = data is not None and (np.frombuffer(data, np.uint8) == ord(".")).any()
    return bool(
        has_dots and pc.any(pc.or_(*(pc.ends_with(text, e) for e in (".0", ".00")))).as_py()
    )


def as_ints(text: Any) -> Any:
    return pc.replace_substring_regex(text, rf"^({_AS_INT})\.0+$", r"\1")


def spelling_of(tokens: Any) -> Spelling:
    """Of a column's distinct values. Where they have both spellings, those are two values."""

    def only_one(word: str) -> str | None:
        found = pc.unique(tokens.filter(matches(tokens, f"(?i){word}")))
        return found[0].as_py() if len(found) == 1 else None

    has_ints, has_floats = (bool(matches(tokens, each).any()) for each in (_AS_INT, AS_FLOAT))
    return Spelling(
        true=only_one("true"),
        false=only_one("false"),
        whole_numbers=None if has_ints == has_floats else "int" if has_ints else "float",
    )


def respelled(text: Any, spelling: Spelling) -> Any:
    """The text as a model's training rows wrote it."""
    if spelling.whole_numbers == "int" and has_whole_floats(text):
        text = as_ints(text)
    elif spelling.whole_numbers == "float":
        text = pc.replace_substring_regex(text, rf"^({_AS_INT})$", r"\1.0")
    for word in filter(None, (spelling.true, spelling.false)):
        is_word = mask(pc.equal(pc.ascii_lower(text), word.lower()))
        text = pc.if_else(is_word, pa.scalar(word), text)
    return text

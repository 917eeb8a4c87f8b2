"""Durations in text, as pandas, Python, PostgreSQL and ISO 8601 write them, in seconds."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline_runtime.sources.parsing.outcome import matches
from pipeline_runtime.sources.parsing.times import Fields

_SECONDS = r"(?P<S>\d{1,12}(?:\.\d{1,12})?)"
_CLOCK = rf"(?P<minus>[-+]?)(?P<H>\d{{1,9}}):(?P<M>[0-5]\d):{_SECONDS}"
_SPELLINGS = (
    rf"(?:(?P<back>-?)(?P<d>\d{{1,9}}) days?,? )?{_CLOCK}",
    r"(?P<back>-?)(?P<d>\d{1,9}) days?",
    rf"(?P<all>-?)P(?:(?P<d>\d{{1,9}})D)?(?:T(?:(?P<H>\d{{1,9}})H)?(?:(?P<M>\d{{1,9}})M)?(?:{_SECONDS}S)?)?",
)
LIKELY = r"-?(?:\d+ days?\b.*|\d+:\d\d:[\d.]+|PT?\d[\d.DTHMS]*[DHMS])"


def seconds(text: Any) -> Any:
    """Null where the text is no duration."""
    found = np.full(len(text), np.nan)
    is_likely = matches(text, LIKELY)
    for pattern in _SPELLINGS if is_likely.any() else ():
        fields = Fields(text, pattern)
        back, minus, whole = (
            np.where(matches(fields.text(name), "-"), -1, 1) for name in ("back", "minus", "all")
        )
        rest = pc.utf8_lpad(fields.text("S"), 1, "0").cast(pa.float64()).to_numpy()
        clock = fields.number("H") * 3600 + fields.number("M") * 60 + rest
        found[fields.rows] = whole * (back * fields.number("d") * 86_400 + minus * clock)
    return pa.array(found, mask=np.isnan(found) | ~is_likely)

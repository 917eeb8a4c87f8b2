"""The shortcut for plain values gives what the parser gives, or nothing."""

import datetime as dt
import json

import pyarrow as pa
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline_runtime.sources.formats.json_lines.reader import Number
from pipeline_runtime.sources.in_memory import RowReader
from pipeline_runtime.sources.parsing.columns import arrow_type
from pipeline_runtime.sources.parsing.plain import PlainReader
from pipeline_runtime.spec.read_options import ReadOptions

TIMES = st.builds(
    lambda time, cut, mark, zone: time.isoformat(mark)[:cut] + zone,
    st.datetimes() | st.datetimes(dt.datetime(2024, 10, 27), dt.datetime(2024, 10, 27, 4)),
    st.sampled_from([10, 19, 19, 23, 26]),
    st.sampled_from("T "),
    st.sampled_from(["", "", "Z", "+05:30", "-11:00"]),
)
INTS = st.integers() | st.sampled_from([-999, 0, 5, 2**53 + 1, -(2**63), 2**63 - 1, 1717243200])
FLOATS = st.floats() | st.floats(-10, 10) | INTS | st.just(-999.0)
TEXTS = st.text(max_size=3) | st.sampled_from(["a", "a", "NA", " a", "e\u0301", "é", "a\xa0", "1"])
COLUMNS = [
    ({"type": "int"}, INTS | st.booleans()),
    ({"type": "int", "min": "0", "max": "5", "required": True}, st.integers(-1, 6)),
    ({"type": "float"}, FLOATS | st.booleans()),
    ({"type": "float", "min": "0.1"}, FLOATS | st.just(0.1)),
    ({"type": "bool"}, st.booleans() | INTS),
    ({"type": "string"}, TEXTS | FLOATS),
    ({"type": "string", "values": ["a", "NA"]}, TEXTS),
    ({"type": "timestamp"}, TIMES | INTS),
    ({"type": "list<int>"}, st.lists(INTS | st.none(), max_size=3)),
    ({"type": "list<string>"}, st.lists(TEXTS, max_size=3)),
    ({"type": "vector<2>"}, st.lists(FLOATS, min_size=1, max_size=3)),
]
SOURCES = st.fixed_dictionaries(
    {"path": st.just("rows")},
    optional={
        "null_values": st.sampled_from([["NA", "-999"], ["2024-10-27"], ["0", "0,1"]]),
        "date_format": st.sampled_from(["epoch_s", "epoch_ms", "excel", "%Y-%d-%m"]),
        "decimal": st.just(","),
        "trim": st.just(False),
    },
)


def _read_options(column, source=None, timezone="UTC", as_cells=()):
    source = source or {"path": "rows"}
    return ReadOptions(source=source, columns={"x": column}, timezone=timezone, as_cells=as_cells)


@settings(max_examples=500)
@given(
    st.sampled_from(COLUMNS).flatmap(lambda c: st.tuples(st.just(c[0]), c[1] | c[1] | st.none())),
    SOURCES,
    st.sampled_from(["UTC", "Europe/Paris"]),
    st.sampled_from([(), ("x",)]),
)
def test_what_the_shortcut_takes_the_parser_reads_the_same(case, source, timezone, as_cells):
    column, value = case
    read_options = _read_options(column, source, timezone, as_cells)
    rows = json.loads(json.dumps([{"x": value}]), parse_float=Number)
    if values := PlainReader(read_options).read(rows):
        (batch,) = RowReader(read_options).read_rows(rows)
        assert not batch.rejects
        assert (
            batch.table["x"][0] == pa.array(values["x"], arrow_type(read_options.columns["x"]))[0]
        )


def test_the_usual_values_take_the_shortcut():
    for kind, value, expected in [
        ("int", 3, 3),
        ("float", Number("2.5"), 2.5),
        ("bool", True, True),
        ("string", "café", "café"),
        ("string", None, None),
        ("timestamp", "1970-01-01T01:00:01+01:00", 10**6),
        ("list<int>", [1, 2], [1, 2]),
        ("vector<2>", [1, 2], [1.0, 2.0]),
    ]:
        assert PlainReader(_read_options({"type": kind})).read([{"x": value}]) == {"x": [expected]}

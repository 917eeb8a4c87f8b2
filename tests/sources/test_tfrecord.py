import gzip
import struct

import google_crc32c
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline_runtime.errors import DataError
from tests.sources.readers import read_path
from tests.support.pipelines import _example_class, decode_records


def framed(payloads):
    def checked(data):
        crc = google_crc32c.value(data)
        return data + struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)

    return b"".join(checked(struct.pack("<Q", len(each))) + checked(each) for each in payloads)


def example(**features):
    """Serialized by the protobuf library."""
    message = _example_class()()
    for key, values in features.items():
        entry = message.features.feature.add(key=key)
        entry.value.SetInParent()
        for value in values:
            kind = {int: "ints", float: "floats", bytes: "bytes"}[type(value)]
            getattr(entry.value, kind).value.append(value)
    return message.SerializeToString()


ROW = st.fixed_dictionaries(
    {},
    optional={
        "i": st.lists(st.integers(-(2**63) + 1, 2**63 - 1), max_size=4),
        "f": st.lists(st.floats(-1e6, 1e6, width=32), max_size=40),
        "s": st.lists(st.text("aé\n", min_size=1, max_size=150).map(str.encode), max_size=3),
    },
)


@settings(max_examples=60)
@given(rows=st.lists(ROW, max_size=25))
def test_agrees_with_the_protobuf_library(read_text, rows):
    columns = {"i": "list<int>", "f": "list<float>", "s": "list<string>"}
    result = read_text(framed(example(**row) for row in rows), columns, "data.tfrecord")
    decoded = [{**row, "s": [each.decode() for each in row.get("s", ())]} for row in rows]
    stored = [row | {"f": row["f"] and np.float32(row["f"]).tolist()} for row in result.rows]
    assert stored == [{key: row.get(key) or None for key in columns} for row in decoded]


def test_scalars_and_bad_records(read_text):
    payloads = [example(x=[1]), example(x=[1, 2]), b"\n\xff\xff", example(x=[3.0]), example()]
    result = read_text(framed(payloads), {"x": "int"}, "data.tfrecord")
    assert result.column("x") == [1, 3, None]
    assert "2 values" in result.reasons[2]
    assert "not a tf.train.Example" in result.reasons[3]


def test_damage_is_refused_with_the_record(read_text):
    data = framed([example(x=[n]) for n in range(3)])
    with pytest.raises(DataError, match="record 3: the file is cut off"):
        read_text(data[:-2], {"x": "int"}, "data.tfrecord")
    with pytest.raises(DataError, match="record 3: its checksum is wrong"):
        read_text(data[:-5] + b"\x09" + data[-4:], {"x": "int"}, "data.tfrecord")
    with pytest.raises(DataError, match="no column 'y'"):
        read_text(data, {"y": "int"}, "data.tfrecord")


def test_both_taxi_files_are_read_whole(shared):
    columns = {"company": "string", "fare": "float", "trip_seconds": "int"}
    for path, count in zip(
        sorted((shared / "data/tfrecords").glob("*.gz")), (9988, 5012), strict=True
    ):
        result = read_path(path, columns)
        expected = decode_records(gzip.decompress(path.read_bytes()))
        assert (len(result.rows), result.rejects) == (count, [])
        assert result.column("company") == [
            bytes(row["company"]).decode() or None for row in expected
        ]
        for name in ("fare", "trip_seconds"):
            known = [None if row[name] == [] else row[name] for row in expected]
            np.testing.assert_array_equal(np.float32(result.column(name)), np.float32(known))

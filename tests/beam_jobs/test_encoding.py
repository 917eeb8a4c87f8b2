import struct

import google_crc32c
import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from beam_jobs.materialize.examples import encode_examples
from tests.support.pipelines import decode_records

INTS = st.one_of(st.integers(0, 300), st.integers(-(2**63), 2**63 - 1))
FLOATS = st.floats(width=32, allow_nan=False)


@st.composite
def tables(draw, varying=False):
    rows, columns = draw(st.sampled_from([1, 2, 70, 2048])), {}
    for key in draw(
        st.lists(st.text("aé 名", min_size=1, max_size=140), min_size=1, max_size=5, unique=True)
    ):
        values, kind = draw(st.sampled_from([(INTS, pa.int64()), (FLOATS, pa.float32())]))
        width = draw(st.sampled_from([1, 2, 40]))
        cells = {
            "scalar": (values, kind),
            "fixed": (st.lists(values, min_size=width, max_size=width), pa.list_(kind, width)),
            "packed": (st.binary(min_size=width * 60, max_size=width * 60), pa.binary(width * 60)),
        }
        if varying:
            cells["list"] = (st.lists(values, max_size=4), pa.list_(kind))
            cells["bytes"] = (st.binary(max_size=9), pa.binary())
        cell, kind = cells[draw(st.sampled_from(sorted(cells)))]
        some = draw(st.lists(cell, min_size=1, max_size=3))
        # Sliced, since an array's offset is easily forgotten.
        columns[key] = pa.array([some[n % len(some)] for n in range(rows + 1)], kind)[1:]
    return columns, rows


def encoded(columns, rows):
    return b"".join(bytes(buffer) for buffer in encode_examples(columns, rows))


def assert_checksums(data):
    def masked(piece):
        crc = google_crc32c.value(piece)
        return struct.pack("<I", (((crc >> 15) | (crc << 17)) + 0xA282EAD8) % 2**32)

    while data:
        (size,) = struct.unpack_from("<Q", data)
        assert data[8:12] == masked(data[:8])
        assert data[12 + size : 16 + size] == masked(data[12 : 12 + size])
        data = data[16 + size :]


def assert_round_trip(columns, rows):
    data = encoded(columns, rows)
    expected = [
        {k: v[0] if isinstance(v, list) and len(v) == 1 else v for k, v in row.items()}
        for row in pa.table(columns).to_pylist()
    ]
    assert decode_records(data) == expected
    assert_checksums(data)


@settings(max_examples=120)
@given(tables())
def test_the_protobuf_library_reads_back_fixed_shapes(table):
    assert_round_trip(*table)


@pytest.mark.slow
@settings(max_examples=40)
@given(tables(varying=True))
def test_the_protobuf_library_reads_back_varying_shapes(table):
    assert_round_trip(*table)


@pytest.mark.slow
def test_tensorflow_reads_records_that_span_batches(tmp_path):
    import tensorflow as tf

    ids = np.random.default_rng(0).integers(0, 1 << 20, 40_000)
    columns = {"id": pa.array(ids), "x": pa.array(ids / 7, pa.float32())}
    (tmp_path / "shard").write_bytes(encoded(columns, len(ids)))
    [batch] = tf.data.TFRecordDataset(str(tmp_path / "shard")).batch(len(ids) + 1)
    parsed = tf.io.parse_example(
        batch,
        {"id": tf.io.FixedLenFeature([], tf.int64), "x": tf.io.FixedLenFeature([], tf.float32)},
    )
    np.testing.assert_array_equal(parsed["id"], ids)
    np.testing.assert_array_equal(parsed["x"], columns["x"])

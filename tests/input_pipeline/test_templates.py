"""Reading Examples by position gives what TensorFlow's parser gives."""

import struct

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from beam_jobs.materialize.examples import encode_examples
from pipeline_runtime.artifacts.dataset import Dataset
from pipeline_runtime.artifacts.summary import RowCounts
from pipeline_runtime.artifacts.tfrecords.row_layout import varint_widths
from pipeline_runtime.artifacts.tfrecords.schema import FeatureInfo, LabelInfo, Schema

pytestmark = pytest.mark.slow

# A feature's number of ids (None for numbers), its shape, and whether it is packed.
KINDS = st.one_of(
    st.tuples(
        st.sampled_from([2, 128, 129, 20_000, 2**40]), st.sampled_from([(), (3,)]), st.just(False)
    ),
    st.sampled_from([(None, (), False), (None, (2,), False), (None, (4,), True)]),
)


def example(kinds, rows):
    """A schema, and values of each of its keys."""
    rng, features, values = np.random.default_rng(rows), [], {}
    for n, (ids, shape, packed) in enumerate(kinds):
        facts = {"shape": shape, "cardinality": ids, "packed": packed, "columns": ()}
        kind = "id" if ids else "number"
        features.append(FeatureInfo(name=f"é{-n}", key="", kind=kind, op="", **facts))
        size = (rows, *shape)
        numbers = rng.normal(size=size).astype(np.float32)
        values[f"é{-n}"] = rng.choice([0, ids // 2, ids - 1], size) if ids else numbers
    label = LabelInfo(column="", task="multiclass", classes=("a", "b", "c"))
    values["label"] = rng.integers(0, 3, rows)
    return Schema(inputs=(), features=features, label=label), values


def records_of(schema, values):
    packed, columns = {f.name for f in schema.features if f.packed}, {}
    for name, each in values.items():
        if name in packed:
            columns[name] = pa.array([row.tobytes() for row in each], pa.binary(each[0].nbytes))
        elif each.ndim > 1:
            columns[name] = pa.FixedSizeListArray.from_arrays(each.ravel(), each.shape[1])
        else:
            columns[name] = pa.array(each)
    encoded = encode_examples(columns, len(values["label"]), varint_widths(schema))
    data = b"".join(map(bytes, encoded))
    (size,) = struct.unpack_from("<Q", data)
    return [data[at + 12 : at + 12 + size] for at in range(0, len(data), size + 16)]


def parser_of(schema):
    from pipeline_runtime.input_pipeline.parsing import Parser

    facts = {"layout": "rows", "compression": "none", "shards": {}, "partitions": ()}
    return Parser(Dataset(transform="", record_schema=schema, counts=RowCounts(), **facts))


def assert_read(parser, records, values):
    found = parser.features(parser.parse(records))
    assert {k: v.numpy().tolist() for k, v in found.items()} == {
        k: v.tolist() for k, v in values.items()
    }


@settings(max_examples=40)
@given(st.lists(KINDS, min_size=1, max_size=6), st.integers(1, 20))
def test_our_records_are_read_without_the_parser(kinds, rows):
    schema, values = example(kinds, rows)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("pipeline_runtime.input_pipeline.templates._MOST_BYTES_PER_KEY", 100)
        patch.delattr("tensorflow.io.parse_example")
        assert_read(parser_of(schema), records_of(schema, values), values)


def test_a_value_outside_its_range_is_still_read():
    schema, values = example([(128, (), False)], 5)
    values["label"][2] = -1
    assert_read(parser_of(schema), records_of(schema, values), values)


def test_records_of_the_same_length_in_another_order_are_not_misread():
    schema, values = example([(128, (), False)] * 3, 5)
    assert_read(parser_of(schema), records_of(schema, dict(reversed(values.items()))), values)

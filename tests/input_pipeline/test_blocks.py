"""Whatever the block encoder is given, TensorFlow's reader gives back."""

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline_runtime.artifacts.dataset import Dataset
from pipeline_runtime.artifacts.summary import RowCounts
from pipeline_runtime.artifacts.tfrecords import block_encoder as blocks
from pipeline_runtime.artifacts.tfrecords.schema import FeatureInfo, LabelInfo, Schema
from pipeline_runtime.errors import HeadraceError

LIMITS = (2, 256, 257, 65_536, 65_537, 2**31, 2**31 + 1, 2**62)
KINDS = st.one_of(
    st.tuples(st.sampled_from(["number", "flag"]), st.sampled_from([(), (1,), (3,)]), st.none()),
    st.tuples(st.just("id"), st.sampled_from([(), (3,), (None,)]), st.sampled_from(LIMITS)),
    st.just(("image", (), None)),
)


def schema_of(kinds):
    features = [
        FeatureInfo(
            name=f"é{n}", key="", kind=kind, op="", columns=(), shape=shape, cardinality=ids
        )
        for n, (kind, shape, ids) in enumerate(kinds)
    ]
    return Schema(inputs=(), features=features, label=LabelInfo(column="", task="multiclass"))


def random_column(feature, rows, rng):
    if feature.kind == "image":
        return pa.array([rng.bytes(size) for size in rng.integers(0, 3, rows) * 150])
    lengths = (
        rng.integers(0, 3, rows)
        if None in feature.shape
        else np.full(rows, np.prod(feature.shape, dtype=int))
    )
    if feature.kind == "number":
        flat = rng.normal(size=lengths.sum()).astype(np.float32)
    else:
        flat = rng.choice([0, 1, (feature.cardinality or 2) - 1], lengths.sum()).astype(
            feature.dtype
        )
    if None in feature.shape:
        return pa.ListArray.from_arrays(np.append(0, lengths.cumsum()), flat)
    return (
        pa.FixedSizeListArray.from_arrays(flat, feature.shape[0])
        if feature.shape
        else pa.array(flat)
    )


@pytest.mark.slow
@settings(max_examples=60)
@given(st.lists(KINDS, min_size=1, max_size=9), st.integers(1, 40))
def test_blocks_read_back_exactly(kinds, rows):
    from pipeline_runtime.input_pipeline.parsing import Parser

    schema, rng = schema_of(kinds), np.random.default_rng(rows)
    # Sliced, as the columns of a table's later batches are.
    columns = {f.name: random_column(f, rows + 3, rng).slice(3) for f in schema.features}
    columns["label"] = pa.array(rng.integers(-1, 3, rows))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(blocks, "_TARGET_BYTES", 1000)
        records = blocks.encode_blocks(columns, rows, schema)
    facts = {"layout": "blocks", "compression": "none", "shards": {}, "partitions": ()}
    parser, start = (
        Parser(Dataset(transform="", record_schema=schema, counts=RowCounts(), **facts)),
        0,
    )
    for record in records:
        found = parser.features(parser.parse(record))
        size = len(found["label"])
        for name, column in columns.items():
            wanted = column.slice(start, size).to_pylist()
            if pa.types.is_list(column.type):
                wanted = [row + [0] * (max(map(len, wanted)) - len(row)) for row in wanted]
            assert found[name].numpy().tolist() == wanted
        start += size
    assert start == rows


def test_an_id_that_does_not_fit_is_never_wrapped_around():
    columns = {"é0": pa.array([256]), "label": pa.array([0])}
    with pytest.raises(HeadraceError, match="é0"):
        blocks.encode_blocks(columns, 1, schema_of([("id", (), 256)]))

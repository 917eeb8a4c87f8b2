"""Features as `tf.train.Example` records. tfx-bsl encodes those whose shapes vary."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from pipeline_runtime.artifacts.tfrecords.framing import frame
from pipeline_runtime.artifacts.tfrecords.row_encoder import encode_rows


def _as_lists(array: pa.Array) -> pa.Array:
    if pa.types.is_fixed_size_binary(array.type):
        array = array.cast(pa.binary())
    if pa.types.is_list(array.type) or pa.types.is_fixed_size_list(array.type):
        return array.cast(pa.large_list(array.type.value_type))
    if array.type == pa.binary():
        array = array.cast(pa.large_binary())
    return pa.LargeListArray.from_arrays(np.arange(len(array) + 1), array)


def encode_examples(
    columns: Mapping[str, pa.Array], rows: int, widths: Mapping[str, int] | None = None
) -> Iterable[Any]:
    """Buffers of whole records, each good until the next is asked for.

    A column has no nulls, and holds float32, int64, bytes, or lists of those numbers. `widths`
    gives the bytes that a column's integers are padded to.
    """
    if not any(pa.types.is_list(a.type) or a.type == pa.binary() for a in columns.values()):
        return encode_rows(columns, rows, widths or {})
    from tfx_bsl.coders.example_coder import RecordBatchToExamplesEncoder

    batch = pa.record_batch({key: _as_lists(array) for key, array in columns.items()})
    return [frame(RecordBatchToExamplesEncoder().encode(batch))]

"""A DataFrame's or an Arrow table's columns are read as Parquet's are."""

import pyarrow as pa
import pytest

from pipeline_runtime.sources.in_memory import RowReader
from pipeline_runtime.spec.read_options import ReadOptions


@pytest.mark.parametrize(
    ("declared", "values"),
    [
        ("string", pa.array(["a", None], pa.large_string())),
        ("string", pa.array(["a", None], pa.string_view())),
        ("string", pa.array(["a", None]).dictionary_encode()),
        ("int", pa.array([7, None]).dictionary_encode()),
        ("list<string>", pa.array([["a"], None], pa.large_list(pa.large_string()))),
    ],
)
def test_every_arrow_layout_of_a_type_is_read(declared, values):
    keys = {"source": {"path": "rows"}, "columns": {"x": declared}, "timezone": "UTC"}
    options = ReadOptions.model_validate(keys | {"wanted": ["x"]}, context={"folder": "/"})
    (batch,) = RowReader(options).read_columns({"x": pa.chunked_array([values])}, 2)
    assert batch.table["x"].to_pylist() == values.to_pylist()

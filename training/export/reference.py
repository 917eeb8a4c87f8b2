"""What training saw for a sample of raw rows. It lies beside an export, for verify to hold it to.

reference/rows.arrow       the typed raw rows
reference/features.arrow   their features as the records hold them, one row each
reference/reference.json   where each row came from, and the trained model's scores
"""

import os
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from pipeline_runtime.artifacts.model import ModelArtifact
from pipeline_runtime.artifacts.row_files import column, read_table
from pipeline_runtime.errors import HeadraceError
from pipeline_runtime.store import files
from pipeline_runtime.store.documents import encode_document, read_document

_ROWS = "reference/rows.arrow"
_FEATURES = "reference/features.arrow"
_INDEX = "reference/reference.json"


def _write(path: str, table: pa.Table) -> None:
    with pa.ipc.new_file(path, table.schema) as writer:
        writer.write_table(table.combine_chunks())


def _as_column(values: NDArray) -> pa.Array:
    if values.dtype == object:
        return pa.array(values, pa.binary())
    offsets = np.arange(len(values) + 1, dtype=np.int32) * (values.size // len(values))
    return pa.ListArray.from_arrays(offsets, values.ravel())


def _from_column(values: pa.Array, shape: list[int]) -> NDArray:
    flat = values.flatten() if pa.types.is_list(values.type) else values
    return np.asarray(flat.to_numpy(zero_copy_only=False)).reshape(shape)


@dataclass(frozen=True)
class Reference:
    rows: pa.Table
    origins: list[str]  # in words, for messages
    features: dict[str, NDArray]  # by name; images encoded
    scores: NDArray[np.floating]

    def write(self, folder: str) -> None:
        index = {
            "origins": self.origins,
            "shapes": {name: values.shape for name, values in self.features.items()},
            "scores": self.scores.tolist(),
        }
        files.write_bytes(os.path.join(folder, _INDEX), encode_document(index))
        _write(os.path.join(folder, _ROWS), self.rows)
        columns = {name: _as_column(values) for name, values in self.features.items()}
        _write(os.path.join(folder, _FEATURES), pa.table(columns))

    @classmethod
    def read(cls, model: ModelArtifact) -> "Reference":
        index = read_document(model.path(_INDEX))
        if index is None:
            raise HeadraceError(f"{model.path(_INDEX)} is gone. Delete that model and run again.")
        table = read_table(model.path(_FEATURES))
        features = {
            name: _from_column(column(table, name), shape)
            for name, shape in index["shapes"].items()
        }
        scores = np.array(index["scores"], np.float64)
        return cls(read_table(model.path(_ROWS)), index["origins"], features, scores)

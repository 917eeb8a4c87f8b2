"""The live model's view of the candidate's test rows: which are new to it, and its own columns."""

import collections

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from pipeline_runtime.core.inputs import Partition
from pipeline_runtime.core.schema import Schema
from pipeline_runtime.core.spec import Spec
from pipeline_runtime.core.spec.columns import Column
from pipeline_runtime.core.spec.split import SPLITS
from pipeline_runtime.registry.lineage import Exposure
from pipeline_runtime.rows.blocks import LINE, column
from pipeline_runtime.rows.splitting import split_rows
from pipeline_runtime.sources.values.columns import arrow_type
from training.judging.rereading import Cursor, is_declared


class Rival:
    """Give it the tables of a partition in the order of the source."""

    def __init__(self, spec: Spec, schema: Schema, exposures: tuple[Exposure, ...]) -> None:
        self._spec, self._schema, self._exposures = spec, schema, exposures
        self._place: tuple[str, str] | None = None
        self._cursors: dict[tuple[str, str], Cursor] = {}
        self.unavailable: collections.Counter[str] = collections.Counter()  # rows, by column

    def view(
        self, partition: Partition, file: str, table: pa.Table
    ) -> tuple[NDArray[np.bool_], pa.Table]:
        """Which rows the live model did not train on, and those rows as it takes them."""
        if self._place != (partition.key, file):
            self._place, self._cursors = (partition.key, file), {}
        taken: dict[tuple[str, str], pa.Array | None] = {}

        def values(name: str, kind: str) -> pa.Array | None:
            if is_declared(self._spec, name, kind):
                return column(table, name)
            if (name, kind) not in taken:
                cursor = Cursor(self._spec, partition, file, name, kind)
                cursor = self._cursors.setdefault((name, kind), cursor)
                taken[name, kind] = cursor.take(column(table, LINE).to_numpy())
            return taken[name, kind]

        fair = np.ones(table.num_rows, bool)
        for exposure in self._covering(partition, file):
            keys = {name: values(name, kind) for name, kind in exposure.types.items()}
            if any(each is None for each in keys.values()):
                fair[:] = False  # its split can't be repeated, so any row may have been trained on
            else:
                parts = split_rows(pa.table({LINE: column(table, LINE), **keys}), exposure.split)
                fair &= parts != SPLITS.index("train")
        inputs = {}
        for raw in self._schema.inputs:
            found = values(raw.column, raw.type)
            if found is None:
                self.unavailable[raw.column] += int(fair.sum())
                found = pa.nulls(table.num_rows, arrow_type(Column(type=raw.type)))
            inputs[raw.column] = found
        return fair, pa.table(inputs).filter(fair)

    def _covering(self, partition: Partition, file: str) -> list[Exposure]:
        # An undated file may have moved from training to a split's `path`: know it by its contents.
        digests = {each.digest for each in partition.files if each.name == file}
        return [
            each
            for each in self._exposures
            if each.key == partition.key or (not partition.date and digests & set(each.digests))
        ]

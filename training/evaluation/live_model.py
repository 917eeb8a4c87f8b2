"""The live model's view of the candidate's test rows: which are new to it, and its own columns."""

import collections
import functools

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline_runtime.artifacts.partitions import Partition
from pipeline_runtime.registry.lineage import Exposure
from pipeline_runtime.rows.labels import Mask, mask
from pipeline_runtime.rows.splits import split_rows
from pipeline_runtime.rows.tables import FILE, LINE, column
from pipeline_runtime.sources.values.columns import arrow_type
from pipeline_runtime.spec import Spec
from pipeline_runtime.spec.columns import Column
from pipeline_runtime.spec.split import SPLITS
from training.evaluation.rereading import Cursor, is_declared


class Rival:
    """Give it the tables of a partition in the order of the source."""

    def __init__(
        self, spec: Spec, inputs: dict[str, Column], exposures: tuple[Exposure, ...]
    ) -> None:
        self._spec, self._inputs, self._exposures = spec, inputs, exposures
        self._cursors: dict[tuple[str, Column], tuple[tuple[str, str], Cursor]] = {}
        self.unavailable: collections.Counter[str] = collections.Counter()  # rows, by column

    def view(self, partition: Partition, table: pa.Table) -> tuple[Mask, pa.Table]:
        """Which rows the live model did not train on, and those rows as it takes them."""
        values = functools.cache(functools.partial(self._values, partition, table))
        fair = np.ones(table.num_rows, bool)
        for exposure in self._exposures:
            if (covered := _covered(exposure, partition, table)).any():
                keys = {name: values(name, kind) for name, kind in exposure.columns.items()}
                arrays = {name: array for name, (array, _) in keys.items()}
                parts = split_rows(pa.table({LINE: column(table, LINE), **arrays}), exposure.split)
                trained = parts == SPLITS.index("train")
                # Where its split can't be repeated, any row may have been trained on.
                for _, lost in keys.values():
                    trained |= lost
                fair &= ~(covered & trained)
        inputs = {}
        for name, kind in self._inputs.items():
            inputs[name], lost = values(name, kind)
            self.unavailable += collections.Counter({name: int((lost & fair).sum())})
        return fair, pa.table(inputs).filter(fair)

    def _values(
        self, partition: Partition, table: pa.Table, name: str, kind: Column
    ) -> tuple[pa.Array, Mask]:
        """The column as this type, and the rows whose file can't give it."""
        lost = np.zeros(table.num_rows, bool)
        if is_declared(self._spec, name, kind):
            return column(table, name), lost
        runs, lines = pc.run_end_encode(column(table, FILE)), column(table, LINE).to_numpy()
        parts, start = [], 0
        for file, end in zip(runs.values.to_pylist(), runs.run_ends.to_pylist(), strict=True):
            place, cursor = self._cursors.get((name, kind), (None, None))
            if cursor is None or place != (partition.key, file):
                cursor = Cursor(self._spec, partition, file, name, kind)
                self._cursors[name, kind] = (partition.key, file), cursor
            found = cursor.take(lines[start:end])
            if found is None:
                found, lost[start:end] = pa.nulls(end - start, arrow_type(kind)), True
            parts.append(found)
            start = end
        return pa.concat_arrays(parts), lost


def _covered(exposure: Exposure, partition: Partition, table: pa.Table) -> Mask:
    """The rows that were part of the exposure's partition."""
    if exposure.key == partition.key or partition.date:
        return np.full(table.num_rows, exposure.key == partition.key)
    # An undated file may have moved from training to a split's `path`: know it by its contents.
    digests = set(exposure.digests)
    moved = [file.name for file in partition.files if file.digest in digests]
    return mask(pc.is_in(column(table, FILE), pa.array(moved, pa.string())))

"""Reads a column from the raw files again, as a model other than the spec's own needs it.

The typed rows hold what the spec declares today. The live model may take a column that has since
been dropped from the spec, or given another type.
"""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from pipeline_runtime.artifacts.partitions import InputFile, Partition
from pipeline_runtime.artifacts.row_files import column, plain
from pipeline_runtime.errors import DataError, HeadraceError, SpecError
from pipeline_runtime.sources.connectors import connect
from pipeline_runtime.sources.reader import Batch, ReadOptions, cut, read
from pipeline_runtime.spec import Spec
from pipeline_runtime.spec.columns import Column


def bare(declared: Column) -> Column:
    """How a column is read, without rules such as `min`: those choose rows, not values."""
    return Column(type=declared.type, separator=declared.separator)


def is_declared(spec: Spec, name: str, declared: Column) -> bool:
    return name in spec.columns and bare(spec.columns[name]) == bare(declared)


def read_options_for(spec: Spec, wanted: dict[str, Column]) -> ReadOptions:
    """Reads just these columns."""
    if not spec.source.header and (unplaced := set(wanted) - set(spec.columns)):
        raise DataError(f"The source has no header, and `columns` no longer has {min(unplaced)!r}.")
    columns = {**spec.columns, **{name: bare(each) for name, each in wanted.items()}}
    return ReadOptions.of(spec, wanted).model_copy(update={"columns": columns})


class Cursor:
    """Walks one column of one file, from its first line to its last."""

    def __init__(
        self, spec: Spec, partition: Partition, file: str, name: str, kind: Column
    ) -> None:
        self._name = name
        found = [each for each in partition.files if each.name == file]
        self._batches = self._read(spec, partition, found, kind)
        self._held: Batch | None = None
        self._is_lost = False

    def _read(
        self, spec: Spec, partition: Partition, found: list[InputFile], kind: Column
    ) -> Iterator[Batch]:
        if connect(ReadOptions.of(spec)).changed(found):
            raise HeadraceError(f"{found[0].path} changed during the run. Run again.")
        read_options = read_options_for(spec, {self._name: kind})
        for piece in cut(read_options, partition.model_copy(update={"files": tuple(found)})):
            yield from (batch for batch in read(read_options, piece) if len(batch.lines))

    def take(self, lines: NDArray[np.int64]) -> pa.Array | None:
        """The values at these lines, which follow those of the last call.

        A value that is not of the type is missing. None if the file can't give the column at all.
        """
        values, found = [], []
        try:
            while not self._is_lost and (batch := self._held or next(self._batches, None)):
                wanted = np.isin(batch.lines, lines)
                values.append(plain(column(batch.table, self._name).filter(wanted)))
                found.append(batch.lines[wanted])
                self._held = batch if batch.lines[-1] >= lines[-1] else None
                if self._held:
                    break
        except (DataError, SpecError):
            self._is_lost = True
        if self._is_lost or not values:
            return None
        places = pc.index_in(pa.array(lines), pa.array(np.concatenate(found)))
        return pa.concat_arrays(values).take(places)

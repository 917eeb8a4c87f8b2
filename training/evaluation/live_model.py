"""The live model's view of the candidate's test rows: which are new to it, and its own columns."""

import collections
import functools
from collections.abc import Mapping
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline_runtime.artifacts.enriched import ENRICHED
from pipeline_runtime.artifacts.partitions import Partition
from pipeline_runtime.artifacts.row_files import FILE, LINE, column, plain, read_rows
from pipeline_runtime.artifacts.rows import ROWS
from pipeline_runtime.artifacts.tfrecords.schema import Schema
from pipeline_runtime.features.keys import hash_keys
from pipeline_runtime.features.splits.assign import split_rows
from pipeline_runtime.objectives.labels import Mask, mask
from pipeline_runtime.registry.lineage import Exposure, Lineage
from pipeline_runtime.runner.processes.context import JobContext
from pipeline_runtime.sources.parsing.columns import arrow_type
from pipeline_runtime.spec import Spec
from pipeline_runtime.spec.columns import Column
from pipeline_runtime.spec.enrichment import DAYS_AHEAD, Enrichment
from pipeline_runtime.spec.split import SPLITS
from pipeline_runtime.store.store import Store
from training.evaluation.rereading import Cursor, is_declared


class LiveColumns:
    """The live model's made columns, which today's spec may make otherwise or not at all.

    `enriched` names each partition's artifact that was made by the live model's own rules.
    """

    def __init__(
        self, spec: Spec, store: Store, rules: Enrichment, enriched: Mapping[str, str]
    ) -> None:
        self._store, self._enriched, self.names = store, enriched, rules.made.keys()
        self._same = {n for n in self.names if spec.enrichment.only([n]) == rules.only([n])}
        self._read = functools.lru_cache(1)(self._rows)
        self._has_other_horizon = rules.horizon != spec.enrichment.horizon
        self._made_today = spec.enrichment.made.keys()

    def _rows(self, key: str) -> tuple[pa.Table, pa.Array]:
        enriched = self._store.get(ENRICHED, self._enriched[key])
        rows = self._store.get(ROWS, enriched.recipe.rows)
        pairs = zip(rows.facts.row_files, enriched.facts.row_files, strict=True)
        table = pa.concat_tables(read_rows([rows.path(a.name), enriched.path(b)]) for a, b in pairs)
        return table, pa.array(hash_keys(table, (FILE, LINE))[0])

    def values(
        self, partition: Partition, table: pa.Table, name: str, kind: Column
    ) -> tuple[pa.Array, Mask]:
        if name in self._same:
            return column(table, name), np.zeros(table.num_rows, bool)
        if partition.key not in self._enriched:
            return pa.nulls(table.num_rows, arrow_type(kind)), np.ones(table.num_rows, bool)
        theirs, places = self._read(partition.key)
        at = pc.index_in(pa.array(hash_keys(table, (FILE, LINE))[0]), places)
        return plain(column(theirs, name).take(at)), mask(at.is_null())

    def is_as_far_ahead(self, partition: Partition, table: pa.Table) -> Mask:
        """The rows with the same `days_ahead` for both models. It is drawn from the horizon."""
        if not self._has_other_horizon:
            return np.ones(table.num_rows, bool)
        one = pa.repeat(1, table.num_rows)
        own = column(table, DAYS_AHEAD) if DAYS_AHEAD in self._made_today else one
        if DAYS_AHEAD not in self.names:
            return mask(pc.equal(own, one))
        return mask(pc.equal(own, self.values(partition, table, DAYS_AHEAD, Column(type="int"))[0]))


class Rival:
    """Give it the tables of a partition in the order of the source."""

    def __init__(
        self,
        spec: Spec,
        inputs: dict[str, Column],
        exposures: tuple[Exposure, ...],
        made: LiveColumns | None = None,
    ) -> None:
        self._made = made
        self._spec, self._inputs, self._exposures = spec, inputs, exposures
        self._cursors: dict[tuple[str, Column], tuple[tuple[str, str], Cursor]] = {}
        self.unavailable: collections.Counter[str] = collections.Counter()  # rows, by column
        self.trained_on = 0  # rows

    @classmethod
    def of(
        cls, context: JobContext, schema: Schema, origin: Lineage, enriched: Mapping[str, str]
    ) -> Self:
        """For a stored model. The spec may have dropped or retyped a column that it takes."""
        spec, rules = context.spec, schema.enrichment
        inputs = {raw.column: origin.columns[raw.column] for raw in schema.inputs}
        made = LiveColumns(spec, context.store, rules, enriched) if rules else None
        return cls(spec, inputs, origin.exposures, made)

    def view(
        self, partition: Partition, table: pa.Table, *, is_compared: bool = False
    ) -> tuple[Mask, pa.Table]:
        """Which rows the live model can be fairly scored on, and those rows as it takes them.

        It did not train on them, and its own rules made their columns. With `is_compared`, it
        must also forecast them as many days ahead as the candidate does.
        """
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
        self.trained_on += int((~fair).sum())
        inputs = {name: values(name, kind) for name, kind in self._inputs.items()}
        if self._made:
            for name in inputs.keys() & self._made.names:
                fair &= ~inputs[name][1]
            if is_compared:
                fair &= self._made.is_as_far_ahead(partition, table)
        for name, (_, lost) in inputs.items():
            self.unavailable += collections.Counter({name: int((lost & fair).sum())})
        return fair, pa.table({name: array for name, (array, _) in inputs.items()}).filter(fair)

    def _values(
        self, partition: Partition, table: pa.Table, name: str, kind: Column
    ) -> tuple[pa.Array, Mask]:
        """The column as this type, and the rows whose file can't give it."""
        lost = np.zeros(table.num_rows, bool)
        if self._made and name in self._made.names:
            return self._made.values(partition, table, name, kind)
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

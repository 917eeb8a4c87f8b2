"""`load_model`: an export that takes raw rows from Python."""

import contextlib
import functools
import os
import sys
import warnings
import weakref
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import pyarrow as pa
import tensorflow as tf

from pipeline_runtime.errors import DataError, SpecError
from pipeline_runtime.registry import locating
from pipeline_runtime.sources.in_memory import RowReader, describe, require_accepted
from pipeline_runtime.sources.pieces import Batch
from pipeline_runtime.spec import load_spec
from pipeline_runtime.store.store import Store
from training.export.exported import open_export
from training.scoring.absent_keys import AbsentKeys
from training.scoring.answers import RowOrder, answer_columns, require_other_keys
from training.scoring.row_times import PointInTime

# A GPU's float32 is coarser than the CPU's, on which every model is verified.
_DEVICE = "/CPU:0"


def _arrow(series: Any) -> Any:
    """A DataFrame's column in Arrow or, if its values have several types, as a list."""
    try:
        return pa.array(series, from_pandas=True)
    except (pa.ArrowException, OverflowError, UnicodeError):
        return series.tolist()


def _flattened(table: pa.Table, wanted: set[str]) -> pa.Table:
    """A struct's fields as columns called `a.b`, if a column is not found otherwise."""
    while wanted - set(table.column_names) and any(map(pa.types.is_struct, table.schema.types)):
        table = table.flatten()
    return table


class Model:
    """A trained model with its transform. `load_model` makes one."""

    def __init__(
        self, path: str, keys: Sequence[str] | None = None, store: Store | None = None
    ) -> None:
        stack = contextlib.ExitStack()
        weakref.finalize(self, stack.close)
        with tf.device(_DEVICE):
            self._export = stack.enter_context(open_export(path, warnings.warn))
        card = self._export.card
        self._reader = RowReader(card.read_options(), paths=True)
        self._store, self._point_in_time = store, PointInTime(self._export, store)
        self.path, self.id, self.name, self.date = path, card.short_id, card.name, card.date
        self.columns = {raw.column: raw.type for raw in card.request_columns}
        self.keys = tuple(card.parsing.keys if keys is None else keys)
        self.classes, self.metrics = card.classes, card.metrics
        self._absent = AbsentKeys(card, self.keys)

    @functools.cached_property
    def _explaining(self) -> PointInTime:
        require_other_keys(self.keys)
        return PointInTime(self._export.explaining, self._store)

    def _scores(self, batches: Sequence[Batch], errors: str, explain: bool) -> pa.Table:
        scorer = self._explaining if explain else self._point_in_time
        with tf.device(_DEVICE):
            scored = [scorer.predict(batch) for batch in batches]
        if errors == "raise":
            require_accepted([batch for batch, _ in scored])
        for warning in sorted({each for batch in batches for each in batch.warnings}):
            warnings.warn(warning, stacklevel=3)
        tables = []
        for batch, found in scored:
            answers = answer_columns(found, self._export.schema.label)
            order = RowOrder(batch)
            columns = {name: order.merge(values, None) for name, values in answers.items()}
            if errors == "keep":
                reasons = pa.array([describe(each) for each in batch.rejects], pa.string())
                columns["error"] = order.merge(None, reasons)
            tables.append(pa.table(columns))
        return pa.concat_tables(tables)

    def predict(
        self, rows: Any, *, errors: Literal["raise", "keep"] = "raise", explain: bool = False
    ) -> Any:
        """Score a pandas DataFrame, an Arrow table or a list of dicts. The answer is of the same
        kind and order, with `prediction`, any `probability` or `quantiles`, and the spec's `keys`.

        A row that can't be read raises DataError. With `errors="keep"` it has no score instead,
        and its reason in `error`. `explain` adds `base` and each column's `contributions`.
        """
        if errors not in ("raise", "keep"):
            raise SpecError(f'`errors` is "raise" or "keep", not {errors!r}.')
        pandas = sys.modules.get("pandas")
        if pandas and isinstance(rows, pandas.DataFrame):
            places = self._reader.places([str(name) for name in rows.columns])
            columns = {name: _arrow(rows.iloc[:, at]) for name, at in places.items()}
            scores = self._scores(self._reader.read_columns(columns, len(rows)), errors, explain)
            frame = scores.to_pandas().set_axis(rows.index)
            for at, key in enumerate(key for key in self.keys if key in rows.columns):
                frame.insert(at, key, rows[key].array)
            return frame
        if isinstance(rows, pa.Table | pa.RecordBatch):
            table = _flattened(pa.table(rows), set(self.columns))
            places = self._reader.places(table.column_names)
            columns = {name: table.column(at) for name, at in places.items()}
            scores = self._scores(
                self._reader.read_columns(columns, table.num_rows), errors, explain
            )
            for at, key in enumerate(key for key in self.keys if key in table.column_names):
                scores = scores.add_column(at, key, table[key])
            return scores
        if not isinstance(rows, list | tuple) or not all(isinstance(r, Mapping) for r in rows):
            raise DataError(
                "`predict` takes a pandas DataFrame, an Arrow table or a list of dicts. Put a "
                "single row in a list, and turn a Polars frame into Arrow with `to_arrow()`."
            )
        return self._predict_dicts(rows, errors, explain) if rows else []

    def _predict_dicts(
        self, rows: Sequence[Mapping[str, Any]], errors: str, explain: bool
    ) -> list[Any]:
        named, faults = [], {}
        for number, row in enumerate(rows, 1):
            named.append(self._reader.by_column(row, number))
            if fault := self._absent.fault(row, named[-1], number):
                if errors == "raise":
                    raise DataError(fault)
                faults[number - 1] = fault
        answers = self._scores(self._reader.read_rows(named), errors, explain).to_pylist()
        for at, fault in faults.items():
            answers[at] = dict.fromkeys(answers[at]) | {"error": fault}
        return [
            {key: row[key] for key in self.keys if key in row} | answer
            for row, answer in zip(rows, answers, strict=True)
        ]

    def __repr__(self) -> str:
        return f"<Model {self.id} of {self.name}, {self.date}: takes {', '.join(self.columns)}>"

    def _repr_html_(self) -> str:
        from pipeline_runtime.monitoring.report.notebook import facts_table, measured

        facts = {
            "Takes": ", ".join(f"{name} ({kind})" for name, kind in self.columns.items()),
            "Predicts": self._export.schema.label.column,
            "Classes": ", ".join(self.classes),
            "Keys": ", ".join(self.keys),
            "Test": measured(self.metrics.get("test")),
            "Folder": self.path,
        }
        return facts_table(f"Model {self.id} of {self.name}, {self.date}", facts)


def load_model(
    spec: str | os.PathLike[str],
    model: str | os.PathLike[str] = "live",
    store: str | os.PathLike[str] | None = None,
) -> Model:
    """Load a pipeline's model, or the export in a folder.

    `model` is `live`, `previous`, `latest`, an id, a date or a folder. The result does not change
    when another model is published: load it again for that.
    """
    if not locating.is_spec(spec):
        if model != "live" or store is not None:
            raise SpecError(f"`model` and `store` need a spec, and {os.fspath(spec)} is a folder.")
        return Model(locating.require_export(spec))
    parsed = load_spec(spec)
    opened = parsed.open_store(store)
    return Model(locating.find_export(opened, str(model)), parsed.keys, opened)

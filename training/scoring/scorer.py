"""Scores the rows of a source: what `predict`, on Beam or not, and the score step share."""

import datetime as dt
import fnmatch
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np
import pyarrow as pa

from pipeline_runtime.artifacts.partitions import InputFile
from pipeline_runtime.errors import SpecError
from pipeline_runtime.runner.processes.context import JobContext
from pipeline_runtime.sources.discovery import patterns
from pipeline_runtime.sources.parsing.columns import arrow_type
from pipeline_runtime.sources.parsing.outcome import whole
from pipeline_runtime.sources.pieces import Batch, Reject
from pipeline_runtime.spec import Spec
from pipeline_runtime.spec.columns import Column
from pipeline_runtime.spec.dates import DATE_FIELD, days_ending
from pipeline_runtime.spec.read_options import ReadOptions
from pipeline_runtime.spec.score import OUTPUT_COLUMNS, VALUE_KEYS, laid_out_as
from pipeline_runtime.spec.source import Source
from pipeline_runtime.store.store import Store
from training.export.card import Card
from training.export.exported import Arrays, Exported
from training.scoring.answers import RowOrder, answer_columns
from training.scoring.row_times import PointInTime


def read_options_for(
    context: JobContext, card: Card, keys: Sequence[str], source: Source | None = None
) -> ReadOptions:
    """Values mean what they meant when the model was trained. How a file is cut into cells is
    today's spec's to say. What `source` sets comes before either.
    """
    spec, inputs = context.spec, card.request_columns
    for key in keys:
        if key in OUTPUT_COLUMNS:
            raise SpecError(f"--keys: the output has a column {key!r} of its own. Use another.")
    if changed := card.parsing.differences(spec, inputs):
        context.reporter.warn(
            f"The spec's {', '.join(f'`{key}`' for key in changed)} changed after this model was "
            "trained. Its rows are read as they were then."
        )
    own = card.read_options(laid_out_as(source, spec.source) if source else spec.source)
    if source:
        given = source.model_fields_set.intersection(VALUE_KEYS)
        own = own.with_source(**{key: getattr(source, key) for key in given})
    # A file without a header has the columns of today's spec, in their order.
    columns = spec.columns | {name: own.columns[name] for name in own.wanted}
    if not own.source.header and (
        unplaced := {*own.wanted, *keys} - {*spec.columns, *own.optional}
    ):
        raise SpecError(f"The source has no header, so `columns` must list {min(unplaced)!r}.")
    undeclared = {key: Column(type="string") for key in keys if key not in columns}
    return own.model_copy(
        update={
            "columns": columns | undeclared,
            "wanted": tuple(dict.fromkeys([*own.wanted, *keys])),
            "keys": tuple(keys),
            "folder": spec.folder,
            "label": spec.label.column,
        }
    )


def source_days(
    spec: Spec, card: Card, found: Sequence[InputFile], date: dt.date | None = None
) -> dict[str, dt.date]:
    """The files that are the source's own days, by name. The model's history may hold them."""
    if not (
        card.record_schema.lookups and spec.source.path and DATE_FIELD.search(spec.source.path)
    ):
        return {}
    span = spec.window + max((each.days for each in spec.history.values()), default=0)
    days: dict[str, dt.date] = {}
    for day in days_ending(card.lookups_date or date or card.date, span):
        pattern = patterns.fill(spec.source.path, day)
        own = (
            e for e in found if any(fnmatch.fnmatch(e.path, p) for p in (pattern, f"{pattern}/*"))
        )
        days |= {each.name: day for each in own}
    return days


def _describe(reject: Reject) -> str:
    column = f", column {reject['column']!r}" if reject["column"] else ""
    return f"{reject['file']}, line {reject['line']}{column}: {reject['reason']}"


class Scorer:
    """Gives one row for each input row, in order: keys, `file`, `line`, the answers or `error`,
    and `model` if it is given.
    """

    def __init__(
        self,
        export: Exported,
        read_options: ReadOptions,
        model: str | None,
        store: Store,
        days: Mapping[str, dt.date],
    ) -> None:
        """`days` has, by a file's name, the day of those of its rows that have no time."""
        self._point_in_time, self._days = PointInTime(export, store), days
        self._export, self._read_options, self._model = export, read_options, model
        self.scored = self.rejected = 0
        self.warnings: list[str] = []
        self.first_error: str | None = None

    def _table(self, batch: Batch, found: Arrays) -> pa.Table:
        order, keys = RowOrder(batch), batch.rejected_keys
        answers = answer_columns(found, self._export.schema.label)
        errors = pa.array([_describe(each) for each in batch.rejects], pa.string())
        count = len(order.lines)
        return pa.table(
            {
                **{
                    k: order.merge(whole(batch.table[k]), keys.get(k))
                    for k in self._read_options.keys
                },
                "file": pa.repeat(batch.file, count),
                "line": order.lines,
                **{name: order.merge(values, None) for name, values in answers.items()},
                "error": order.merge(None, errors),
                **({"model": pa.repeat(self._model, count)} if self._model else {}),
            }
        )

    def tables(self, batches: Iterable[Batch]) -> Iterator[pa.Table]:
        """An input without rows gives an empty table, so that a file still has its columns."""
        for read in batches:
            batch, answers = self._point_in_time.predict(read, self._days.get(read.file))
            self.scored += len(batch.lines)
            self.rejected += len(batch.rejects)
            self.warnings += [each for each in batch.warnings if each not in self.warnings]
            self.first_error = self.first_error or next(map(_describe, batch.rejects), None)
            yield self._table(batch, answers)
        if not self.scored + self.rejected:
            columns = self._read_options.columns
            empty = {n: pa.array([], arrow_type(columns[n])) for n in self._read_options.wanted}
            nothing = Batch("", pa.table(empty), np.empty(0, np.int64))
            yield self._table(*self._point_in_time.predict(nothing))

    def messages(self) -> list[str]:
        total = self.scored + self.rejected
        told = f"{self.rejected:,} of {total:,} rows were rejected. Their lines hold `error`."
        return [*self.warnings, told] if self.rejected else self.warnings

"""Holds each row to what was known at its time, for a model whose lookups change over time.

The export holds history up to the midnight that ends its date. A row within the horizon after that
is scored with those lookups, an earlier row with the values of its own day, and a later row not at
all.
"""

import dataclasses
import datetime as dt
from collections.abc import Iterator, Sequence
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa

from pipeline_runtime.artifacts.row_files import column
from pipeline_runtime.errors import DataError
from pipeline_runtime.features.keys import Ints, day_number, day_of, local_days, micros
from pipeline_runtime.features.past import PastValues
from pipeline_runtime.planning import point_in_time
from pipeline_runtime.sources.pieces import Batch
from pipeline_runtime.spec.durations import duration_text
from pipeline_runtime.store.store import Store
from training.export.card import Card
from training.export.exported import Arrays, Exported


class Group(NamedTuple):
    """Rows that are scored alike."""

    places: Ints
    rows: pa.Table
    is_past: bool  # if so, `rows` hold the made columns of their own time


def _past_the_horizon(card: Card, day: dt.date) -> str:
    assert card.record_schema.enrichment
    return (
        f"the row is of {day}, and the model's history ends with {card.lookups_date}. That is "
        f"past its `horizon` of {duration_text(card.record_schema.enrichment.horizon)}. Run the "
        "pipeline for the day before the row's, then score it"
    )


class PointInTime:
    """Scores rows of any day. Without a store, no past row can be scored."""

    def __init__(self, export: Exported, store: Store | None) -> None:
        self._export, self._card = export, export.card
        self._past = None
        if store and export.schema.lookups and not export.schema.recommend:
            self._past = PastValues(store, export.schema, export.card.lookups)

    def groups(self, batch: Batch, day: dt.date | None = None) -> tuple[Batch, list[Group]]:
        """The batch with the rows that can't be scored rejected, and its other rows in groups.

        `day` is that of the rows' file, if it has one. As in training, no row is of a later day.
        """
        card, rules, table = self._card, self._export.schema.enrichment, batch.table
        if not (self._export.schema.lookups and rules and table.num_rows):
            return batch, [Group(np.arange(table.num_rows), table, False)]
        # Lookups of undated tables alone have no date, and so no horizon.
        first = last = day_number(dt.date.max)
        if card.lookups_date:
            first, last = map(day_number, point_in_time.horizon_days(rules, card.lookups_date))
        days = np.full(table.num_rows, day_number(day) if day else first)
        if rules.time:
            days = local_days(column(table, rules.time), rules.timezone, int(days[0]))
        if day:
            days = np.minimum(days, day_number(day))
        timelines = np.full(len(days), -1)
        if self._past and (is_past := days < first).any():
            timelines[is_past] = self._past.timelines_of(days[is_past])
        is_refused = np.zeros(len(days), bool)
        if card.lookups_date:
            is_refused = (days > last) | ((days < first) & (timelines < 0))
        batch = self._rejecting(batch, is_refused, days)
        return batch, list(self._grouped(batch.table, days[~is_refused], timelines[~is_refused]))

    def _grouped(self, table: pa.Table, days: Ints, timelines: Ints) -> Iterator[Group]:
        for number in np.unique(timelines).tolist() or [-1]:
            places = np.flatnonzero(timelines == number)
            rows = table if len(places) == len(table) else table.take(places)
            if self._past and number >= 0:
                rows = self._past.add_to(rows, days[places], number)
            yield Group(places, rows, number >= 0)

    def _reason(self, day: dt.date) -> str:
        date = self._card.lookups_date
        assert date
        if day > date:
            return _past_the_horizon(self._card, day)
        fix = "Load the model by its spec, so that they are read from the store"
        if self._export.schema.recommend:
            fix = "Lists are made for the day after a run's date. Leave the row's time out"
        elif self._past:
            fix = f"Make them with: headrace run SPEC --date {day} --until enrich --no-publish"
        return (
            f"the row is of {day}, so the model's history, which ends with {date}, holds its "
            f"future. The values of its own time are not at hand. {fix}"
        )

    def _rejecting(self, batch: Batch, is_refused: np.ndarray, days: Ints) -> Batch:
        if not is_refused.any():
            return batch
        reasons = {day: self._reason(day_of(day)) for day in np.unique(days[is_refused]).tolist()}
        pairs = zip(batch.lines[is_refused].tolist(), days[is_refused].tolist(), strict=True)
        place = {"file": batch.file, "column": self._card.time_column}
        refused = [{**place, "line": line, "reason": reasons[day]} for line, day in pairs]
        keys = {}
        for name in batch.table.column_names:
            own = column(batch.table, name).filter(is_refused)
            before = batch.rejected_keys.get(name, pa.nulls(len(batch.rejects), own.type))
            keys[name] = pa.concat_arrays([before, own])
        return dataclasses.replace(
            batch,
            table=batch.table.filter(~is_refused),
            lines=batch.lines[~is_refused],
            rejects=[*batch.rejects, *refused],
            rejected_keys=keys,
        )

    def predict(self, batch: Batch, day: dt.date | None = None) -> tuple[Batch, Arrays]:
        """The batch as `groups` gives it, and the answers for the rows that are left in it."""
        batch, groups = self.groups(batch, day)
        export = self._export
        parts = [(export.predict_as_of if g.is_past else export.predict)(g.rows) for g in groups]
        if len(parts) == 1:
            return batch, parts[0]
        order = np.concatenate([each.places for each in groups]).argsort()
        return batch, {key: np.concatenate([p[key] for p in parts])[order] for key in parts[0]}


def is_history_late(card: Card, times: Sequence[int | None], now: dt.datetime) -> bool:
    """For the server, which has no store. Raises DataError for a row that it must not answer.

    True if a row of today is past the horizon: the nights are late, and callers can't wait.
    """
    rules, date = card.record_schema.enrichment, card.lookups_date
    assert rules and date
    first, last = point_in_time.horizon_days(rules, date)
    start, end = (
        micros(point_in_time.midnight(rules, day)) for day in (first, last + point_in_time.ONE_DAY)
    )
    today, is_late = now.astimezone(ZoneInfo(rules.timezone)).date(), False
    for number, time in enumerate(times, 1):
        if time is None or start <= time < end:
            continue
        day = day_of(local_days(pa.array([time]), rules.timezone, 0)[0])
        place = f"Row {number}, column {rules.time!r}"
        if day < first:
            raise DataError(
                f"{place}: the row is of {day}, so the model's history, which ends with {date}, "
                "holds its future. Score past rows with `headrace predict`."
            )
        if not today <= day <= point_in_time.horizon_days(rules, today)[1]:
            raise DataError(f"{place}: {_past_the_horizon(card, day)}.")
        is_late = True
    return is_late

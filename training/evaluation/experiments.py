"""The scoring that `backtest` and `tune` ask for."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from pipeline_runtime.artifacts.backtest import Period
from pipeline_runtime.artifacts.dataset import Dataset
from pipeline_runtime.artifacts.judgement import Comparison, Slice
from pipeline_runtime.artifacts.model import MODEL
from pipeline_runtime.artifacts.row_files import column, read_split
from pipeline_runtime.features.keys import day_number, row_days
from pipeline_runtime.runner.processes.commands import CompareModels, ScorePeriod
from pipeline_runtime.runner.processes.context import JobContext
from pipeline_runtime.spec.enrichment import DAYS_AHEAD
from training.evaluation import seasons
from training.evaluation.judge import MOST_ROWS, open_model
from training.evaluation.sampling import ROWS_AT_ONCE, sampled_rows
from training.evaluation.scores import Scores
from training.evaluation.slices import slices
from training.export.exported import Arrays, Exported, open_export


def compare_models(context: JobContext, job: CompareModels) -> Comparison | None:
    """On the test rows of the dataset that both were trained on."""
    store, label, both = context.store, context.spec.label, []
    for model in (store.get(MODEL, each) for each in (job.model, job.other)):
        dataset = Dataset.open(store, model.facts.dataset)
        if not dataset.counts.test:
            return None
        tables = sampled_rows(store, dataset.partitions, "test", MOST_ROWS, label.group)
        with open_model(context, model) as export:
            info = export.schema.label
            parts = [Scores.of(export.predict_as_of(t), t, label, info) for _, t in tables]
        both.append(Scores.join(parts))
    return both[0].compared_with(both[1])


def _served(
    context: JobContext, job: ScorePeriod, export: Exported
) -> Iterator[tuple[pa.Table, Arrays]]:
    """A forecast within the horizon is made on the model's date. Other rows get the history of
    their own day, as the nightly refresh of lookups gives it.
    """
    rules, date = context.spec.enrichment, day_number(job.date)
    for partition in job.partitions:
        for table in read_split(context.store, partition, "test"):
            ahead = row_days(rules, table, partition.date) - date
            is_forecast = (ahead >= 1) & (ahead <= rules.horizon.days) & (DAYS_AHEAD in rules.made)
            is_due = bool(partition.date) | (ahead >= 1) & (ahead <= day_number(job.last) - date)
            for rows in _pieces(table.filter(is_due & ~is_forecast)):
                yield rows, export.predict_as_of(rows)
            if is_forecast.any():
                place = table.schema.get_field_index(DAYS_AHEAD)
                table = table.set_column(place, DAYS_AHEAD, pa.array(ahead))
                for rows in _pieces(table.filter(is_due & is_forecast)):
                    yield _with_season(context, export, rows), export.predict(rows)


def _pieces(table: pa.Table) -> Iterator[pa.Table]:
    return (table.slice(at, ROWS_AT_ONCE) for at in range(0, len(table), ROWS_AT_ONCE))


def _with_season(context: JobContext, export: Exported, rows: pa.Table) -> pa.Table:
    """The baseline may know no more than the model does."""
    if not (name := context.spec.season_column):
        return rows
    made = export.made_columns(rows)
    known = made[name] if name in made.column_names else pa.nulls(len(rows), pa.float64())
    return rows.set_column(rows.schema.get_field_index(name), name, known)


def score_period(context: JobContext, job: ScorePeriod) -> Period:
    spec, parts, kept = context.spec, [], []
    names = list(dict.fromkeys(filter(None, [*spec.gate.slices, spec.season_column])))
    with open_export(job.export, context.reporter.warn) as export:
        for rows, answers in _served(context, job, export):
            parts.append(Scores.of(answers, rows, spec.label, export.schema.label))
            kept.append({name: column(rows, name) for name in names})
    if not parts or not (every := Scores.join(parts)).weight.any():
        return Period(date=job.date)
    counted = np.flatnonzero(every.weight > 0)
    columns = {
        name: pa.chunked_array([e[name] for e in kept]).combine_chunks().take(counted)
        for name in names
    }
    every, season = every[counted], spec.season_column
    both = seasons.compare(every, columns[season]) if season else None
    return Period(
        date=job.date,
        rows=len(every),
        metrics=every.judged_metrics(),
        baseline=both.live if both else every.constant(),
        slices=tuple(
            Slice(column=name, value=value, rows=len(rows), metrics=every[rows].metrics())
            for name in spec.gate.slices
            for value, rows in slices(spec, name, columns[name])
        ),
    )

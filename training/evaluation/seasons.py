"""What is asked of a forecast: how it does against last season, and what its series look like."""

import dataclasses
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from pipeline_runtime.artifacts.judgement import Comparison, Forecast
from pipeline_runtime.artifacts.row_files import column
from pipeline_runtime.artifacts.row_hashes import hash_rows
from pipeline_runtime.features.keys import day_of, row_days
from pipeline_runtime.objectives import objective_of
from pipeline_runtime.spec.enrichment import Enrichment
from training.evaluation.scores import Scores

_SERIES_DRAWN = 4
_DAYS_DRAWN = 60


def compare(scores: Scores, season: pa.Array) -> Comparison | None:
    """With last season's value in the place of a live model, on the rows that have one."""
    values = season.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    if not (known := np.isfinite(values)).any():
        return None
    own, label = scores[known], scores.label.model_copy(update={"quantiles": ()})
    naive = objective_of(label).outcomes(values[known], own.truth, own.weight)
    return own.compared_with(
        dataclasses.replace(
            own, label=label, predicted=naive.predicted, loss=naive.loss, quantiles=None
        )
    )


def forecasts(scores: Scores, rows: pa.Table, rules: Enrichment) -> Iterator[Forecast]:
    """The largest series, and some of other sizes. `rows` has their keys and times."""
    keys, days = [column(rows, name) for name in rules.series], row_days(rules, rows, None)
    series = np.unique(hash_rows(keys), return_inverse=True)[1] if keys else days * 0
    by_size = np.argsort(-np.bincount(series, np.abs(scores.truth)), kind="stable")
    for chosen in by_size[np.unique(np.arange(_SERIES_DRAWN) * len(by_size) // _SERIES_DRAWN)]:
        at = np.flatnonzero(series == chosen)
        values = [scores.truth[at], scores.predicted[at]]
        if scores.quantiles is not None:
            values += [scores.quantiles[at, 0], scores.quantiles[at, -1]]
        lines = np.array(values)
        names = (f"{name} {key[at[0]]}" for name, key in zip(rules.series, keys, strict=True))
        yield Forecast(
            series=", ".join(names)[:80],
            days={
                day_of(day): lines[:, days[at] == day].mean(1).tolist()
                for day in np.unique(days[at])[-_DAYS_DRAWN:]
            },
        )

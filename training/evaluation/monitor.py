"""Scores a model that was live on later days, and on its own held-out rows for comparison."""

import collections
import contextlib
import itertools
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from pipeline_runtime.artifacts.dataset import Dataset
from pipeline_runtime.artifacts.model import MODEL, gated
from pipeline_runtime.artifacts.number_summaries import Numbers
from pipeline_runtime.artifacts.partitions import Partition
from pipeline_runtime.artifacts.row_files import column
from pipeline_runtime.artifacts.run_record import RunRecord
from pipeline_runtime.errors import HeadraceError
from pipeline_runtime.monitoring.performance.days import Performance, Scoring, SlicePerformance
from pipeline_runtime.monitoring.performance.drift import between_numbers
from pipeline_runtime.registry import entries, lineage
from pipeline_runtime.runner.processes.context import JobContext
from pipeline_runtime.runner.steps.monitor import ScoreDays
from pipeline_runtime.spec import Spec
from pipeline_runtime.spec.label import Label
from training.evaluation.judge import open_model
from training.evaluation.live_model import Rival
from training.evaluation.sampling import ROWS_AT_ONCE, held_out_split, sampled_rows
from training.evaluation.scores import Scores
from training.evaluation.slices import slices
from training.export.exported import Exported

MOST_ROWS = 100_000  # with more, sampling error is far below the change from day to day
_FOLDS = 10
_UNSEEN_STRIDE = 4  # a share of unseen tokens needs fewer rows than a loss does
_SLICES_KEPT = 15  # of each column


@dataclass(frozen=True)
class _Scored:
    scores: Scores
    unseen: dict[str, float]  # by column, the share of rows with a value that no vocabulary has
    sliced: dict[str, pa.Array]

    def performance(self) -> Performance:
        scores = self.scores
        # A jackknife over groups of rows needs no formula for each task's loss.
        folds = (np.arange(len(scores)) if scores.request is None else scores.request) % _FOLDS
        can_fold = len(scores) > _FOLDS and np.ptp(folds)
        rest = [scores[folds != n].skill() for n in range(_FOLDS) if can_fold]
        known = [each for each in rest if each is not None]
        is_measured = len(known) == _FOLDS
        return Performance(
            rows=len(scores),
            metrics=scores.metrics(),
            skill=scores.skill() if is_measured else None,
            error=float(np.std(known) * math.sqrt(_FOLDS - 1)) if is_measured else 0.0,
            unseen=self.unseen,
        )


def score_days(context: JobContext, job: ScoreDays) -> list[Scoring | None]:
    spec, store = context.spec, context.store
    artifact, origin = store.get(MODEL, job.model), lineage.read(store, job.model)
    dataset = Dataset.open(store, artifact.facts.dataset)
    request = RunRecord(store, job.run).request()
    with contextlib.ExitStack() as stack:
        model = tested = stack.enter_context(open_model(context, artifact))
        if artifact.facts.final_fit:  # it went on to train on its held-out rows
            tested = stack.enter_context(open_model(context, gated(artifact)))
        own_label, split = entries.resolve(store, job.model).label, held_out_split(dataset)
        tables = sampled_rows(store, dataset.partitions, split, MOST_ROWS, own_label.group)
        held_out = _score(tested, own_label, ((table, table) for _, table in tables), ())
        usual = held_out.performance() if held_out else None
        # These days are later than the model, so it trained on none of their rows.
        unexposed = origin.model_copy(update={"exposures": ()})
        rival, found = Rival.of(context, model.schema, unexposed, job.live_columns), []
        for number, day in enumerate(job.days):
            context.reporter.progress(number, len(job.days), f"scoring {day.key}")
            tables = sampled_rows(store, [day], "test", MOST_ROWS, spec.label.group)
            pairs = _scorable_rows(rival, ((request.partition(key), rows) for key, rows in tables))
            scored = _score(model, spec.label, pairs, spec.gate.slices)
            found.append(_scoring(spec, scored, held_out, usual) if scored else None)
    return found


def _scorable_rows(
    rival: Rival, tables: Iterable[tuple[Partition, pa.Table]]
) -> Iterator[tuple[pa.Table, pa.Table]]:
    """The rows that the model can be scored on: as its inputs, and as stored with their labels."""
    for partition, table in tables:
        fair, inputs = rival.view(partition, table)
        if fair.any():
            yield inputs, table.filter(fair)


def _score(
    model: Exported,
    label: Label,
    pairs: Iterable[tuple[pa.Table, pa.Table]],
    slice_columns: Iterable[str],
) -> _Scored | None:
    """Each pair is some rows as the model takes them, and the same rows with their labels."""
    parts, unseen = [], collections.Counter[str]()
    sliced: dict[str, list[pa.Array]] = {name: [] for name in slice_columns}
    for inputs, table in pairs:
        answers, info = model.predict_as_of(inputs), model.schema.label
        parts.append(Scores.of(answers, table, label, info))
        unseen.update(_count_unseen(model, inputs))
        for name, values in sliced.items():
            values.append(column(table, name))
    every = Scores.join(parts) if parts else None
    if every is None or not (counted := every.weight > 0).any():
        return None
    if not every.is_finite:
        raise HeadraceError("Some of its predictions are NaN or infinite.")
    return _Scored(
        every[counted],
        {name: count / len(every) for name, count in unseen.items()},
        {name: pa.concat_arrays(values).filter(counted) for name, values in sliced.items()},
    )


def _count_unseen(model: Exported, inputs: pa.Table) -> dict[str, int]:
    wanted = [each for each in model.schema.features if each.vocabulary and len(each.columns) == 1]
    stride = _UNSEEN_STRIDE if inputs.num_rows == ROWS_AT_ONCE else 1
    inputs = inputs.take(np.arange(0, inputs.num_rows, stride))
    features, counts = model.features_as_of(inputs) if wanted else {}, {}
    for feature in wanted:
        ids = features[feature.name].reshape(inputs.num_rows, -1)
        is_unseen = ((ids >= 1) & (ids <= feature.oov_buckets)).any(1)
        counts[feature.columns[0]] = stride * int(is_unseen.sum())
    return counts


def _scoring(
    spec: Spec, day: _Scored, held_out: _Scored | None, usual: Performance | None
) -> Scoring:
    sketches = [
        Numbers.of(each.scores.predicted.ravel()).sketch for each in (day, held_out) if each
    ]
    return Scoring(
        day=day.performance(),
        held_out=usual,
        score_drift=between_numbers(*sketches) if held_out else None,
        slices=tuple(
            SlicePerformance(
                column=name, value=value, rows=len(rows), metrics=day.scores[rows].metrics()
            )
            for name, values in day.sliced.items()
            for value, rows in itertools.islice(slices(spec, name, values), _SLICES_KEPT)
        ),
    )

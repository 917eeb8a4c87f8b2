"""Scores a candidate, and the live model beside it, on the same raw held-out rows."""

import contextlib
import functools
import math
import shlex
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from pipeline_runtime.artifacts.dataset import Dataset
from pipeline_runtime.artifacts.judgement import JUDGEMENT, Curves, Judgement, Slice
from pipeline_runtime.artifacts.model import MODEL, ModelArtifact, gated
from pipeline_runtime.artifacts.partitions import Partition
from pipeline_runtime.artifacts.row_files import column
from pipeline_runtime.artifacts.run_record import RunRecord
from pipeline_runtime.errors import HeadraceError
from pipeline_runtime.registry import lineage
from pipeline_runtime.registry.entries import short
from pipeline_runtime.registry.exports import checked_export
from pipeline_runtime.runner.processes.context import JobContext
from pipeline_runtime.runner.steps.publish import Judge
from pipeline_runtime.spec import Spec
from pipeline_runtime.spec.enrichment import DAYS_AHEAD
from pipeline_runtime.spec.split import SplitName
from pipeline_runtime.spec.tasks import TASKS
from training.evaluation import seasons
from training.evaluation.importance import Importance
from training.evaluation.live_model import Rival
from training.evaluation.sampling import held_out_split, sampled_rows
from training.evaluation.scores import Scores
from training.evaluation.slices import slices
from training.export.exported import Exported

# Judging keeps about 100 bytes of each row in memory, and more rows would add little certainty.
MOST_ROWS = 1_000_000
_CLASSES_PER_ROW = 16  # a multilabel row takes that much for each so many classes


# The gate opens the model that `monitor` has just scored. A stored model's folder never changes.
_loaded = functools.lru_cache(2)(Exported)


@contextlib.contextmanager
def open_model(context: JobContext, model: ModelArtifact) -> Iterator[Exported]:
    path = model.path("saved_model")
    with checked_export(path, context.reporter.warn) as folder:
        yield _loaded(path) if folder == path else Exported(folder, path)


def judge(context: JobContext, job: Judge) -> None:
    """Commit the `judgement` artifact."""
    store, draft = context.store, context.store.draft(JUDGEMENT, job.ref)
    model = store.get(MODEL, draft.recipe.model)
    dataset = Dataset.open(store, model.facts.dataset)
    with contextlib.ExitStack() as stack:
        trial = _Trial(context.spec, stack.enter_context(open_model(context, gated(model))))
        if live := draft.recipe.live:
            try:
                export = stack.enter_context(open_model(context, gated(store.get(MODEL, live))))
                origin = lineage.read(store, live)
                trial.live = export, Rival.of(context, export.schema, origin, job.live_columns)
            except HeadraceError as error:  # it may be temporary, so store no verdict
                raise HeadraceError(
                    f"The live model can't be compared. {error}\nRun again, or serve the new "
                    f"model without the gate: headrace promote {shlex.quote(context.spec.path)} "
                    f"{short(model.fingerprint)}"
                ) from None
        split = held_out_split(dataset)
        columns = [raw.column for raw in dataset.record_schema.inputs]
        importance = Importance(columns, min(getattr(dataset.counts, split), MOST_ROWS))
        for partition, table in _held_out(context, dataset, split, job.run):
            trial.add(partition, table)
            importance.add(table)
        found = importance.measure(trial.score)
        has_one_score = TASKS[context.spec.label.task].is_number
        effects = tuple(importance.effects(found, trial.score)) if has_one_score else ()
    draft.commit(
        [], trial.judgement(split).model_copy(update={"importance": found, "effects": effects})
    )


def _held_out(
    context: JobContext, dataset: Dataset, split: SplitName, run: str
) -> Iterator[tuple[Partition, pa.Table]]:
    """The split's raw rows, evenly thinned to MOST_ROWS. Rows of weight 0 count for nothing."""
    partition = functools.cache(RunRecord(context.store, run).request().partition)
    weight, classes = context.spec.label.weight, math.prod(dataset.record_schema.label.shape)
    most = MOST_ROWS / max(1, classes / _CLASSES_PER_ROW)
    total, seen = min(getattr(dataset.counts, split), math.ceil(most)), 0
    for key, rows in sampled_rows(
        context.store, dataset.partitions, split, most, context.spec.label.group
    ):
        table = rows.filter(pc.greater(column(rows, weight), 0)) if weight else rows
        if table.num_rows:
            yield partition(key), table
        seen += rows.num_rows
        context.reporter.progress(seen, total, f"scoring the {split} rows")


class _Trial:
    def __init__(self, spec: Spec, candidate: Exported) -> None:
        self._spec, self._candidate = spec, candidate
        self.live: tuple[Exported, Rival] | None = None
        self._own: list[Scores] = []
        self._theirs: list[Scores] = []
        self._fair: list[NDArray[np.bool_]] = []
        rules = spec.enrichment
        self._is_forecast = DAYS_AHEAD in rules.made and TASKS[spec.label.task].is_number
        drawn = [rules.time, *rules.series, spec.season_column] if self._is_forecast else []
        self._kept: dict[str, list[pa.Array]] = {n: [] for n in (*spec.gate.slices, *drawn) if n}
        self._notes: list[str] = []
        self._obstacle: str | None = None

    def _score(self, model: Exported, inputs: pa.Table, table: pa.Table) -> Scores:
        answers, info = model.predict_as_of(inputs), model.schema.label
        return Scores.of(answers, table, self._spec.label, info)

    def score(self, table: pa.Table) -> Scores:
        return self._score(self._candidate, table, table)

    def add(self, partition: Partition, table: pa.Table) -> None:
        self._own.append(self.score(table))
        for name, parts in self._kept.items():
            parts.append(column(table, name))
        fair = np.zeros(table.num_rows, bool)
        if self.live:
            fair, inputs = self.live[1].view(partition, table, is_compared=True)
            if fair.any():
                self._theirs.append(self._score(self.live[0], inputs, table.filter(fair)))
        self._fair.append(fair)

    def judgement(self, split: SplitName) -> Judgement:
        every = Scores.join(self._own) if self._own else None
        if every is None or not (every.group >= 0).any():
            return Judgement()
        if not every.is_finite:
            return Judgement(is_finite=False)
        own, fair = every[every.group >= 0], np.concatenate(self._fair)
        if split != "test":
            self._notes.append(
                "There is no test split, so the gate used the validation rows. They chose when "
                "training stopped, so they flatter the model."
            )
        if unknown := len(every) - len(own):
            self._notes.append(
                f"{unknown:,} {split} rows have a class that no training row has. They count as "
                "misses, and in the log loss only against the live model."
            )
        live = self._live_scores(fair, split)
        kept, season = (
            pa.table({n: pa.concat_arrays(p) for n, p in self._kept.items()}),
            self._spec.season_column,
        )
        drawn = seasons.forecasts(every, kept, self._spec.enrichment) if self._is_forecast else ()
        return Judgement(
            split="test" if split == "test" else "validation",
            rows=len(own),
            metrics=every.judged_metrics(),
            constant=own.constant(),
            evidence=own.evidence(),
            ordering=own.ordering(),
            obstacle=self._obstacle,
            notes=tuple(self._notes),
            slices=tuple(self._slices(every, fair, live)),
            season=seasons.compare(every, column(kept, season)) if season else None,
            forecasts=tuple(drawn),
            curves=own.curves(),
            comparison=None if live is None else every[fair].compared_with(live),
            live_curves=Curves() if live is None else live.curves(),
        )

    def _live_scores(self, fair: NDArray[np.bool_], split: str) -> Scores | None:
        if not self.live:
            return None
        trained = self.live[1].trained_on
        if trained == len(fair):
            self._obstacle = (
                f"The live model trained on all of the {split} rows, as `split` or `columns` has "
                "changed, so the two can't be compared fairly."
            )
            return None
        if not fair.any():
            self._obstacle = (
                f"The live model makes none of the same {split} predictions, as `entities`, "
                "`label` or `horizon` has changed, so the two can't be compared."
            )
            return None
        if trained:
            self._notes.append(
                f"The live model trained on {trained:,} of the {len(fair):,} {split} rows. "
                "The two are compared on the others."
            )
        if trained + fair.sum() < len(fair):
            self._notes.append(
                f"As the spec has changed, the two models make the same prediction for only "
                f"{fair.sum():,} of the {len(fair):,} {split} rows, and are compared on those."
            )
        for name, rows in self.live[1].unavailable.items():
            self._notes.append(
                f"The live model takes the column {name}, which the source can't give as it did. "
                f"It was scored with that column missing in {rows:,} rows."
            )
        live = Scores.join(self._theirs)
        if not live.is_finite:
            self._notes.append("The live model gives NaN or infinity, so any sound model beats it.")
            return None
        return live

    def _slices(
        self, every: Scores, fair: NDArray[np.bool_], live: Scores | None
    ) -> Iterator[Slice]:
        place = np.cumsum(fair) - 1  # of each fair row, among the live model's scores
        for name in self._spec.gate.slices:
            for value, rows in slices(self._spec, name, pa.concat_arrays(self._kept[name])):
                own, shared = every[rows[every.group[rows] >= 0]], rows[fair[rows]]
                both = None
                if live is not None and len(shared):
                    both = every[shared].compared_with(live[place[shared]])
                if len(own):
                    metrics = every[rows].judged_metrics()
                    yield Slice(
                        column=name, value=value, rows=len(own), metrics=metrics, comparison=both
                    )

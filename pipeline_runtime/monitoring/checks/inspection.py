"""A day's findings and histograms, made from summaries in the store."""

import datetime as dt
import functools
from collections.abc import Iterator, Sequence

from pipeline_runtime.artifacts.check import CHECK, CheckRecipe, Finding, Histogram, Inspection
from pipeline_runtime.artifacts.column_summaries import ColumnSummary, TableSummary
from pipeline_runtime.artifacts.summary import SUMMARY
from pipeline_runtime.monitoring.checks.compare import compare
from pipeline_runtime.monitoring.checks.day import Day
from pipeline_runtime.monitoring.checks.histograms import histogram
from pipeline_runtime.objectives import OBJECTIVES
from pipeline_runtime.spec import Spec
from pipeline_runtime.store.fingerprint import ArtifactRef
from pipeline_runtime.store.store import Store


class Inspector:
    """Neighbouring days are compared with the same days, whose summaries are read once."""

    def __init__(self, spec: Spec, store: Store) -> None:
        self._spec, self._store = spec, store
        self._day = functools.lru_cache(2 * spec.checks.baseline_days(spec.window) + 2)(self._read)

    def _read(self, fingerprint: str | None, date: dt.date) -> Day | None:
        summary = self._store.find(SUMMARY, fingerprint)
        if summary is None:  # ingest refused the day
            return None
        return Day.read(date, summary)

    def commit(self, ref: ArtifactRef, date: dt.date) -> None:
        draft = self._store.draft(CHECK, ref)
        draft.commit([], self._inspect(draft.recipe, date))

    def _inspect(self, recipe: CheckRecipe, date: dt.date) -> Inspection:
        today = self._day(recipe.summary, date)
        assert today
        others = sorted(recipe.summaries.items())
        earlier = [d for day, each in others if (d := self._day(each, dt.date.fromisoformat(day)))]
        return Inspection(
            findings=tuple(self._findings(today, earlier, recipe)),
            histograms=tuple(self._histograms(today, earlier)) if recipe.with_histograms else (),
            volumes={day.date: day.counts.read for day in (*earlier, today)},
            compared_days=len(earlier),
        )

    def _findings(
        self, today: Day, earlier: Sequence[Day], recipe: CheckRecipe
    ) -> Iterator[Finding]:
        """A change that someone has accepted stops no later day that is like it."""
        against = functools.partial(compare, self._spec, today, with_label=recipe.with_label)
        for finding in against(earlier):
            dates = [date for date, keys in recipe.overrides.items() if finding.key in keys]
            since = [d for d in earlier if dates and str(d.date) >= max(dates) and d.counts.read]
            if (
                finding.level == "stop"
                and since
                and all(e.key != finding.key for e in against(since))
            ):
                message = f"{finding.message} This change was accepted for {max(dates)}."
                finding = finding.model_copy(update={"level": "warn", "message": message})
            yield finding

    def _histograms(self, today: Day, earlier: Sequence[Day]) -> Iterator[Histogram]:
        pooled, nothing = TableSummary.merge([day.table for day in earlier]), ColumnSummary(0, 0)
        label, types = self._spec.label, self._spec.enrichment.all_types
        kind = "binary" if OBJECTIVES[label.task].is_rate else types[label.column]
        yield histogram(label.column, kind, today.table.label, pooled.label)
        for name, column in today.table.columns.items():
            yield histogram(name, types[name], column, pooled.columns.get(name, nothing))

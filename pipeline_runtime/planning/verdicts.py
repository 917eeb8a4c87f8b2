"""Which days are left out. That depends on the data and on overrides, never on earlier runs."""

import datetime as dt
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from pipeline_runtime.artifacts.check import CHECK, CheckRecipe, Finding
from pipeline_runtime.artifacts.partitions import Partition
from pipeline_runtime.planning import overrides
from pipeline_runtime.planning.days import baseline_days
from pipeline_runtime.planning.ingests import Ingest
from pipeline_runtime.planning.point_in_time import ONE_DAY
from pipeline_runtime.spec import Spec
from pipeline_runtime.store.fingerprint import ArtifactRef, settings
from pipeline_runtime.store.store import Store

# Fewer days than this can't show how much a figure usually varies.
FEWEST_DAYS = 3
LISTED = "It is listed in `source.exclude`."


@dataclass(frozen=True)
class Check:
    day: Ingest
    others: tuple[Ingest, ...]  # the days that it is compared with
    ref: ArtifactRef


class Verdicts:
    """A day that has not been checked yet is taken to pass."""

    def __init__(
        self, spec: Spec, store: Store, date: dt.date, days: Mapping[dt.date, Ingest]
    ) -> None:
        self._spec, self._store, self._date = spec, store, date
        self._days = {day: each for day, each in days.items() if day not in spec.source.exclude}
        self.overrides = {each.date: each for each in overrides.among(store, days)}
        self._settings = settings(spec.checks, without={"failed_days", "match"})
        self.checks: dict[str, Check] = {}
        # The reason for each failed day, even if `checks.failed_days` keeps it.
        self.failed: dict[dt.date, str] = {}

    def plan(self, ingest: Ingest) -> Check:
        spec, day = self._spec, ingest.partition.date
        wanted = baseline_days(spec, day) if day else []
        others = [each for each in wanted if each in self._days]
        if day and len(others) < FEWEST_DAYS:
            # A source's oldest days have too few earlier ones, so they are compared with later
            # ones.
            later = (day + (n + 1) * ONE_DAY for n in range(len(wanted) - len(others)))
            others += [each for each in later if each in self._days and each <= self._date]
        accepted = (
            self.overrides[each] for each in others if each in self.overrides and day and each < day
        )
        is_young = day and (self._date - day).days < spec.enrichment.label_delay
        recipe = CheckRecipe(
            summary=ingest.summary.fingerprint,
            summaries={str(each): self._days[each].summary.fingerprint for each in others},
            checks=self._settings,
            missing_days=spec.source.missing_days,
            overrides={str(each.date): [f.key for f in each.findings] for each in accepted},
            with_label=not (is_young or spec.label.table or spec.label.next),
        )
        ref = CHECK.ref(recipe)
        # Only a run's own day needs histograms. A past day reuses its own night's check if the
        # store has it.
        if day not in (None, self._date) and not self._store.has(ref):
            ref = CHECK.ref(recipe.model_copy(update={"with_histograms": False}))
        others_ingested = tuple(self._days[each] for each in others)
        return self.checks.setdefault(ingest.key, Check(ingest, others_ingested, ref))

    def passes(self, day: dt.date) -> bool:
        """Whether the day is there, and its rows may be used."""
        if (ingest := self._days.get(day)) is None:
            return False
        if ingest.key not in self.checks and (self._spec.checks.enabled or day == self._date):
            found = self._store.find(CHECK, self.plan(ingest).ref.fingerprint)
            self.hold_to(ingest.partition, found.facts.findings if found else ())
        # The run's own day is never left out: it stops the run.
        is_kept = day == self._date or self._spec.checks.failed_days == "keep"
        return is_kept or day not in self.failed

    def is_left_out(self, day: dt.date) -> bool:
        """Unlike a day that has no data."""
        return day in self._spec.source.exclude or (day in self._days and not self.passes(day))

    def hold_to(self, partition: Partition, findings: Iterable[Finding]) -> None:
        """Note that the day has failed, unless someone accepted each finding that stops it."""
        assert partition.date
        override = self.overrides.get(partition.date)
        for finding in (each for each in findings if each.level == "stop"):
            if not (override and override.accepts(partition, finding)):
                self.failed.setdefault(partition.date, finding.message)

"""A spec, a date and its inputs give a plan: a plain value that names every artifact."""

import datetime as dt
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from pipeline_runtime import dates
from pipeline_runtime.artifacts.dataset import plan_dataset
from pipeline_runtime.artifacts.model import plan_model
from pipeline_runtime.artifacts.partitions import Partition
from pipeline_runtime.artifacts.records import plan_records
from pipeline_runtime.artifacts.rows import plan_rows
from pipeline_runtime.artifacts.summary import SUMMARY, RowCounts, plan_summary
from pipeline_runtime.artifacts.transform import plan_transform
from pipeline_runtime.artifacts.verification import plan_verification
from pipeline_runtime.spec import Spec
from pipeline_runtime.spec.reading import Reading
from pipeline_runtime.spec.split import SplitName
from pipeline_runtime.store.fingerprint import Work
from pipeline_runtime.store.store import Store


@dataclass(frozen=True)
class Ingest:
    """A partition, and the two artifacts that ingest makes of it."""

    partition: Partition
    rows: Work
    summary: Work

    @property
    def key(self) -> str:
        return self.partition.key


@dataclass(frozen=True)
class Member:
    """A partition of the run's dataset."""

    ingest: Ingest
    role: SplitName
    records: Work

    def count_rows(self, store: Store) -> RowCounts:
        summary = store.find(SUMMARY, self.ingest.summary.fingerprint)
        return summary.facts.counts.under(self.role) if summary else RowCounts()


@dataclass(frozen=True)
class Plan:
    date: dt.date
    fit_date: dt.date
    ingests: tuple[Ingest, ...]  # the run's window and the window that the transform is fitted on
    fitted_on: tuple[Ingest, ...]  # the partitions whose training rows give the statistics
    baseline: tuple[Ingest, ...]  # the earlier days that the check compares the run's own with
    members: tuple[Member, ...]
    transform: Work
    dataset: Work
    model: Work
    verification: Work

    @property
    def works(self) -> list[Work]:
        """Every artifact that the run needs."""
        ingested = [
            w for each in (*self.ingests, *self.baseline) for w in (each.rows, each.summary)
        ]
        records = [member.records for member in self.members]
        return [*ingested, self.transform, *records, self.dataset, self.model, self.verification]

    def count_rows(self, store: Store) -> RowCounts:
        """Of the partitions that have been ingested."""
        return RowCounts.total(member.count_rows(store) for member in self.members)


def window_days(spec: Spec, date: dt.date) -> list[dt.date]:
    return dates.days_ending(date, spec.window)


def _fit_days(spec: Spec, date: dt.date) -> list[dt.date]:
    return window_days(spec, dates.refit_date(date, spec.refit_every))


def _baseline_days(spec: Spec, date: dt.date) -> list[dt.date]:
    return dates.days_ending(date, spec.checks.baseline_days(spec.window) + 1)[:-1]


def days_needed(spec: Spec, date: dt.date) -> list[dt.date]:
    """Every day that a run may read. None is after `date`."""
    return sorted({*window_days(spec, date), *_fit_days(spec, date), *_baseline_days(spec, date)})


def plan_ingest(spec: Spec, partition: Partition) -> Ingest:
    rows = plan_rows(Reading.of(spec), partition)
    return Ingest(partition, rows, plan_summary(spec, partition, rows))


def make_plan(
    spec: Spec,
    date: dt.date,
    partitions: Sequence[Partition],
    store: Store,
    warm_start: str | None = None,
) -> Plan:
    """Reads the store and writes nothing.

    A day that is not yet ingested is taken to hold rows. Ingest can show that it holds none, so
    a run plans again after it.
    """
    every = [plan_ingest(spec, partition) for partition in partitions]

    def within(days: Iterable[dt.date]) -> list[Ingest]:
        wanted = {*days, None}
        return [each for each in every if each.partition.date in wanted]

    window, fit_window = within(window_days(spec, date)), within(_fit_days(spec, date))
    ingests = within([*window_days(spec, date), *_fit_days(spec, date)])
    counts = {each.key: _counts(store, each) for each in ingests}
    roles = _roles(spec, window, counts)

    def training(candidates: list[Ingest]) -> list[Ingest]:
        their_roles = _roles(spec, candidates, counts)
        return [
            each
            for each in candidates
            if their_roles.get(each.key) == "train" and counts[each.key].train
        ]

    fit_date, fitted_on = dates.refit_date(date, spec.refit_every), training(fit_window)
    if not fitted_on or not spec.source.is_dated:
        fit_date, fitted_on = date, training(window)
    transform = plan_transform(spec, [each.summary for each in fitted_on])
    members = [
        Member(each, roles[each.key], plan_records(spec, each.summary, transform))
        for each in window
        if each.key in roles
    ]
    dataset = plan_dataset([(member.records, member.role) for member in members])
    model = plan_model(spec, dataset.fingerprint, warm_start)
    return Plan(
        date=date,
        fit_date=fit_date,
        ingests=tuple(ingests),
        fitted_on=tuple(fitted_on),
        baseline=tuple(each for each in within(_baseline_days(spec, date)) if each.partition.date),
        members=tuple(members),
        transform=transform,
        dataset=dataset,
        model=model,
        verification=plan_verification(model),
    )


def _counts(store: Store, ingest: Ingest) -> RowCounts:
    summary = store.find(SUMMARY, ingest.summary.fingerprint)
    return summary.facts.counts if summary else RowCounts(read=1, train=1)


def _roles(spec: Spec, window: list[Ingest], counts: dict[str, RowCounts]) -> dict[str, SplitName]:
    """The role of each partition that has rows: test days last, validation days just before."""
    present = [each.partition for each in window if counts[each.key].read]
    roles: dict[str, SplitName] = {each.key: each.split or "train" for each in present}
    # A day without a label has nothing to test on.
    days = sorted(
        (each.date, each.key) for each in present if each.date and counts[each.key].labelled
    )
    after_test = False
    for name, part in reversed(spec.split.holdouts.items()):
        if not (part.days and days):
            continue
        held = days[-part.days :]
        if after_test:  # calendar days, so a closed day does not cost training one more
            held = [each for each in held if (days[-1][0] - each[0]).days < part.days]
        roles |= {key: name for _, key in held}
        days, after_test = days[: -len(held)], True
    return roles

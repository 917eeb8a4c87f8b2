"""A spec, a date and its inputs give a plan: a plain value that names every artifact."""

import datetime as dt
import functools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from pipeline_runtime.artifacts.check import CHECK, Exclusion, Finding
from pipeline_runtime.artifacts.dataset import plan_dataset
from pipeline_runtime.artifacts.enriched import ENRICHED
from pipeline_runtime.artifacts.export import EXPORT, ExportRecipe
from pipeline_runtime.artifacts.model import Parents, plan_model
from pipeline_runtime.artifacts.partitions import Partition
from pipeline_runtime.artifacts.records import plan_records
from pipeline_runtime.artifacts.summary import SUMMARY, RowCounts
from pipeline_runtime.artifacts.table_profile import TABLE_PROFILE
from pipeline_runtime.artifacts.transform import plan_transform
from pipeline_runtime.artifacts.verification import plan_verification
from pipeline_runtime.planning.cutoffs import cutoff_rows, lost_events, plan_cutoffs
from pipeline_runtime.planning.days import fit_days, window_days
from pipeline_runtime.planning.enriching import Enriching
from pipeline_runtime.planning.incremental import Choice, Tonight
from pipeline_runtime.planning.ingests import Ingest, PlannedRows, plan_ingest, plan_table
from pipeline_runtime.planning.point_in_time import ONE_DAY
from pipeline_runtime.planning.roles import assign_roles
from pipeline_runtime.planning.table_checks import table_findings
from pipeline_runtime.planning.table_verdicts import TableChecks, TableVerdict, lost_labels
from pipeline_runtime.planning.verdicts import LISTED, Check, Verdicts
from pipeline_runtime.spec import Spec, dates
from pipeline_runtime.spec.split import Role
from pipeline_runtime.store.fingerprint import ArtifactRef
from pipeline_runtime.store.store import Store

# The kinds of artifact that planning reads. A plan is out of date once one of these is made.
KINDS_READ = frozenset(kind.name for kind in (SUMMARY, CHECK, TABLE_PROFILE, ENRICHED))


def _counts(store: Store, ingest: Ingest) -> RowCounts:
    summary = store.find(SUMMARY, ingest.summary.fingerprint)
    return summary.facts.counts if summary else RowCounts()


@dataclass(frozen=True)
class Member:
    """A partition of the run's dataset."""

    ingest: Ingest
    role: Role
    records: ArtifactRef

    def count_rows(self, store: Store) -> RowCounts:
        return _counts(store, self.ingest).under(self.role)


@dataclass(frozen=True)
class Plan:
    date: dt.date
    fit_date: dt.date
    ingests: tuple[Ingest, ...]  # the source's partitions whose rows may reach the model
    tables: tuple[PlannedRows, ...]
    profiles: tuple[ArtifactRef, ...]  # of the tables
    table_verdicts: Mapping[str, Mapping[dt.date, TableVerdict]]
    checks: tuple[Check, ...]
    failed: Mapping[dt.date, str]  # the days that failed their checks, and why
    failed_own_checks: frozenset[dt.date]  # unlike days whose joins failed, these feed no history
    excluded: tuple[tuple[Ingest, str], ...]  # the days that are left out, and why
    states: tuple[ArtifactRef, ...]
    enriched: tuple[Ingest, ...]  # with `entities`, these are the cut-offs
    without_labels: Mapping[dt.date, str]  # the cut-offs that are left out, and why
    to_score: PlannedRows | None  # the entities that are active after the run's date
    table_findings: tuple[Finding, ...]  # of the run's own day
    lookups: ArtifactRef | None
    timeline: ArtifactRef | None
    fitted_on: tuple[Ingest, ...]  # the partitions whose training rows give the statistics
    members: tuple[Member, ...]
    immature: tuple[Ingest, ...]  # the window's days whose labels are not known yet
    transform: ArtifactRef
    dataset: ArtifactRef
    model: ArtifactRef
    training: str | None  # with `training.incremental`: what the model continues, or why nothing
    verification: ArtifactRef

    @property
    def baseline(self) -> list[Ingest]:
        """The days that are read only to be compared with, or to be counted."""
        found = {each.key: each for check in self.checks for each in check.others}
        found |= {each.key: each for each, _ in self.excluded}
        used = {each.key for each in self.ingests}
        return [each for key, each in found.items() if key not in used]

    @property
    def own_check(self) -> Check | None:
        """Of the run's own day, or of an undated source. None if the day has no data."""
        return next((e for e in self.checks if e.day.partition.date in (self.date, None)), None)

    @property
    def own_table_verdicts(self) -> list[TableVerdict]:
        """Of the tables' partitions of the run's own day, and of undated tables."""
        return [each[self.date] for each in self.table_verdicts.values() if self.date in each]

    @property
    def enriched_by_partition(self) -> dict[str, str]:
        return {each.key: each.enriched.fingerprint for each in self.enriched if each.enriched}

    @property
    def export(self) -> ArtifactRef | None:
        return self.lookups and plan_export(self.model.fingerprint, self.lookups)

    @property
    def refs(self) -> list[ArtifactRef]:
        """Every artifact that the run needs."""
        partitions = (*self.ingests, *self.baseline, *self.tables, *self.enriched)
        partitions += (self.to_score,) if self.to_score else ()
        return [
            *(ref for each in partitions for ref in each.refs),
            *(each.ref for each in self.checks),
            *self.profiles,
            *self.states,
            *filter(None, [self.timeline]),
            self.transform,
            *(member.records for member in self.members),
            *filter(None, (self.dataset, self.lookups, self.model, self.verification, self.export)),
        ]

    def rows_by_partition(self, store: Store) -> dict[str, RowCounts]:
        """Of the window, as far as it has been summarised."""
        own = {each.key: each for each in self.ingests}
        parts = [(m.ingest, m.role) for m in self.members] + [(e, None) for e in self.immature]
        counts = {
            e.key: _counts(store, e if store.has(e.summary) else own.get(e.key, e))
            for e, _ in parts
        }
        return {each.key: counts[each.key].under(role or "immature") for each, role in parts}

    def count_rows(self, store: Store) -> RowCounts:
        return RowCounts.total(self.rows_by_partition(store).values())

    def exclusions(self, store: Store) -> tuple[Exclusion, ...]:
        return tuple(
            Exclusion(date=day, rows=_counts(store, each).read, reason=reason)
            for each, reason in self.excluded
            if (day := each.partition.date)
        )


def plan_export(model: str, lookups: ArtifactRef) -> ArtifactRef:
    return EXPORT.ref(ExportRecipe(model=model, lookups=lookups.fingerprint))


class _Summaries:
    """What planning needs from the partitions' summaries, each read once."""

    def __init__(self, spec: Spec, store: Store) -> None:
        self._spec = spec
        self._find = functools.cache(functools.partial(store.find, SUMMARY))

    def counts(self, ingest: Ingest) -> RowCounts:
        found = self._find(ingest.summary.fingerprint)
        return found.facts.counts if found else RowCounts(read=1, train=1)

    def late_days(self, ingest: Ingest) -> Iterable[dt.date]:
        return found.facts.late_days if (found := self._find(ingest.summary.fingerprint)) else ()

    def has_labels(self, ingest: Ingest) -> bool:
        counts = self.counts(ingest)
        return bool(counts.labelled or (self._spec.label.table and counts.unlabelled))


def make_plan(
    spec: Spec,
    date: dt.date,
    partitions: Sequence[Partition],
    store: Store,
    warm_start: str | None = None,
    parents: Parents | None = None,
) -> Plan:
    """Reads the store and writes nothing.

    A day that is not yet ingested or checked is taken to hold rows, and to pass. Those steps can
    show otherwise, so a run plans again after each.
    """
    summaries = _Summaries(spec, store)
    every = [plan_ingest(spec, each, date) for each in partitions if not each.table]
    own = {each.partition.date: each for each in every if not each.partition.split}
    dated = {day: each for day, each in own.items() if day}
    verdicts = Verdicts(spec, store, date, dated)
    if None in own:
        verdicts.plan(own[None])
    days = {*window_days(spec, date), *fit_days(spec, date)}
    # A partition that lacks some of the spec's columns only feeds history.
    wanted = [e for e in every if e.partition.date in {*days, None} and not e.partition.lacking]

    table_checks, tables = _plan_tables(spec, store, date, partitions, wanted)
    without_labels = functools.cache(functools.partial(lost_labels, spec, table_checks))

    def late_days(rows: PlannedRows) -> Iterable[dt.date]:
        if isinstance(rows, Ingest):
            return summaries.late_days(rows)
        return table_checks[str(rows.partition.table)].row_days(rows)

    enriching = Enriching(
        spec, date, own, tables, verdicts.passes, lambda day: not without_labels(day), late_days
    )
    passing, window = list(_usable(wanted, verdicts, summaries)), set(window_days(spec, date))
    enriching.require_few_states(len(window.intersection(dated)))
    made = plan_cutoffs(spec, enriching, days) if spec.entities else map(enriching.enrich, passing)
    enriched = {each.key: each for each in made}
    lookups = enriching.lookups(spec.input_columns)
    timeline = enriching.timeline(lookups, min(days))
    scores_entities = spec.entities and spec.score and not spec.score.source
    to_score = cutoff_rows(spec, enriching, date + ONE_DAY) if scores_entities else None

    # History is planned by now, so the days that fail from here on still feed it.
    failed_own_checks = frozenset(verdicts.failed)
    mature = [each for each in enriched.values() if not enriching.is_young(each)]
    profiles = [pair for each in table_checks.values() for pair in each.profiles.values()]
    found, lost = dict[dt.date, list[Finding]](), dict[dt.date, str]()
    if spec.entities:
        for day in filter(None, (each.partition.date for each in mature)):
            if why := without_labels(day) or lost_events(spec, verdicts.is_left_out, day):
                lost[day] = why
        with_rows = (each for each in enriched.values() if summaries.counts(each).read)
        usable = [each for each in with_rows if each.partition.date not in lost]
    else:
        _fail_unlabelled(verdicts, mature, without_labels)
        found = _check_joins(spec, store, verdicts, list(enriched.values()))
        usable = list(_usable(wanted, verdicts, summaries))

    roles = assign_roles(spec, enriching.known_until, window, usable, summaries.has_labels)
    fit_date, fitted_on = _plan_fit(spec, date, usable, roles, enriched, summaries)
    transform = plan_transform(spec, [each.summary for each in fitted_on])
    members = [
        Member(enriched[key], role, plan_records(spec, enriched[key].summary, transform, role))
        for key, role in roles.items()
    ]
    dataset = plan_dataset([(member.records, member.role) for member in members])
    excluded = _excluded(spec, window, dated, verdicts)
    model, training = Choice(plan_model(spec, dataset.fingerprint, warm_start))
    if spec.training.incremental and parents:
        trained = {m.ingest.key: m.ingest.summary.fingerprint for m in members if m.role == "train"}
        held_out, left_out = roles.keys() - trained.keys(), [each.key for each, _ in excluded]
        tonight = Tonight(spec, date, dataset, transform, trained, held_out, left_out)
        model, training = tonight.choose(store, parents)
    used = {each.key for each in wanted} | enriching.feeding.keys()
    young = filter(enriching.is_young, usable)
    return Plan(
        date=date,
        fit_date=fit_date,
        ingests=tuple(
            each
            for each in every
            if (each.key in used or each.key in verdicts.checks)
            and each.partition.date not in spec.source.exclude
        ),
        tables=tuple((enriching.tables | {table.key: table for table, _ in profiles}).values()),
        profiles=tuple(ref for _, ref in profiles),
        table_verdicts={name: each.verdicts for name, each in table_checks.items()},
        checks=tuple(verdicts.checks.values()),
        failed=verdicts.failed,
        failed_own_checks=failed_own_checks,
        excluded=excluded,
        states=tuple(enriching.states),
        without_labels=lost,
        to_score=to_score,
        enriched=tuple(each for each in enriched.values() if each.enriched),
        table_findings=tuple(found.get(date, ())),
        lookups=lookups,
        timeline=timeline,
        fitted_on=tuple(fitted_on),
        members=tuple(members),
        immature=tuple(enriched[e.key] for e in young if e.partition.date in window),
        transform=transform,
        dataset=dataset,
        model=model,
        training=training,
        verification=plan_verification(model),
    )


def _usable(
    ingests: Iterable[Ingest], verdicts: Verdicts, summaries: _Summaries
) -> Iterator[Ingest]:
    """Those that hold rows, and have passed their checks so far."""
    for each in ingests:
        day = each.partition.date
        if (not day or verdicts.passes(day)) and summaries.counts(each).read:
            yield each


def _plan_tables(
    spec: Spec,
    store: Store,
    date: dt.date,
    partitions: Sequence[Partition],
    wanted: Sequence[Ingest],
) -> tuple[dict[str, TableChecks], dict[str, list[PlannedRows]]]:
    """Each table's checks, and its partitions that pass them."""
    source_days = {
        each.partition.date: each
        for each in wanted
        if each.partition.date not in spec.source.exclude and not each.partition.split
    }
    checks, passing = {}, {}
    for name in spec.tables:
        found = [plan_table(spec, each) for each in partitions if each.table == name]
        checks[name] = TableChecks(spec, store, date, name, found, source_days)
        passing[name] = [each for each in found if checks[name].passes(each.partition.date)]
    return checks, passing


def _fail_unlabelled(
    verdicts: Verdicts, mature: Iterable[Ingest], without_labels: Callable[[dt.date], str | None]
) -> None:
    """Fail the days whose labels were lost with a failed day of the label's table."""
    for each in mature:
        if (day := each.partition.date) and (why := without_labels(day)):
            verdicts.failed.setdefault(day, why)


def _check_joins(
    spec: Spec, store: Store, verdicts: Verdicts, ingests: Sequence[Ingest]
) -> dict[dt.date, list[Finding]]:
    days, partitions = {}, {}
    for each in ingests if spec.enrichment.joined else ():
        artifact = each.enriched and store.find(ENRICHED, each.enriched.fingerprint)
        if artifact and (day := each.partition.date):
            days[day], partitions[day] = artifact.facts, each.partition
    accepted = verdicts.overrides.values()
    found = {day: list(table_findings(spec, day, days, accepted)) for day in days}
    for day, findings in found.items():
        verdicts.hold_to(partitions[day], findings)
    return found


def _plan_fit(
    spec: Spec,
    date: dt.date,
    usable: Sequence[Ingest],
    roles: Mapping[str, Role],
    enriched: Mapping[str, Ingest],
    summaries: _Summaries,
) -> tuple[dt.date, list[Ingest]]:
    """The date that the transform is fitted for, and that date's training partitions."""

    def training(roles: Mapping[str, Role]) -> list[Ingest]:
        chosen = (enriched[key] for key, role in roles.items() if role == "train")
        return [each for each in chosen if summaries.counts(each).train]

    fit_date = dates.refit_date(date, spec.refit_every)
    fit_roles = assign_roles(spec, fit_date, fit_days(spec, date), usable, summaries.has_labels)
    if (fitted_on := training(fit_roles)) and spec.source.is_dated:
        return fit_date, fitted_on
    return date, training(roles)


def _excluded(
    spec: Spec, window: set[dt.date], dated: Mapping[dt.date, Ingest], verdicts: Verdicts
) -> tuple[tuple[Ingest, str], ...]:
    listed = {day: LISTED for day in spec.source.exclude if day in dated and day in window}
    left_out = {day: why for day, why in verdicts.failed.items() if not verdicts.passes(day)}
    return tuple((dated[day], why) for day, why in sorted((left_out | listed).items()))

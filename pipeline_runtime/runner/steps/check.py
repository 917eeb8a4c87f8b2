"""The check step: each day that the run would use, against the days before it."""

import datetime as dt
import math
from collections.abc import Sequence
from typing import NamedTuple

from pipeline_runtime.artifacts.check import CHECK, Finding
from pipeline_runtime.artifacts.partitions import RECENT_DAYS
from pipeline_runtime.artifacts.run_record import WarningKind
from pipeline_runtime.artifacts.summary import RowCounts
from pipeline_runtime.errors import DataError
from pipeline_runtime.monitoring.checks.facts import CheckFacts
from pipeline_runtime.planning import overrides, point_in_time, table_measures
from pipeline_runtime.planning.days import window_days
from pipeline_runtime.planning.ingests import Ingest
from pipeline_runtime.planning.overrides import Override
from pipeline_runtime.registry import releases
from pipeline_runtime.runner.processes.job import Job
from pipeline_runtime.runner.run import Run, StepResult
from pipeline_runtime.runner.steps import ingest
from pipeline_runtime.runner.steps.step import Step
from pipeline_runtime.spec import Spec
from pipeline_runtime.store.fingerprint import ArtifactRef

_SHOWN = 8
_FEW_DAYS = 16  # checking this many here is quicker than starting a child process


class DayToCheck(NamedTuple):
    ref: ArtifactRef
    date: dt.date


class InspectDays(Job[None]):
    child = "ingest"
    function = "beam_jobs.ingest.inspect:inspect_days"

    days: list[DayToCheck]


def check(run: Run) -> StepResult:
    yield from inspect_days(run)
    own = run.plan.own_check
    facts = CheckFacts(check=own.ref.fingerprint if own else None)
    yield facts
    require_current_source(run)
    checked = run.store.get(CHECK, own.ref.fingerprint).facts.findings if own else ()
    changes = since_the_live_model(run, own.day) if own and not own.day.partition.date else []
    yield facts.model_copy(update={"override": hold_own_day(run, changes, checked)})
    if not run.spec.enrichment.made:  # otherwise enrich does this, once the joins are checked
        hold_window(run)


def require_current_source(run: Run) -> None:
    """An undated export that has stopped would leave history without the days since."""
    spec = run.spec
    needed = point_in_time.last_counted_day(spec.enrichment, None, run.plan.date)
    counts = dict(pair for each in run.request.partitions for pair in each.recent_rows)
    if not (needed and spec.source.missing_days == "fail"):
        return
    if has_strays := table_measures.ends_in_strays(counts, RECENT_DAYS):
        del counts[max(counts)]
    if any(table_measures.of_early_end(counts, needed, RECENT_DAYS)):
        strays = " apart from a few stray rows" if has_strays else ""
        fault = (
            f"The source ends on {max(counts)}{strays}, so history would count the days up to "
            f"{needed} as empty. Export it again, give --date {max(counts)}, or set "
            "`source.missing_days: skip` if some days have no rows."
        )
        if not run.options.force:
            raise DataError(fault)
        run.warn_overridden(fault)


def since_the_live_model(run: Run, source: Ingest) -> list[Finding]:
    """An undated source has no earlier days. A version that was accepted once stays so."""
    if not (run.spec.checks.enabled and (last := releases.latest(run.store))):
        return []
    from pipeline_runtime.monitoring.checks.versions import since_learned

    found = since_learned(run.spec, run.store, source, last.live.model, run.plan.date)
    accepted = overrides.every(run.store) if found and not run.options.force else []
    return [f for f in found if not any(each.accepts(source.partition, f) for each in accepted)]


def inspect_days(run: Run) -> StepResult:
    yield from ingest.complete(run)
    plan, store = run.plan, run.store
    dates = {each.ref.fingerprint: each.day.partition.date or plan.date for each in plan.checks}
    # Refusals are ignored: an unreadable day that is only compared with must not stop the run.
    outcomes, _ = ingest.produce(run, plan.baseline if _lacks_baseline(run) else [])
    if read := sum(each.action == "ran" for each in outcomes):
        run.reporter.info(f"Days before the window that were read for the checks: {read}.")

    def make(refs: list[ArtifactRef]) -> None:
        days = [DayToCheck(ref, dates[ref.fingerprint]) for ref in refs]
        if len(days) > _FEW_DAYS:
            run.call(InspectDays(days=days))
            return
        from pipeline_runtime.monitoring.checks.inspection import Inspector  # it loads Arrow

        inspector = Inspector(run.spec, store)
        for day in days:
            inspector.commit(*day)

    outcomes = run.ensure([each.ref for each in plan.checks], make)
    yield from sorted(outcomes, key=lambda each: each.action != "ran")[:1]


def _lacks_baseline(run: Run) -> bool:
    refs = [each.ref for each in run.plan.checks] + [e.summary for e, _ in run.plan.excluded]
    return not all(map(run.store.has, refs))


def hold_own_day(
    run: Run, others: Sequence[Finding], checked: Sequence[Finding] = ()
) -> Override | None:
    """Stop the run for findings of its own day, or record that it was forced past them.

    `checked` are those of the day's check artifact, which the report lists.
    """

    def kind(finding: Finding) -> WarningKind:
        return "finding" if finding in checked else "other"

    findings = (*checked, *others)
    stops = [each for each in findings if each.level == "stop"]
    warnings = [each for each in findings if each.level == "warn"]
    for finding in warnings[:_SHOWN]:
        run.reporter.warn(finding.message, kind(finding))
    if len(warnings) > _SHOWN:
        more = f"The data checks have {len(warnings) - _SHOWN} more; see the report."
        run.reporter.warn(more, "finding")
    if not (stops and (own := run.plan.own_check)):
        return None
    if not run.options.force:
        raise _refusal(
            f"The data of {run.plan.date} failed its checks."
            if own.day.partition.date
            else "The source differs from the version that the live model learned from.",
            [finding.message for finding in stops],
            "Fix the data and run again. If the change is real, run with --force, or loosen "
            f"`{stops[0].key}`.",
        )
    data = overrides.data_digest(own.day.partition)
    earlier = [each for each in overrides.among(run.store, [run.plan.date]) if each.data == data]
    accepted = {f.key: f for f in (*(f for each in earlier for f in each.findings), *stops)}
    override = run.accept(own.day.partition, accepted.values())
    for finding in stops[:_SHOWN]:
        run.warn_overridden(finding.message, kind(finding))
    return override


def hold_window(run: Run) -> None:
    """Tell of the earlier days that failed, and stop the run if too little is left."""
    spec, plan = run.spec, run.plan
    failed = {day: why for day, why in sorted(plan.failed.items()) if day != plan.date}
    fate = "is kept" if spec.checks.failed_days == "keep" else "is left out"
    for day, why in list(failed.items())[-_SHOWN:]:
        run.reporter.warn(f"{day} failed its checks, and {fate}: {why}")
    window = {each.partition.date for each in plan.ingests} & set(window_days(spec, plan.date))
    lost = window & failed.keys()
    is_too_many = spec.checks.failed_days == "exclude" and 3 * len(lost) > len(window)
    if (is_too_many or (failed and spec.checks.failed_days == "stop")) and not run.options.force:
        raise _refusal(
            f"{len(lost)} of the window's {len(window)} days failed their checks: over a third."
            if is_too_many
            else "Earlier days failed their checks, and `checks.failed_days` is `stop`.",
            [f"{day}: {why}" for day, why in failed.items()],
            "Fix the data and run again. Or accept a day by running its date with --force, list "
            "it in `source.exclude`, or run this date with --force to go on without those days.",
        )
    if spec.entities:
        _require_cutoffs(run)
    _require_rows(spec, plan.count_rows(run.store))
    from pipeline_runtime.monitoring.checks import holdouts, negatives

    negatives.require_one_class(spec, run.store, plan)
    holdouts.require_files_once(spec, run.store, plan)
    holdouts.require_unseen_holdouts(spec, run.store, plan)
    for warning in holdouts.holdout_warnings(spec, run.store, plan):
        run.reporter.warn(warning)


def _refusal(headline: str, causes: Sequence[str], fix: str) -> DataError:
    more = [f"And {len(causes) - _SHOWN} more."] if len(causes) > _SHOWN else []
    return DataError("\n  ".join([headline, *causes[:_SHOWN], *more]) + f"\n{fix}")


def _require_cutoffs(run: Run) -> None:
    spec, plan = run.spec, run.plan
    assert spec.entities and spec.label.next
    lost = [f"{day}: {why}" for day, why in sorted(plan.without_labels.items())]
    if any(member.role == "train" for member in plan.members):
        if lost:
            run.reporter.warn(f"{len(lost)} cut-offs are left out. The last is {lost[-1]}")
        return
    every, span = spec.entities.every.days, spec.enrichment.label_delay + 1
    held = sum(part.fraction is None for part in spec.split.holdouts.values())
    needed = span + every + held * math.ceil(span / every) * every
    raise _refusal(
        f"There is too little data for a label of the next {spec.label.next.days} days: "
        f"{len(plan.members)} cut-offs have active entities and known labels. A training label "
        f"must end before the held-out ones begin, which takes about {needed} days of events.",
        lost,
        "Give more data, raise `window`, or shorten `label.next` or `entities.every`."
        + (" To count the events of failed days, set `checks.failed_days: keep`." if lost else ""),
    )


def _require_rows(spec: Spec, counts: RowCounts) -> None:
    """Refuse an empty split, unless the spec asks for one."""
    others = "".join(
        f", {count:,} {words}"
        for count, words in ((counts.filtered, "fail `where`"), (counts.immature, "are immature"))
        if count
    )
    found = (
        f"Of {counts.read:,} rows, {counts.rejected:,} were rejected{others} and "
        f"{counts.unlabelled:,} have no label; {counts.train:,} are for training, "
        f"{counts.validation:,} for validation and {counts.test:,} for the test."
    )
    if not counts.train:
        wider = "raise `window`, " if spec.source.is_dated else ""
        raise DataError(
            f"The train split is empty. {found} Check `source` and `label`, {wider}or hold out "
            "less in `split`."
        )
    for name, part in spec.split.holdouts.items():
        if not getattr(counts, name) and part.fraction != 0:
            key = " or `split.key`" if part.fraction else ""
            raise DataError(
                f"The {name} split is empty. {found} Change `split.{name}`{key}, or do without "
                "it: {fraction: 0}."
            )


STEP = Step(
    "check",
    "Compares each day with the days before it. A gross break in the run's own day stops the run, "
    "unless `force` is set. An earlier day with one is left out.",
    check,
    ingest.ReadRows,
    precedes_lookups=True,
)

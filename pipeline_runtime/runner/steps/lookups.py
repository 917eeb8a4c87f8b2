"""Keeps the live model's lookups up to date on nights when no new model replaces it."""

import contextlib
import datetime as dt
import functools
from collections.abc import Callable, Iterator

from pipeline_runtime.artifacts.export import EXPORT
from pipeline_runtime.artifacts.run_record import RunOptions
from pipeline_runtime.artifacts.tfrecords.schema import Schema
from pipeline_runtime.errors import DataError, HeadraceError
from pipeline_runtime.monitoring.checks.facts import EnrichFacts
from pipeline_runtime.planning.plan import plan_export
from pipeline_runtime.registry import exports, lineage, releases, serving_folder
from pipeline_runtime.registry.entries import PublishFacts, short
from pipeline_runtime.registry.releases import Change
from pipeline_runtime.runner.processes.children import Children
from pipeline_runtime.runner.processes.context import JobContext, Reporter
from pipeline_runtime.runner.processes.scans import finder_for
from pipeline_runtime.runner.run import Run
from pipeline_runtime.runner.steps import check, enrich, verify
from pipeline_runtime.runner.steps.side_run import checked_run
from pipeline_runtime.sources.discovery.table_versions import TableVersions
from pipeline_runtime.spec import Spec, parse_spec
from pipeline_runtime.spec.masking import unmasked
from pipeline_runtime.store.store import Store

_Maker = Callable[[str], contextlib.AbstractContextManager[Run]]  # of a model's own columns
_REFRESH = "refresh"  # the name of this work in a run's record


def _makes_the_same(spec: Spec, schema: Schema) -> bool:
    assert schema.enrichment
    inputs = [raw.column for raw in schema.inputs if raw.column in schema.enrichment.made]
    same = spec.enrichment.only(inputs) == schema.enrichment.only(inputs)
    lookups = spec.enrichment.lookups(spec.input_columns, are_shared=schema.shares_lookups)
    return same and lookups == schema.lookups


def _spec_for(spec: Spec, store: Store, model: str) -> Spec:
    """Today's spec, unless it makes the model's columns differently than the model's own did."""
    schema = exports.schema_of(store, model)
    if not (schema and schema.enrichment) or _makes_the_same(spec, schema):
        return spec
    origin = lineage.read(store, model)
    if (text := unmasked(origin.spec_text, spec.text)) is None:
        raise HeadraceError("Its spec held a password, which is not stored. Use ${NAME} for those.")
    return parse_spec(text, origin.spec_path).model_copy(update={"score": spec.score})


@contextlib.contextmanager
def _aside(spec: Spec, store: Store, options: RunOptions, children: Children) -> Iterator[Run]:
    """A side run that has made the spec's columns."""
    finder = finder_for(JobContext(spec, store, Reporter(), options.beam_flags), children)
    partitions = finder.partitions(options.date, is_backfill=options.backfill)
    with (
        checked_run(spec, store, options, children, partitions) as run,
        run.stepping(enrich.STEP.name) as collect,
    ):
        collect(enrich.make_columns(run))
        yield run


def columns_of(model: str, run: Run) -> contextlib.AbstractContextManager[Run]:
    """A run that has made the model's own columns for this run's date: this run, if it can.

    So a candidate with other tables or history changes nothing for the live model while it is held.
    """
    spec = _spec_for(run.spec, run.store, model)
    if spec is run.spec:
        return contextlib.nullcontext(run)
    return _aside(spec, run.store, run.options, run.children)


def _require_servable(run: Run) -> None:
    """Lookups are a release: those of a night whose data failed its checks never go live."""
    plan = run.plan
    faults = [plan.failed.get(plan.date), *(each.failure for each in plan.own_table_verdicts)]
    if (own := plan.own_check) and not own.day.partition.date and not run.options.force:
        findings = check.since_the_live_model(run, own.day)
        faults += [each.message for each in findings if each.level == "stop"]
    if fault := next(filter(None, faults), None):
        raise DataError(fault)
    check.require_current_source(run)
    enrich.require_timely_labels(run)


def _switch(store: Store, date: dt.date, maker: _Maker, reporter: Reporter, actor: str) -> bool:
    while (last := releases.latest(store)) and last.export and releases.model_of(store, last):
        served = store.find(EXPORT, last.export)
        if served and served.facts.date and served.facts.date > date:
            break
        with maker(last.live.model) as run:
            _require_servable(run)
            assert run.plan.lookups
            ref = plan_export(last.live.model, run.plan.lookups)
            if served and ref.fingerprint == served.fingerprint:
                break
            verify.make_export(run, ref)
            reason = f"The lookups of {date}."
            change = releases.following(last, "refresh", last.live, actor=actor, reason=reason)
            if serving_folder.switch(store, change, reporter.warn, ref.fingerprint):
                reporter.info(
                    f"The live model, {short(last.live.model)}, has the lookups of {date}."
                )
                return True
    return False


def _refresh(store: Store, date: dt.date, maker: _Maker, reporter: Reporter, actor: str) -> bool:
    try:
        return _switch(store, date, maker, reporter, actor)
    except HeadraceError as error:
        reporter.warn(f"The live model keeps its old lookups, as new ones can't be made. {error}")
        return False


def _newest_date(spec: Spec, store: Store, change: Change | None) -> dt.date:
    """Of the lookups that this change served. Those of undated tables go by the last run."""
    served = store.find(EXPORT, change.export) if change else None
    dates = [served.facts.date if served else None, change.live.date if change else None]
    if served and not served.facts.date:
        dates += [TableVersions(spec, name, store).last_night() for name in spec.tables]
    return max(filter(None, dates), default=dt.date.min)


def refresh_lookups(run: Run) -> bool:
    """Serve the live model with the run's lookups. True if that made a new version."""
    spec, store, last = run.spec, run.store, releases.latest(run.store)
    if last and last.run == run.record.id:  # an old date's model must not bring old lookups back
        if _newest_date(spec, store, releases.find(store, last.number - 1)) > run.plan.date:
            return catch_up(spec, store, last, run.reporter, run.children)
    elif _newest_date(spec, store, last) > run.plan.date:
        return False
    maker = functools.partial(columns_of, run=run)
    return _refresh(store, run.plan.date, maker, run.reporter, run.request.actor)


def refresh_without_publishing(run: Run) -> None:
    """For a run that failed or stopped before `publish`.

    History goes stale by the day, whether or not a model was trained.
    """
    if not run.options.publish or run.options.backfill or run.record.facts(PublishFacts):
        return
    last, made = releases.latest(run.store), run.record.facts(EnrichFacts)
    if not (last and last.export) or _newest_date(run.spec, run.store, last) > run.plan.date:
        return
    is_servable = made is not None and made.is_servable
    data_failed = not is_servable and any(each.step != _REFRESH for each in run.record.steps())

    def maker(model: str) -> contextlib.AbstractContextManager[Run]:
        spec = _spec_for(run.spec, run.store, model)
        if spec is run.spec and is_servable:
            return contextlib.nullcontext(run)
        if spec is run.spec and data_failed:
            raise DataError("Tonight's data did not pass.")
        return _aside(spec, run.store, run.options, run.children)

    with run.stepping(_REFRESH):
        _refresh(run.store, run.plan.date, maker, run.reporter, run.request.actor)


def catch_up(
    spec: Spec, store: Store, change: Change, reporter: Reporter, children: Children
) -> bool:
    """After a rollback or a promotion: give the model lookups as new as those that it replaced."""
    date = _newest_date(spec, store, releases.find(store, change.number - 1) or change)
    # As a backfill, it joins the versions of the tables that passed on that date.
    options = RunOptions(date=date, backfill=True)

    def maker(model: str) -> contextlib.AbstractContextManager[Run]:
        return _aside(_spec_for(spec, store, model), store, options, children)

    return _refresh(store, date, maker, reporter, change.actor)

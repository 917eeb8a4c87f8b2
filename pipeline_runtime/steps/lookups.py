"""Keeps the live model's lookups up to date on nights when no new model replaces it."""

import contextlib
import datetime as dt
import functools
from collections.abc import Callable, Iterator

from pipeline_runtime.artifacts.export import EXPORT
from pipeline_runtime.errors import HeadraceError
from pipeline_runtime.jobs.children import Children
from pipeline_runtime.jobs.context import Reporter
from pipeline_runtime.planning.plan import plan_export
from pipeline_runtime.records.schema import Schema
from pipeline_runtime.registry import exports, history, lineage, serving_folder
from pipeline_runtime.registry.entries import short
from pipeline_runtime.registry.history import Change
from pipeline_runtime.runs.record import RunOptions, RunRecord, RunRequest, new_run_id
from pipeline_runtime.runs.run import Run
from pipeline_runtime.secrets import redact
from pipeline_runtime.sources.discovery import find_partitions
from pipeline_runtime.spec import Spec, parse_spec
from pipeline_runtime.steps import check, enrich, verify
from pipeline_runtime.store import files
from pipeline_runtime.store.store import Store


def _makes_the_same(spec: Spec, schema: Schema) -> bool:
    assert schema.enrichment
    inputs = [raw.column for raw in schema.inputs if raw.column in schema.enrichment.made]
    same = spec.enrichment.only(inputs) == schema.enrichment.only(inputs)
    return same and spec.enrichment.lookups(spec.input_columns) == schema.lookups


def _spec_for(spec: Spec, store: Store, model: str) -> Spec:
    """Today's spec, unless it makes the model's columns differently than the model's own did."""
    schema = exports.schema_of(store, model)
    if not (schema and schema.enrichment) or _makes_the_same(spec, schema):
        return spec
    origin = lineage.read(store, model)
    if "***" in origin.spec_text:
        raise HeadraceError("Its spec held a password, which is not stored. Use ${NAME} for those.")
    return parse_spec(origin.spec_text, origin.spec_path)


@contextlib.contextmanager
def _aside(spec: Spec, store: Store, options: RunOptions, children: Children) -> Iterator[Run]:
    """A run that has made the spec's columns. It is no night of its own, so it leaves no record."""
    now = dt.datetime.now(dt.UTC)
    record = RunRecord(store, new_run_id(now), folder="scratch")
    request = RunRequest(
        id=record.id,
        started=now,
        actor="headrace",
        options=options,
        spec_text=redact(spec.text),
        partitions=tuple(find_partitions(spec, options.date, store)),
    )
    record.begin(request)
    try:
        run = Run(spec, record, Reporter(), children)
        with run.stepping(check.STEP.name):
            check.inspect_days(run)
        with run.stepping(enrich.STEP.name):
            enrich.make_columns(run)
            yield run
    finally:
        files.remove(record.path())


def columns_of(model: str, run: Run) -> contextlib.AbstractContextManager[Run]:
    """A run that has made the model's own columns for this run's date: this run, if it can.

    So a candidate with other tables or history changes nothing for the live model while it is held.
    """
    spec = _spec_for(run.spec, run.store, model)
    if spec is run.spec:
        return contextlib.nullcontext(run)
    return _aside(spec, run.store, run.options, run.children)


def _refresh(
    store: Store,
    date: dt.date,
    maker: Callable[[str], contextlib.AbstractContextManager[Run]],
    reporter: Reporter,
    actor: str,
) -> bool:
    while (last := history.latest(store)) and last.export and history.model_of(store, last):
        served = store.find(EXPORT, last.export)
        if served and served.facts.date and served.facts.date > date:
            break
        with maker(last.live.model) as run:
            assert run.plan.lookups
            work = plan_export(last.live.model, run.plan.lookups)
            if served and work.fingerprint == served.fingerprint:
                break
            verify.make_export(run, work)
            reason = f"The lookups of {date}."
            change = history.following(last, "refresh", last.live, actor=actor, reason=reason)
            if serving_folder.switch(store, change, reporter.warn, work.fingerprint):
                reporter.info(
                    f"The live model, {short(last.live.model)}, has the lookups of {date}."
                )
                return True
    return False


@contextlib.contextmanager
def _telling_of_failure(reporter: Reporter) -> Iterator[None]:
    try:
        yield
    except HeadraceError as error:
        reporter.warn(f"The live model keeps its old lookups, as new ones can't be made. {error}")


def refresh_lookups(run: Run) -> bool:
    """Serve the live model with the run's lookups. True if that made a new version."""
    with _telling_of_failure(run.reporter):
        maker = functools.partial(columns_of, run=run)
        return _refresh(run.store, run.plan.date, maker, run.reporter, run.request.actor)
    return False


def catch_up(spec: Spec, store: Store, change: Change, reporter: Reporter) -> None:
    """After a rollback or a promotion: give the model lookups as new as those that it replaced."""
    before = history.find(store, change.number - 1)
    replaced = store.find(EXPORT, before.export) if before else None
    date = (replaced and replaced.facts.date) or (before.live.date if before else change.live.date)
    with Children() as children, _telling_of_failure(reporter):

        def maker(model: str) -> contextlib.AbstractContextManager[Run]:
            return _aside(_spec_for(spec, store, model), store, RunOptions(date=date), children)

        _refresh(store, date, maker, reporter, change.actor)

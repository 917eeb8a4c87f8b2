"""The dashboard and the notifications that go with a run. Neither can fail it."""

import contextlib
import datetime as dt
from collections.abc import Iterable, Iterator, Sequence

from pipeline_runtime.artifacts.run_record import RunRecord
from pipeline_runtime.monitoring.status import alerts, nights, notify
from pipeline_runtime.monitoring.status.alerts import Alert, Backfilled
from pipeline_runtime.monitoring.status.state import State
from pipeline_runtime.registry.releases import Change
from pipeline_runtime.runner.processes.context import Reporter
from pipeline_runtime.runner.run import describe
from pipeline_runtime.spec import Spec
from pipeline_runtime.spec.dates import day_before, day_bounds
from pipeline_runtime.store.store import Store

# A killed run sends no alert, so each run looks for one among this many nights.
_KILLED_LOOKED_FOR = 3


@contextlib.contextmanager
def _warning_only(reporter: Reporter, words: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        reporter.warn(f"{words} {describe(error)}")


def redraw(spec: Spec, store: Store, reporter: Reporter) -> None:
    from pipeline_runtime.monitoring.report import dashboard  # Jinja is not needed before the end

    with _warning_only(reporter, "The dashboard was not written."):
        nights.adopt_earlier_runs(store)
        dashboard.write(spec, store, dt.datetime.now(dt.UTC))


def tell(spec: Spec, store: Store, reporter: Reporter, raised: Iterable[Alert]) -> None:
    redraw(spec, store, reporter)
    _notify(spec, store, reporter, raised)


def _notify(spec: Spec, store: Store, reporter: Reporter, raised: Iterable[Alert]) -> None:
    if spec.notify.urls:
        with _warning_only(reporter, "No notification was sent."):
            notify.send(spec, store, raised, reporter.warn)


def _of_the_killed(spec: Spec, store: Store) -> Iterator[Alert]:
    for night in nights.read(spec, store, _KILLED_LOOKED_FOR):
        if night.status == "killed":
            yield from filter(None, [alerts.of_night(spec, night, None)])


def before_run(spec: Spec, store: Store, reporter: Reporter) -> None:
    """Tells of killed runs now, since what killed them may kill this one too."""
    _notify(spec, store, reporter, _of_the_killed(spec, store))


def after_stop(spec: Spec, record: RunRecord, reporter: Reporter) -> None:
    """Of a run that was told to stop, and has a moment left."""
    with _warning_only(reporter, "The run's end was not recorded."):
        options = record.request().options
        night = nights.of_run(record.store, options.date, record.id)
        if night and night.status == "running":
            nights.write(record.store, night.but(status="killed", reason=nights.STOPPED))
        if not options.backfill:
            tell(spec, record.store, reporter, _of_the_killed(spec, record.store))


def after_run(spec: Spec, record: RunRecord, reporter: Reporter) -> None:
    tell(spec, record.store, reporter, _raised_by(spec, record))


def after_backfill(
    spec: Spec, store: Store, ended: Sequence[Backfilled], reporter: Reporter
) -> None:
    tell(spec, store, reporter, [alerts.of_backfill(spec, ended)] if ended else [])


def after_change(spec: Spec, store: Store, change: Change, reporter: Reporter) -> None:
    """Of a promotion or a rollback."""
    tell(spec, store, reporter, [alerts.of_change(spec, change)])


def _raised_by(spec: Spec, record: RunRecord) -> Iterator[Alert]:
    date, now = record.request().options.date, dt.datetime.now(dt.UTC)
    # A run for a past date judges the live model's age as it would have then.
    if date < day_before(now, spec.timezone):
        now = day_bounds(date, spec.timezone)[1]
    state = State.read(spec, record.store, now)
    own = nights.of_run(record.store, date, record.id)
    yield from _of_the_killed(spec, record.store)
    if own:
        yield from filter(None, [alerts.of_night(spec, own, state.freeze)])
    if own and own.newly_live and state.decision and state.decision.run == record.id:
        yield alerts.of_change(spec, state.decision)
    yield from state.of_live_model()

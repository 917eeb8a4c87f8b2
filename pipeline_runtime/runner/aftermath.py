"""What follows a run: the dashboard and the notifications. Neither can fail it."""

import contextlib
import datetime as dt
from collections.abc import Iterable, Iterator, Sequence

from pipeline_runtime.dates import day_before, day_bounds
from pipeline_runtime.jobs.context import Reporter
from pipeline_runtime.registry.history import Change
from pipeline_runtime.runs.record import RunRecord
from pipeline_runtime.runs.run import describe
from pipeline_runtime.spec import Spec
from pipeline_runtime.status import alerts, nights, notify
from pipeline_runtime.status.alerts import Alert, Backfilled
from pipeline_runtime.status.state import State
from pipeline_runtime.store.store import Store

_KILLED_LOOKED_FOR = 3  # nights; a killed run can't speak for itself, so the next one does


@contextlib.contextmanager
def _warning_only(reporter: Reporter, words: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        reporter.warn(f"{words} {describe(error)}")


def redraw(spec: Spec, store: Store, reporter: Reporter) -> None:
    from pipeline_runtime.report import dashboard  # Jinja is not needed before the end

    with _warning_only(reporter, "The dashboard was not written."):
        nights.adopt_earlier_runs(store)
        dashboard.write(spec, store, dt.datetime.now(dt.UTC))


def _tell(spec: Spec, store: Store, reporter: Reporter, raised: Iterable[Alert]) -> None:
    redraw(spec, store, reporter)
    if spec.notify.urls:
        with _warning_only(reporter, "No notification was sent."):
            notify.send(spec, store, raised, reporter.warn)


def after_run(spec: Spec, record: RunRecord, reporter: Reporter) -> None:
    _tell(spec, record.store, reporter, _raised_by(spec, record))


def after_backfill(
    spec: Spec, store: Store, ended: Sequence[Backfilled], reporter: Reporter
) -> None:
    _tell(spec, store, reporter, [alerts.of_backfill(ended)] if ended else [])


def after_change(spec: Spec, store: Store, change: Change, reporter: Reporter) -> None:
    """Of a promotion or a rollback."""
    _tell(spec, store, reporter, [alerts.of_change(spec, change)])


def _raised_by(spec: Spec, record: RunRecord) -> Iterator[Alert]:
    date, now = record.request().options.date, dt.datetime.now(dt.UTC)
    # A run for a past date judges the live model's age as it would have then.
    if date < day_before(now, spec.timezone):
        now = day_bounds(date, spec.timezone)[1]
    state = State.read(spec, record.store, now)
    own = nights.of_run(record.store, date, record.id)
    killed = [each for each in state.nights[:_KILLED_LOOKED_FOR] if each.status == "killed"]
    for night in filter(None, [*killed, own]):
        yield from filter(None, [alerts.of_night(spec, night, state.freeze)])
    if own and own.newly_live and state.live and state.live.run == record.id:
        yield alerts.of_change(spec, state.live)
    yield from state.of_live_model()

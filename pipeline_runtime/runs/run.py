"""One run of a pipeline. The command line takes it through every step, and Airflow one per task."""

import contextlib
import datetime as dt
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from pipeline_runtime.artifacts.partitions import Partition
from pipeline_runtime.errors import HeadraceError
from pipeline_runtime.jobs.children import Children, Kind
from pipeline_runtime.jobs.context import JobContext, Reporter
from pipeline_runtime.planning import reasons
from pipeline_runtime.planning.plan import Plan, make_plan
from pipeline_runtime.runs.log import Journal
from pipeline_runtime.runs.record import (
    Outcome,
    RunOptions,
    RunRecord,
    RunRequest,
    Step,
    StepRecord,
    current_user,
    new_run_id,
)
from pipeline_runtime.secrets import redact
from pipeline_runtime.sources.discovery import find_partitions
from pipeline_runtime.spec import Spec
from pipeline_runtime.steps import publish
from pipeline_runtime.store.fingerprint import Work
from pipeline_runtime.store.leases import Lease
from pipeline_runtime.store.store import Store

_POLL_SECONDS = 0.5


class Run:
    """What the steps work with. `steps.perform` and `steps.execute` drive it."""

    def __init__(
        self, spec: Spec, record: RunRecord, reporter: Reporter, children: Children
    ) -> None:
        self.spec = spec
        self.record = record
        self.store = record.store
        self.request = record.request()
        self.options = self.request.options
        self.children = children
        self.reporter = Journal(reporter, record)
        # What the current step has done so far. A step may add facts, even if it then fails.
        self.outcomes: list[Outcome] = []
        self.facts: dict[str, Any] = {}
        self._plan: Plan | None = None
        self._step: tuple[Step, Lease] | None = None

    @classmethod
    def start(
        cls,
        spec: Spec,
        store: Store,
        options: RunOptions,
        reporter: Reporter,
        children: Children,
        *,
        run_id: str | None = None,
        actor: str | None = None,
        partitions: Sequence[Partition] | None = None,
    ) -> "Run":
        """Fix the run's inputs and record it. Another process goes on with `Run(spec, record)`."""
        now = dt.datetime.now(dt.UTC)
        if partitions is None:
            partitions = find_partitions(spec, options.date, store)
        request = RunRequest(
            id=run_id or new_run_id(now),
            started=now,
            actor=actor or current_user(),
            options=options,
            spec_text=redact(spec.text),
            partitions=tuple(partitions),
            warm_start=publish.warm_start_model(spec, store, options),
        )
        record = RunRecord(store, request.id)
        record.begin(request)
        return cls(spec, record, reporter, children)

    @property
    def plan(self) -> Plan:
        if self._plan is None:
            request = self.request
            self._plan = make_plan(
                self.spec, self.options.date, request.partitions, self.store, request.warm_start
            )
        return self._plan

    def plan_again(self) -> None:
        self._plan = None

    def call(self, kind: Kind, job: str, **arguments: Any) -> Any:
        """Run a job in the child process of its kind."""
        context = JobContext(self.spec, self.store, self.reporter, self.options.beam_flags)
        return self.children.call(context, kind, job, **arguments)

    def ensure(self, works: Sequence[Work], make: Callable[[list[Work]], object]) -> list[Outcome]:
        """Have `make` produce those of `works` that the store lacks and no other run has claimed.

        Waits for the rest. Returns one outcome for each work, in order.
        """
        assert self._step, "artifacts are made inside a step"
        step, lease = self._step
        seconds: dict[str, float] = {}
        pending = [each for each in works if not self.store.has(each)]
        while pending:
            # The second look catches work that was finished just before its claim was free.
            mine = [each for each in pending if lease.claim(each) and not self.store.has(each)]
            if mine:
                began = time.monotonic()
                make(mine)
                share = (time.monotonic() - began) / len(mine)
                seconds.update((each.fingerprint, share) for each in mine)
                reasons.remember(self.store, mine)
            lease.release()
            pending = [e for e in pending if e.fingerprint not in seconds and not self.store.has(e)]
            if pending:
                self.reporter.progress(0, 1, "waiting for another run that is doing this work")
                time.sleep(_POLL_SECONDS)
        return [
            Outcome(
                step=step,
                partition=each.partition,
                action="ran" if each.fingerprint in seconds else "reused",
                seconds=round(seconds.get(each.fingerprint, 0), 3),
            )
            for each in works
        ]

    @contextlib.contextmanager
    def stepping(self, step: Step) -> Iterator[None]:
        """Hold a lease for a step, and record how it ends."""
        self.outcomes, self.facts, began = [], {}, time.monotonic()
        self.reporter.step_started(step)

        def record(error: str | None) -> None:
            self.record.add(
                StepRecord(
                    step=step,
                    outcomes=tuple(self.outcomes),
                    seconds=round(time.monotonic() - began, 3),
                    warnings=self.reporter.take_warnings(),
                    facts=self.facts,
                    error=error,
                )
            )
            self.reporter.flush()

        try:
            with Lease(self.store, self.plan.works) as lease:
                self._step = (step, lease)
                yield
        except Exception as error:
            with contextlib.suppress(OSError):  # the store may be what failed
                record(describe(error))
            raise
        finally:
            self._step = None
        record(None)
        ran = sum(outcome.action == "ran" for outcome in self.outcomes)
        self.reporter.step_finished(step, ran, len(self.outcomes) - ran, time.monotonic() - began)


def describe(error: BaseException) -> str:
    plain = isinstance(error, HeadraceError)
    return redact(str(error) if plain else f"{type(error).__name__}: {error}")

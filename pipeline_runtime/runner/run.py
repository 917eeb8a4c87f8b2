"""One run of a pipeline. The command line takes it through every step, and Airflow one per task."""

import contextlib
import datetime as dt
import time
from collections.abc import Callable, Iterable, Iterator, Sequence

from pipeline_runtime.artifacts.check import Finding
from pipeline_runtime.artifacts.partitions import Partition
from pipeline_runtime.artifacts.run_record import (
    Outcome,
    RunRecord,
    StepFacts,
    StepRecord,
    WarningKind,
)
from pipeline_runtime.errors import HeadraceError
from pipeline_runtime.planning import overrides, reasons
from pipeline_runtime.planning.overrides import Override
from pipeline_runtime.planning.plan import KINDS_READ, Plan, make_plan
from pipeline_runtime.registry import entries, releases
from pipeline_runtime.runner.log import RunLog
from pipeline_runtime.runner.processes.children import Children
from pipeline_runtime.runner.processes.context import JobContext, Reporter
from pipeline_runtime.runner.processes.job import Job, T
from pipeline_runtime.secrets import redact
from pipeline_runtime.spec import Spec
from pipeline_runtime.spec.user_code import pinned
from pipeline_runtime.store.documents import as_json
from pipeline_runtime.store.fingerprint import ArtifactRef
from pipeline_runtime.store.leases import Lease

_POLL_SECONDS = 0.5

# A step yields its outcomes and facts as it gets them, so that those before a failure are still
# recorded. Later facts replace earlier ones.
StepResult = Iterable[Outcome | StepFacts]


class Run:
    """What the steps work with. `runner.execute` drives it."""

    def __init__(
        self, spec: Spec, record: RunRecord, reporter: Reporter, children: Children
    ) -> None:
        self.spec = spec
        self.record = record
        self.store = record.store
        self.request = record.request()
        self.options = self.request.options
        self.children = children
        self.reporter = RunLog(reporter, record)
        self.share: Sequence[str] | None = None  # the partitions to ingest, if not all
        self._plan: Plan | None = None
        self._step: tuple[str, Lease] | None = None

    @property
    def plan(self) -> Plan:
        """Made again when it is next asked for, if `ensure` or `accept` may have changed it."""
        if self._plan is None:
            request = self.request
            with pinned(request.code):
                self._plan = make_plan(
                    self.spec,
                    self.options.date,
                    request.partitions,
                    self.store,
                    request.warm_start,
                    request.parents,
                )
        return self._plan

    @property
    def newest_row_day(self) -> dt.date | None:
        """Of an undated source with `time`, as the run found it."""
        return max(
            filter(None, (each.newest_day for each in self.request.partitions)), default=None
        )

    def is_of_the_past(self, other: dt.date) -> bool:
        """Whether a run for the other date has seen rows that this one must not.

        An undated source may have none after this date. Its export may also have grown since this
        run began, and the live model then shows that.
        """
        date = self.options.date
        if self.spec.source.is_dated or other <= date:
            return date < other
        last = releases.latest(self.store)
        live = entries.find(self.store, last.live.model) if last else None
        days = (self.newest_row_day, live.newest_row_day if live else None)
        return any(day > date for day in days if day)

    def forget_plan(self) -> None:
        self._plan = None

    def accept(self, partition: Partition, findings: Iterable[Finding]) -> Override:
        """Record that failed checks were overridden, of the source's day or of a table's."""
        override = Override(
            date=self.plan.date,
            actor=self.request.actor,
            run=self.record.id,
            time=dt.datetime.now(dt.UTC),
            findings=tuple(findings),
            data=overrides.data_digest(partition),
        )
        if partition.table:
            overrides.record_for_table(self.store, partition.table, override)
        else:
            overrides.record(self.store, override)
        self.forget_plan()
        return override

    def warn_overridden(self, fault: str, kind: WarningKind = "other") -> None:
        self.reporter.warn(f"Overridden by {self.request.actor} with --force: {fault}", kind)

    def record_needs(self) -> None:
        needs = [*(ref.fingerprint for ref in self.plan.refs), self.request.warm_start]
        needs += self.request.parents.models
        self.record.set_needs([each for each in needs if each])

    def call(self, job: Job[T]) -> T:
        """Run a job in the child process of its kind."""
        context = JobContext(self.spec, self.store, self.reporter, self.options.beam_flags)
        with pinned(self.request.code):
            return self.children.call(context, job)

    def ensure(
        self, refs: Sequence[ArtifactRef], make: Callable[[list[ArtifactRef]], object]
    ) -> list[Outcome]:
        """Have `make` produce those of `refs` that the store lacks and no other run has claimed.

        Waits for the rest. Returns one outcome for each artifact, in order.
        """
        assert self._step, "artifacts are made inside a step"
        step, lease = self._step
        seconds: dict[str, float] = {}
        pending = [each for each in refs if not self.store.has(each)]
        while pending:
            # Look in the store again: another run may have just finished it and freed its claim.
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
        # Even if nothing was made here: another run may have made them since the plan was.
        if any(each.kind in KINDS_READ for each in refs):
            self.forget_plan()
        return [
            Outcome(
                step=step,
                partition=each.partition,
                action="ran" if each.fingerprint in seconds else "reused",
                seconds=round(seconds.get(each.fingerprint, 0), 3),
            )
            for each in refs
        ]

    @contextlib.contextmanager
    def stepping(self, step: str) -> Iterator[Callable[[StepResult], None]]:
        """Hold a lease for a step, and record how it ends. Gives a function to take its result."""
        outcomes: list[Outcome] = []
        facts: list[StepFacts] = []
        began = time.monotonic()
        self.reporter.step_started(step)

        def collect(result: StepResult) -> None:
            for each in result:
                if isinstance(each, Outcome):
                    outcomes.append(each)
                else:
                    facts.append(each)

        def record(error: str | None) -> None:
            warnings = self.reporter.take_warnings()
            self.record.add(
                StepRecord(
                    step=step,
                    outcomes=tuple(outcomes),
                    seconds=round(time.monotonic() - began, 3),
                    warnings=tuple(warnings),
                    warning_kinds=warnings,
                    facts=as_json(facts[-1]) if facts else {},
                    error=error,
                )
            )
            self.reporter.flush()

        try:
            with (
                Lease(self.store, self.plan.refs, self.record.id) as lease,
                pinned(self.request.code),
            ):
                self.record_needs()
                self._step = (step, lease)
                yield collect
                self.record_needs()  # the step may have changed the plan
        except Exception as error:
            with contextlib.suppress(OSError):  # the store may be what failed
                record(describe(error))
            raise
        finally:
            self._step = None
        record(None)
        ran = sum(outcome.action == "ran" for outcome in outcomes)
        self.reporter.step_finished(step, ran, len(outcomes) - ran, time.monotonic() - began)


def describe(error: BaseException) -> str:
    plain = isinstance(error, HeadraceError)
    return redact(str(error) if plain else f"{type(error).__name__}: {error}")

"""The record of a run, under STORE/NAME/runs/ID: what was asked, what each step did, the result.

The tasks of one Airflow run share nothing else.
"""

import datetime as dt
import getpass
import re
import time
import uuid
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, TypeVar

from pipeline_runtime.artifacts.check import Exclusion
from pipeline_runtime.artifacts.model import Parents
from pipeline_runtime.artifacts.partitions import Partition
from pipeline_runtime.artifacts.summary import RowCounts
from pipeline_runtime.errors import HeadraceError
from pipeline_runtime.frozen import Frozen
from pipeline_runtime.secrets import masked_flags
from pipeline_runtime.spec.user_code import Code
from pipeline_runtime.store import files
from pipeline_runtime.store.documents import encode_document, read_as, read_cached, read_document
from pipeline_runtime.store.fingerprint import digest
from pipeline_runtime.store.store import Store

Status = Literal["published", "held", "registered", "partial", "failed"]
# The day's findings and the source's rejected rows each have their own part of the report.
WarningKind = Literal["finding", "rejects", "other"]


class RunOptions(Frozen):
    date: dt.date
    until: str | None = None  # the last step, if not all are wanted
    publish: bool = True  # offer the model to the gate; otherwise it is only registered
    force: bool = False  # go on past data checks that fail; the override is recorded
    rescore: bool = False  # replace the scores that were delivered for an old date
    backfill: bool = False  # the result must not depend on other runs, so no warm start
    beam_flags: tuple[str, ...] = ()


class RunRequest(Frozen):
    """Everything that is fixed when a run starts."""

    id: str
    started: dt.datetime
    actor: str  # who or what started it
    orchestrated: bool = False  # its steps are Airflow tasks
    options: RunOptions
    spec_text: str  # redacted
    partitions: tuple[Partition, ...]
    warm_start: str | None = None  # a model's fingerprint
    parents: Parents = Parents()  # for `training.incremental`
    code: Code = {}  # noqa: RUF012

    def partition(self, key: str) -> Partition:
        """A cut-off has no raw data of its own."""
        return next((e for e in self.partitions if e.key == key), Partition(key=key, files=()))


class Outcome(Frozen):
    step: str
    partition: str | None = None
    action: Literal["ran", "reused"]
    seconds: float = 0.0


class StepFacts(Frozen):
    """What one step leaves for the later ones and for the report."""

    step: ClassVar[str]


S = TypeVar("S", bound=StepFacts)


class StepRecord(Frozen):
    """One try at a step. `facts` holds its StepFacts, if it has any."""

    step: str
    outcomes: tuple[Outcome, ...] = ()
    seconds: float = 0.0
    warnings: tuple[str, ...] = ()
    warning_kinds: dict[str, WarningKind] = {}  # noqa: RUF012
    facts: dict[str, Any] = {}  # noqa: RUF012
    error: str | None = None


class RunResult(Frozen):
    """What `headrace run --json` prints."""

    name: str
    date: dt.date
    status: Status
    steps: tuple[Outcome, ...]
    rows: RowCounts
    excluded: tuple[Exclusion, ...] = ()
    records: dict[str, list[str]]
    transform: str | None = None
    model: str | None = None
    live: str | None = None
    scores: str | None = None  # the score step's output
    report: str | None = None
    metrics: dict[str, dict[str, float | None]] = {}  # noqa: RUF012
    metrics_by_days_ahead: dict[str, dict[str, float | None]] | None = None  # of the gate's rows
    device: str | None = None  # on which the model was trained
    run: str
    reason: str | None = None  # why the model was held or only registered, or the run failed
    warnings: tuple[str, ...] = ()


def current_user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return "unknown"


def new_run_id(now: dt.datetime) -> str:
    return f"{now.astimezone(dt.UTC):%Y%m%dT%H%M%S}-{uuid.uuid4().hex[:6]}"


def run_id_for(label: str) -> str:
    """An id that is safe as a folder's name, for a run that another system has named."""
    return f"{re.sub(r'[^A-Za-z0-9_]+', '-', label)[:60].strip('-')}-{digest(label)[:8]}"


@dataclass(frozen=True)
class RunRecord:
    store: Store
    id: str
    folder: str = "runs"

    @classmethod
    def every(cls, store: Store) -> list["RunRecord"]:
        return [cls(store, name) for name in files.names(store.path("runs"))]

    def path(self, *parts: str) -> str:
        return self.store.path(self.folder, self.id, *parts)

    def begin(self, request: RunRequest) -> None:
        """Start the record afresh, dropping what an earlier try under this id left."""
        files.remove(self.path("steps"))
        files.remove(self.path("result.json"))
        flags = {"beam_flags": masked_flags(request.options.beam_flags)}
        request = request.model_copy(update={"options": request.options.model_copy(update=flags)})
        files.write_bytes(self.path("request.json"), encode_document(request))

    def request(self) -> RunRequest:
        request = read_as(RunRequest, self.path("request.json"))
        if request is None:
            raise HeadraceError(f"{self.store.root} holds no run {self.id}. Start a new run.")
        return request

    def set_needs(self, fingerprints: list[str]) -> None:
        files.write_bytes(
            self.path("needs.json"), encode_document({"needs": fingerprints}), sync=False
        )

    def needs(self) -> list[str]:
        """The artifacts of the run's plan, as of its latest step. gc spares them."""
        return list((read_cached(self.path("needs.json")) or {}).get("needs", ()))

    def add(self, record: StepRecord) -> None:
        name = f"{time.time_ns()}-{record.step}-{uuid.uuid4().hex[:6]}.json"
        files.write_bytes(self.path("steps", name), encode_document(record))

    def steps(self) -> list[StepRecord]:
        """Oldest first. A step appears once per try, and ingest once per task."""
        names = [name for name in files.names(self.path("steps")) if name.endswith(".json")]
        return [StepRecord.model_validate(read_document(self.path("steps", n))) for n in names]

    def facts(self, kind: type[S]) -> S | None:
        """Of the step's latest try, if that got far enough."""
        found = next((e.facts for e in reversed(self.steps()) if e.step == kind.step), None)
        return kind.model_validate(found) if found else None

    def finish(self, result: RunResult) -> None:
        files.write_bytes(self.path("result.json"), encode_document(result))

    def result(self) -> RunResult | None:
        return read_as(RunResult, self.path("result.json"))

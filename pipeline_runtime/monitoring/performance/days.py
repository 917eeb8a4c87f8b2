"""What monitoring found on each day, kept for good: STORE/NAME/monitoring/DATE.json."""

import datetime as dt

from pipeline_runtime.artifacts.model import Metrics
from pipeline_runtime.frozen import Frozen
from pipeline_runtime.store import files
from pipeline_runtime.store.documents import encode_document, read_days
from pipeline_runtime.store.store import Store


class Performance(Frozen):
    """A model on some rows that it did not train on."""

    rows: int
    metrics: Metrics
    # The share of the best constant's loss that the model saves. Unlike the loss, it hardly moves
    # with the day's share of positives. None where all labels are the same.
    skill: float | None
    error: float  # the standard error of the skill
    unseen: dict[str, float] = {}  # noqa: RUF012


class SlicePerformance(Frozen):
    column: str
    value: str
    rows: int
    metrics: Metrics


class Scoring(Frozen):
    """All that needs the model itself."""

    day: Performance
    held_out: Performance | None  # on its own test rows
    score_drift: float | None  # from the scores of those rows
    slices: tuple[SlicePerformance, ...] = ()


class ColumnDrift(Frozen):
    """`distance` is a share of the rows. Each `usual` is that of the model's own data."""

    column: str
    importance: float | None
    distance: float | None
    missing: float
    usual_missing: float
    unseen: float | None
    usual_unseen: float | None

    @property
    def change(self) -> float:
        rise = (self.unseen or 0) - (self.usual_unseen or 0)
        return max(self.distance or 0, abs(self.missing - self.usual_missing), rise)


class Decline(Frozen):
    since: dt.date  # the first day of this spell
    words: str
    lost: float | None = None  # the skill that is gone


class MonitoredDay(Frozen):
    date: dt.date
    model: str
    inputs: str  # a digest of the day's data; when it changes, the day is scored again
    label: str  # a digest too; days are compared only under one label
    scoring: Scoring
    columns: tuple[ColumnDrift, ...]  # the change that matters most comes first
    decline: Decline | None = None


def write(store: Store, day: MonitoredDay) -> None:
    path = store.path("monitoring", f"{day.date}.json")
    files.write_bytes(path, encode_document(day, indent=None))


def read(store: Store, last: int | None, up_to: dt.date = dt.date.max) -> list[MonitoredDay]:
    """Newest first."""
    return read_days(MonitoredDay, store.path("monitoring"), last, up_to)

"""`airflow`: settings of the pipeline's DAG. None of them changes a result."""

from pydantic import Field, NonNegativeInt, PositiveFloat

from pipeline_runtime.frozen import Frozen

_YEAR_HOURS = 366 * 24


class Resources(Frozen):
    """What a task's pod asks for, under the Kubernetes executor."""

    cpu: PositiveFloat | None = None
    """Cores."""
    memory: str | None = Field(None, pattern=r"^\d+(\.\d+)?[KMGT]i?$")
    """As in `32Gi`. It is the limit too."""
    gpu: NonNegativeInt = 0
    """NVIDIA GPUs."""
    image: str | None = Field(None, min_length=1)
    """In place of the workers' image, such as one with CUDA."""


class Airflow(Frozen):
    wait_hours: float = Field(6, ge=0, le=_YEAR_HOURS)
    """How long to wait for the day's data, from the run's start."""
    poll_seconds: float = Field(120, gt=0, le=86_400)
    """The pause between looks for it."""
    retries: NonNegativeInt = 2
    """Further tries of a task."""
    retry_seconds: float = Field(60, ge=0, le=86_400)
    """The first pause before a retry. Each later one doubles."""
    timeout_hours: float = Field(12, gt=0, le=_YEAR_HOURS)
    """The limit for one try of one task."""
    # Each task pays for its own imports, so many pending partitions share a few tasks.
    ingest_tasks: int = Field(4, ge=1, le=1024)
    """The most ingest tasks in a run."""
    train_queue: str | None = Field(None, min_length=1)
    """The queue of the `train` task, for GPU workers."""
    train_pool: str | None = Field(None, min_length=1)
    """The pool of the `train` task."""
    resources: dict[str, Resources] = {}  # noqa: RUF012
    """By task, for the Kubernetes executor."""

    @property
    def warning(self) -> str | None:
        if self.train_queue is None or self.train_pool is not None:
            return None
        return (
            "`airflow.train_queue` has no `train_pool`. While its workers are busy, `train` waits "
            "in the queue, and Airflow fails it after `task_queued_timeout` (10 minutes by "
            "default). Make a pool with a slot for each worker, and name it in `train_pool`."
        )

"""`airflow`: settings of the pipeline's DAG. None of them changes a result."""

from pydantic import Field, NonNegativeInt

from pipeline_runtime.frozen import Frozen

_YEAR_HOURS = 366 * 24


class Airflow(Frozen):
    wait_hours: float = Field(6, ge=0, le=_YEAR_HOURS)  # for the day's data, from the run's start
    poll_seconds: float = Field(120, gt=0, le=86_400)
    retries: NonNegativeInt = 2
    retry_seconds: float = Field(60, ge=0, le=86_400)  # the first pause; each later one doubles
    timeout_hours: float = Field(12, gt=0, le=_YEAR_HOURS)  # for one try of one task
    # Each task pays for its own imports, so many pending partitions share a few tasks.
    ingest_tasks: int = Field(4, ge=1, le=1024)
    train_queue: str | None = Field(None, min_length=1)
    train_pool: str | None = Field(None, min_length=1)

    @property
    def warning(self) -> str | None:
        if self.train_queue is None or self.train_pool is not None:
            return None
        return (
            "`airflow.train_queue` has no `train_pool`. While its workers are busy, `train` waits "
            "in the queue, and Airflow fails it after `task_queued_timeout` (10 minutes by "
            "default). Make a pool with a slot for each worker, and name it in `train_pool`."
        )

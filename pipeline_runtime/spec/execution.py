"""`beam` and `interpreters`: where steps run. Neither changes a result."""

from pipeline_runtime.frozen import Frozen
from pipeline_runtime.spec.limits import Threads


class Beam(Frozen):
    runner: str = "embedded"  # embedded, dask, dataflow, flink, or a Beam runner's name
    workers: Threads | None = None  # of the embedded runner; default: every core
    options: dict[str, str] = {}  # noqa: RUF012


class Interpreters(Frozen):
    """The Python that runs each kind of step. By default, the one that runs Headrace."""

    beam: str | None = None
    train: str | None = None
    verify: str | None = None

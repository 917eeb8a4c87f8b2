"""`beam` and `interpreters`: where steps run. Neither changes a result."""

from pipeline_runtime.frozen import Frozen
from pipeline_runtime.spec.limits import Threads


class Beam(Frozen):
    runner: str = "embedded"
    """`embedded`, `dask`, `dataflow`, `flink`, `spark` or `portable`."""
    workers: Threads | None = None
    """The embedded runner's workers. By default, one for each core."""
    options: dict[str, str] = {}  # noqa: RUF012
    """Beam's flags. A switch takes `true` or `false`."""


class Interpreters(Frozen):
    """The Python that runs each kind of step. By default, the one that runs Headrace."""

    beam: str | None = None
    """The Python for ingest, analyze and materialize."""
    train: str | None = None
    """The Python for training."""
    verify: str | None = None
    """The Python for verify and the gate. By default, that of `train`."""

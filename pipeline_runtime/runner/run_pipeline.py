"""`run_pipeline`: `headrace run`, for a program or a notebook."""

import datetime as dt
import os
import sys
from typing import Any

from pipeline_runtime.artifacts.run_record import RunOptions
from pipeline_runtime.monitoring.report.notebook import facts_table, measured
from pipeline_runtime.runner.execute import execute
from pipeline_runtime.runner.processes.children import Children
from pipeline_runtime.runner.processes.context import JobContext, Reporter
from pipeline_runtime.runner.processes.scans import default_date
from pipeline_runtime.runner.start import start_run
from pipeline_runtime.spec import load_spec
from pipeline_runtime.spec.dates import parse_date


class _Lines(Reporter):
    """Plain lines, since a notebook's cell is no terminal."""

    def step_finished(self, step: str, ran: int, reused: int, seconds: float) -> None:
        self.info(f"{step:<12}{seconds:6.1f} s  {'ran' if ran or not reused else 'reused'}")

    def info(self, message: str) -> None:
        print(message, file=sys.stderr, flush=True)

    def warn(self, message: str) -> None:
        self.info(f"warning: {message}")


class Result(dict[str, Any]):
    """What `headrace run --json` prints. Each field is also an attribute."""

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(name) from None

    def _repr_html_(self) -> str:
        counts = (f"{count:,} {name}" for name, count in self["rows"].items() if count)
        facts = {
            "Why": self["reason"],
            "Rows": ", ".join(counts),
            **{split.title(): measured(each) for split, each in self["metrics"].items()},
            "Warnings": "\n".join(self["warnings"]),
            "Model": self["model"],
            "Report": self["report"],
        }
        return facts_table(f"{self['name']} {self['date']}: {self['status']}", facts)


def run_pipeline(
    spec: str | os.PathLike[str],
    date: str | dt.date | None = None,
    store: str | os.PathLike[str] | None = None,
    until: str | None = None,
) -> Result:
    """Run the pipeline for `date`, by default yesterday, up to the step `until`.

    The steps run in child processes, so this one never loads TensorFlow. A run that fails raises
    HeadraceError. A model that is held is no failure: see `status`.
    """
    parsed = load_spec(spec)
    opened = parsed.open_store(store)
    context = JobContext(parsed, opened, Reporter())
    day = parse_date(date) if date else default_date(context, dt.datetime.now(dt.UTC))
    options = RunOptions(date=day, until=until)
    with Children() as children:
        result = execute(start_run(parsed, opened, options, _Lines(), children))
    return Result(result.model_dump(mode="json"))

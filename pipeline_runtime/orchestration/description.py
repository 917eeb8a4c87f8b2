"""What the DAG says about itself in Airflow's pages."""

import re

from pipeline_runtime.runner.steps.table import steps_of
from pipeline_runtime.spec import Spec
from pipeline_runtime.spec.masking import masked

_WAIT = (
    "Waits for the day's data without holding a worker, then fixes the run's date, spec and input "
    "files. After changing any of them, clear the run from here."
)


def tasks(spec: Spec) -> dict[str, str]:
    return {
        "wait": _WAIT,
        **{step.name: step.description for step in steps_of(spec)},
        "report": "Writes the run's report and the dashboard, and sends notifications, after a "
        "failure too. The Report and Dashboard links open them.",
        "held": "Runs only if the model was held, and is skipped otherwise. Its log says why.",
        "announce": "Emits the model asset. Skipped unless this run changed the live model.",
    }


def headline(spec: Spec) -> str:
    days = f"{spec.window} days" if spec.window > 1 else "one day"
    data = days if spec.source.is_dated else "undated data"
    return f"Predicts {spec.label.column} ({spec.label.task}) from {data}."


def page(spec: Spec) -> str:
    """Markdown. Whatever the user wrote is inside a code block, where it stays text."""
    text = f"# {spec.path}\n{masked(spec.text).rstrip()}"
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall(r"`+", text))])
    table = "\n".join(f"| `{task}` | {what} |" for task, what in tasks(spec).items())
    return f"""\
Turns dated raw data into a verified model, and redoes only the work that changed.

| Run | Last day that it reads, in `{spec.timezone}` | Publishes |
|---|---|---|
| Scheduled | The day before it fires | If the gate agrees |
| Manual | `date`; if empty, the day before the trigger | If the gate agrees |
| Backfill | Each date of the range, ends included | Only with `publish` |

| Task | What it does |
|---|---|
{table}

{fence}yaml
{text}
{fence}
"""

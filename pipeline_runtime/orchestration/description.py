"""What the DAG says about itself in Airflow's pages."""

import re

from pipeline_runtime.secrets import redact
from pipeline_runtime.spec import Spec

TASKS = {
    "wait": "Waits for the day's data without holding a worker, then fixes the run's date, spec "
    "and input files. After mending any of them, clear the run from here.",
    "ingest": "Reads the partitions that are new or changed into typed rows and summaries. "
    "Skipped when there are none.",
    "check": "Compares the run's own day with the days before it. A gross break stops the run, "
    "unless `force` is set.",
    "analyze": "Fits statistics and vocabularies on the training rows, as a TFT graph.",
    "materialize": "Writes TFRecords through that graph, and emits the records asset.",
    "train": "Trains the model, and exports it with the graph inside.",
    "verify": "Proves, in a new process, that the export serves what training saw.",
    "publish": "Registers the model, and makes it live if it passes the gate. A model that is "
    "held is no failure.",
    "report": "Writes the run's report, after a failure too. The Report link opens it.",
    "announce": "Emits the model asset. Skipped unless this run changed the live model.",
}


def headline(spec: Spec) -> str:
    days = f"{spec.window} days" if spec.window > 1 else "one day"
    data = days if spec.source.is_dated else "undated data"
    return f"Predicts {spec.label.column} ({spec.label.task}) from {data}."


def page(spec: Spec) -> str:
    """Markdown. Whatever the user wrote is inside a code block, where it stays text."""
    text = f"# {spec.path}\n{redact(spec.text).rstrip()}"
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall(r"`+", text))])
    tasks = "\n".join(f"| `{task}` | {what} |" for task, what in TASKS.items())
    return f"""\
Turns dated raw data into a verified model, and redoes only the work that changed.

| Run | Last day that it reads, in `{spec.timezone}` | Publishes |
|---|---|---|
| Scheduled | The day before it fires | If the gate agrees |
| Manual | `date`; if empty, the day before the trigger | If the gate agrees |
| Backfill | Each date of the range, ends included | Only with `publish` |

| Task | What it does |
|---|---|
{tasks}

{fence}yaml
{text}
{fence}
"""

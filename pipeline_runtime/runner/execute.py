"""Takes a run through its steps."""

from collections.abc import Sequence

from pipeline_runtime.artifacts.run_record import RunResult
from pipeline_runtime.runner import results
from pipeline_runtime.runner.announce import after_stop
from pipeline_runtime.runner.run import Run
from pipeline_runtime.runner.steps.step import Step
from pipeline_runtime.runner.steps.table import steps_of


def perform(run: Run, step: Step) -> None:
    with run.stepping(step.name) as collect:
        collect(step.perform(run))


def _start_imports(run: Run, step: Step, later: Sequence[Step]) -> None:
    """Let the next child that has work import its libraries while this step goes on.

    It saves 29% of the demo's run up to `materialize`.
    """
    started = {step.job.child}
    for each in later:
        if len(started) > step.imports_ahead:
            return
        refs = (ref for refs in each.makes(run.plan) for ref in refs)
        if each.job.child not in started and not all(map(run.store.has, refs)):
            run.children.prepare(run.spec, each.job)
            started.add(each.job.child)


def perform_all(run: Run) -> None:
    steps = steps_of(run.spec, run.options.until)
    for step in steps:
        step.preflight(run)
    while steps:
        step = steps.pop(0)
        _start_imports(run, step, steps)
        perform(run, step)
        if all(each.job.child != step.job.child for each in steps):
            run.children.retire(run.spec, step.job.child)


def execute(run: Run) -> RunResult:
    """Do every step that the run asks for. A run that fails still gets its record and report."""
    try:
        perform_all(run)
    except Exception as error:
        results.finish_failed(run, error)
        error.add_note(f"Log: {run.reporter.path}")
        raise
    except SystemExit:  # the command turns SIGTERM into this
        after_stop(run.spec, run.record, run.reporter)
        raise
    return results.finish(run)

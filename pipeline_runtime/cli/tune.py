"""`headrace tune`."""

import importlib.util
import json
import os
import shutil
from statistics import NormalDist
from typing import TYPE_CHECKING, Annotated

import typer

from pipeline_runtime.cli.options import (
    DateOption,
    JsonOption,
    SpecArgument,
    StoreOption,
    open_pipeline,
    run_date,
)
from pipeline_runtime.cli.tables import print_table
from pipeline_runtime.errors import SpecError
from pipeline_runtime.store import files

if TYPE_CHECKING:
    from pipeline_runtime.artifacts.judgement import Comparison
    from pipeline_runtime.runner.tuning import Trial


def _is_clear(both: "Comparison", confidence: float) -> bool:
    gain, error = both.live_loss - both.candidate_loss, both.error
    if order := both.ordering:
        gain, error = order.own - order.other, order.error
    return gain > NormalDist().inv_cdf(confidence) * error


def _verdict(best: "Trial", both: "Comparison | None", metric: str, is_clear: bool) -> str:
    from pipeline_runtime.registry.gate import TITLES, figure

    if not best.number:
        return "No trial beat the spec as it is."
    if both is None:
        return f"Trial {best.number} is best. With no test rows, its gain can't be told from noise."
    return (
        f"Trial {best.number} is best. On {both.rows:,} test rows, its {TITLES[metric]} is "
        f"{figure(both.candidate[metric])}, against {figure(both.live[metric])} for the spec as it "
        f"is. {'The gain is beyond noise.' if is_clear else 'Any gain is within noise.'}"
    )


def _settings(trial: "Trial") -> str:
    shown = " ".join(f"{key.rpartition('.')[2]}={value}" for key, value in trial.settings.items())
    return f"{shown}: {trial.error}" if trial.error else shown or "the spec as it is"


def tune(
    spec_path: SpecArgument,
    trials: Annotated[int, typer.Option(min=1, help="How many settings to try.")] = 20,
    date: DateOption = None,
    output: Annotated[
        str | None,
        typer.Option(
            "--output", "-o", metavar="SPEC", help="The copy to write. Default: NAME.tuned.yaml."
        ),
    ] = None,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Search the model's settings on validation rows, and write the best into a copy."""
    if not importlib.util.find_spec("optuna"):
        raise SpecError("`tune` needs Optuna. Run pip install 'headrace[tune]'.")
    from pipeline_runtime.cli.console import ConsoleReporter
    from pipeline_runtime.registry.gate import TITLES, figure
    from pipeline_runtime.runner.experiments import Experiments
    from pipeline_runtime.runner.processes.children import Children
    from pipeline_runtime.runner.tuning import Search
    from pipeline_runtime.spec.editing import with_keys

    spec, opened = open_pipeline(spec_path, store)
    target = os.path.abspath(output or f"{os.path.splitext(spec.path)[0]}.tuned.yaml")
    with ConsoleReporter(brief=True) as reporter, Children(keep=True) as children:
        if os.path.dirname(target) != spec.folder:
            reporter.warn(f"Relative paths in {output} will start from its own folder.")
        search = Search(Experiments(spec, opened, reporter, children), run_date(date, spec, opened))
        done, title = [], TITLES[search.metric]
        for trial in search.trials(trials):
            done.append(trial)
            best = f"the best is {figure(search.best.value)}"
            reporter.info(f"[{trial.number}/{trials}] {title} {figure(trial.value)}; {best}")
        both = search.on_test_rows()
    files.write_bytes(target, with_keys(spec.text, search.best.settings).encode())
    shutil.copymode(spec.path, target)  # it may hold a secret
    is_clear = both is not None and _is_clear(both, spec.gate.confidence)
    if as_json:
        listed = [each.model_dump() for each in done]
        test = both and {"best": both.candidate, "spec": both.live, "within_noise": not is_clear}
        found = {"metric": search.metric, "trials": listed, "best": search.best.number}
        print(json.dumps(found | {"test": test, "spec": target}))
        return
    rows = [(each.number, figure(each.value), _settings(each)) for each in done]
    print_table(("TRIAL", f"VALIDATION {title.upper()}", "SETTINGS"), rows)
    print(f"\n{_verdict(search.best, both, search.metric, is_clear)}\nWrote {target}.")

"""Finds and loads many specs, so that one broken spec does not hide the others."""

import importlib.util
import os
from collections.abc import Iterable
from pathlib import Path

from pipeline_runtime.errors import SpecError
from pipeline_runtime.orchestration import description
from pipeline_runtime.orchestration.nights import is_schedule
from pipeline_runtime.spec import Spec, load_spec

Location = str | os.PathLike[str]

_LONGEST_NAME = 200  # Airflow's ids end at 250 characters


def dag_id(spec: Spec) -> str:
    return f"headrace_{spec.name}"


def load_for_airflow(path: Location) -> Spec:
    """Load a spec, and check what only Airflow reads."""
    spec = load_spec(path)
    if spec.schedule is not None and not is_schedule(spec.schedule):
        raise SpecError(
            f"{spec.path}: schedule: {spec.schedule!r} is not a cron expression that ever fires. "
            'Write five fields, as in "0 2 * * *", or a preset such as "@daily".'
        )
    if len(spec.name) > _LONGEST_NAME:
        raise SpecError(f"{spec.path}: name: a DAG needs one of up to {_LONGEST_NAME} characters.")
    if spec.airflow.resources:
        _check_resources(spec)
    return spec


def _check_resources(spec: Spec) -> None:
    where, tasks = f"{spec.path}: airflow.resources", description.tasks(spec)
    if unknown := sorted(spec.airflow.resources.keys() - tasks.keys()):
        raise SpecError(
            f"{where}: there is no task {unknown[0]!r}. Use one of: {', '.join(tasks)}."
        )
    if not importlib.util.find_spec("kubernetes"):
        raise SpecError(f"{where}: install Headrace's `kubernetes` extra in Airflow's environment.")


def _files(location: Location) -> list[Path]:
    path = Path(location)
    if not path.is_dir():
        return [path]
    found = sorted(each for each in path.iterdir() if each.suffix in (".yaml", ".yml"))
    return [each for each in found if not each.name.startswith(".")]


def load_all(locations: Iterable[Location]) -> tuple[list[Spec], list[str]]:
    """The good specs in some files or folders, and what is wrong with the others."""
    paths = dict.fromkeys(os.path.abspath(path) for each in locations for path in _files(each))
    by_name: dict[str, list[Spec]] = {}
    faults = []
    for path in paths:
        try:
            spec = load_for_airflow(path)
        except SpecError as error:
            faults.append(str(error))
        else:
            by_name.setdefault(spec.name, []).append(spec)
    # Neither of two specs with one name is used: a stray copy must not take over a live model.
    for name, specs in by_name.items():
        if len(specs) > 1:
            both = " and ".join(spec.path for spec in specs)
            faults.append(f"{both} are all named {name!r}. Give each its own `name`.")
    return [specs[0] for specs in by_name.values() if len(specs) == 1], faults

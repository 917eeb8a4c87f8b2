"""Finds an export's folder from what a user calls it."""

import os

from pipeline_runtime.errors import SpecError
from pipeline_runtime.registry import entries, exports
from pipeline_runtime.registry.exports import MARK
from pipeline_runtime.registry.live import live_model_path
from pipeline_runtime.store import files
from pipeline_runtime.store.store import Store


def newest_version(folder: str) -> int | None:
    """The highest whole version in a serving folder."""
    numbers = sorted(map(int, filter(str.isdecimal, files.names(folder))), reverse=True)
    return next((n for n in numbers if files.exists(files.join(folder, str(n), MARK))), None)


def export_in(place: str | os.PathLike[str]) -> str | None:
    """The folder that holds saved_model.pb, given that folder, its parent or a serving folder."""
    path = files.resolve(os.fspath(place), os.getcwd()).removesuffix(f"/{MARK}")
    for folder in (path, files.join(path, "saved_model")):
        if files.exists(files.join(folder, MARK)):
            return folder
    version = newest_version(path)
    return None if version is None else files.join(path, str(version))


def is_spec(place: str | os.PathLike[str]) -> bool:
    """For an argument that is a spec's file or a model's folder."""
    path = os.fspath(place)
    return path.endswith((".yaml", ".yml")) or (os.path.isfile(path) and not path.endswith(MARK))


def require_export(place: str | os.PathLike[str]) -> str:
    if folder := export_in(place):
        return folder
    raise SpecError(
        f"{os.fspath(place)} is not a spec, and holds no {MARK}. Give a spec's YAML file, an "
        "export's folder or a serving folder."
    )


def find_export(store: Store, model: str | None) -> str:
    """The folder that holds saved_model.pb, for what was given as `--model`."""
    if model in (None, "live"):
        if live := live_model_path(store):
            return live
        raise SpecError(
            f"{store.root} has no live model. Make one with `headrace run`, or choose one that "
            "was held with `--model latest`."
        )
    assert model is not None
    if folder := export_in(model):
        return folder
    if "/" in model:
        raise SpecError(f"{model} holds no {MARK}. Check `--model`.")
    found = entries.export_of(store, entries.resolve(store, model))
    return exports.to_serve(store, found).path("saved_model")


def store_of_serving(folder: str) -> Store | None:
    """The store whose serving folder this is."""
    root, _, name = folder.rpartition("/")
    is_ours = name == "serving" and files.names(files.join(root, "registry", "history"))
    return Store(root) if is_ours else None

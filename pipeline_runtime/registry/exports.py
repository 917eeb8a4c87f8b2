"""Opens an export only after checking its files. TensorFlow loads a cut-off vocabulary silently.

An export that has been live is in the store twice: in its `model` artifact and in the serving
folder. A damaged file of one copy is restored from the other.
"""

import contextlib
import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from pipeline_runtime.artifacts import export
from pipeline_runtime.artifacts.dataset import DATASET
from pipeline_runtime.artifacts.model import GATED, MODEL, ModelArtifact
from pipeline_runtime.artifacts.table import KINDS
from pipeline_runtime.artifacts.tfrecords.schema import Schema
from pipeline_runtime.errors import HeadraceError, SpecError
from pipeline_runtime.registry import releases
from pipeline_runtime.store import files
from pipeline_runtime.store.documents import encode_document, read_cached, read_document
from pipeline_runtime.store.integrity import Fault, faults, good_copy
from pipeline_runtime.store.store import Artifact, Store, StoredFile, checksum

EXPORT = "saved_model"  # an artifact's subfolder
SERVING = "serving"  # the store's folder of numbered versions
MARK = "saved_model.pb"  # written last, so it marks a whole export
CHECKSUMS = "assets.extra/checksums.json"

Warn = Callable[[str], None]


def silently(message: str) -> None:
    """For a caller that has no one to tell of a repair."""


def write_checksums(folder: str) -> None:
    """Into a finished export, so that it can be checked wherever it is copied to."""
    listed = [
        {"name": os.path.relpath(e.path, folder), "size": e.size, "crc32": checksum(e.path)}
        for e in files.walk(folder)
        if not e.path.endswith(CHECKSUMS)
    ]
    files.write_bytes(files.join(folder, CHECKSUMS), encode_document({"files": listed}))


def export_files(model: Artifact) -> list[StoredFile]:
    """Named from the export's folder. The mark of a whole model comes last."""
    return sorted(model.files_in(EXPORT), key=lambda file: file.name == MARK)


def card_of(store: Store, fingerprint: str) -> dict[str, Any] | None:
    """A model's card as it is stored. None if that has gone, or is damaged."""
    model = store.find(MODEL, fingerprint)
    return read_cached(model.path(f"{EXPORT}/assets.extra/model_card.json")) if model else None


def schema_of(store: Store, fingerprint: str) -> Schema | None:
    """From a model's card or, if that is damaged, from its dataset. None if both have gone."""
    model = store.find(MODEL, fingerprint)
    if model is None:
        return None
    if card := card_of(store, fingerprint):
        return Schema.model_validate(card["record_schema"])
    dataset = store.find(DATASET, model.recipe.dataset)
    return dataset.facts.record_schema if dataset else None


def to_serve(store: Store, model: ModelArtifact) -> Artifact:
    """The model itself or, if it has lookups, its export with the newest."""
    schema = schema_of(store, model.fingerprint)
    if not (schema and schema.lookups):
        return model
    found = export.newest_exports(store.artifacts(export.EXPORT)).get(model.fingerprint)
    if found is None:
        raise SpecError(
            f"Model {model.fingerprint[:12]} has no lookups in the store. Make them with: "
            f"headrace run --date {model.facts.date}"
        )
    return found


def _copies(store: Store, model: Artifact) -> list[str]:
    versions = filter(str.isdecimal, files.names(store.path(SERVING)))
    return [model.path(EXPORT), *(store.path(SERVING, name) for name in versions)]


def lost_files(store: Store, model: Artifact) -> list[Fault]:
    """The export's damaged files of which no good copy is left. Nothing is written."""
    damaged = faults(model.path(EXPORT), export_files(model))
    lost = [fault for fault in damaged if not good_copy(fault.file, _copies(store, model))]
    # The export from before a final fit, which the gate and warm starts open, is never served.
    gated = [file for file in model.manifest.files if file.name.startswith(f"{GATED}/{EXPORT}/")]
    return lost + (faults(model.folder, gated) if gated else [])


def restore(store: Store, model: Artifact, folder: str, warn: Warn) -> bool:
    """Make a copy of the model's export whole, or raise. True if it was damaged."""
    damaged = faults(folder, export_files(model))
    sources = {fault: good_copy(fault.file, _copies(store, model)) for fault in damaged}
    for fault, source in sources.items():
        if source is None:
            raise HeadraceError(
                f"Model {model.fingerprint[:12]} is damaged: {fault}, and the store has no good "
                "copy. Restore the file from a backup, or run the model's date again to retrain "
                "it. If it is live, `headrace rollback` or `headrace promote` serves another."
            )
    for fault, source in sources.items():
        files.copy(str(source), fault.path)
        files.sync([fault.path])
        warn(f"{fault}. It was restored from {source}.")
    return bool(damaged)


def origin_of(path: str) -> tuple[Store, Artifact] | None:
    """The model whose export this is, if the path lies in a store."""
    parts, model = path.split("/"), None
    if parts[-1] == EXPORT and parts[-4:-3] in ([MODEL.name], [export.EXPORT.name]):
        store = Store("/".join(parts[:-4]))
        model = store.find(KINDS[parts[-4]], parts[-3])
        model = model if model and model.path(EXPORT) == path else None
    elif parts[-1].isdecimal() and parts[-2:-1] == [SERVING]:
        store = Store("/".join(parts[:-2]))
        change = releases.find(store, int(parts[-1]))
        model = releases.served_by(store, change) if change else None
    return (store, model) if model else None


def _own_checksums(path: str) -> list[StoredFile]:
    """The exports of the first release have none."""
    body = read_document(files.join(path, CHECKSUMS)) or {"files": []}
    return [StoredFile.model_validate(each) for each in body["files"]]


@contextlib.contextmanager
def _on_local_disk(path: str, listed: Sequence[StoredFile]) -> Iterator[str]:
    if files.is_local(path):
        yield path
        return
    if not listed and not files.exists(files.join(path, MARK)):  # it could be a whole bucket
        raise SpecError(f"{path} holds no {MARK}. Give the folder of an exported model.")
    names = [file.name for file in listed] or [e.path[len(path) + 1 :] for e in files.walk(path)]
    with tempfile.TemporaryDirectory(prefix="headrace-") as folder:
        for name in names:
            with contextlib.suppress(FileNotFoundError):  # the check names it
                files.download(files.join(path, name), os.path.join(folder, name))
        yield folder


@contextlib.contextmanager
def checked_export(path: str, warn: Warn = silently) -> Iterator[str]:
    """A local folder that holds the export at this path or URI, with every file as written."""
    path = files.resolve(path, os.getcwd())
    origin = origin_of(path)
    listed = export_files(origin[1]) if origin else _own_checksums(path)
    with _on_local_disk(path, listed) as folder:
        damaged = faults(folder, listed)
        if not damaged:
            yield folder
            return
    if origin is None:
        raise HeadraceError(
            f"The model in {path} is damaged: {damaged[0].file.name} {damaged[0].how}. Copy it "
            "again from the store or a backup."
        )
    restore(*origin, path, warn)
    with _on_local_disk(path, listed) as folder:
        yield folder

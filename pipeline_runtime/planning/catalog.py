"""Finds the dataset that a spec last made for a date, without looking at raw data."""

import datetime as dt

from pipeline_runtime.artifacts.dataset import DATASET
from pipeline_runtime.artifacts.partitions import UNDATED
from pipeline_runtime.errors import SpecError
from pipeline_runtime.spec import Spec
from pipeline_runtime.spec.source import NOT_PARSING
from pipeline_runtime.spec.user_code import code_digests
from pipeline_runtime.store import files
from pipeline_runtime.store.documents import encode_document, read_cached
from pipeline_runtime.store.fingerprint import digest, settings
from pipeline_runtime.store.store import Store


def _folder(spec: Spec, store: Store) -> str:
    """One folder for each way of making records. Paths are left out, so that a project can move."""
    user = spec.preprocessing
    holdouts = spec.split.holdouts.values()
    shape = [
        settings(spec.source, without=NOT_PARSING),
        {name: settings(column) for name, column in spec.columns.items()},
        {name: settings(op) for name, op in spec.features.items()},
        [settings(part, without={"path"}) for part in holdouts],
        [spec.split.key, spec.timezone, spec.window, spec.refit_every],
        [settings(spec.label), settings(spec.records)],
        user and [settings(user, without={"file"}), code_digests(user.file)],
    ]
    if spec.enrichment.made or spec.where or spec.sample.negatives < 1:
        shape.append([settings(spec.enrichment), settings(spec.sample)])
    return store.path("catalog", digest(shape)[:32])


def _name(spec: Spec, date: dt.date) -> str:
    return f"{date if spec.source.is_dated else UNDATED}.json"


def record_dataset(spec: Spec, store: Store, date: dt.date, fingerprint: str) -> None:
    path = files.join(_folder(spec, store), _name(spec, date))
    files.write_bytes(path, encode_document({"dataset": fingerprint}))


def find_dataset(spec: Spec, store: Store, date: dt.date | None) -> str:
    """The dataset's fingerprint. Without a date, that of the latest date."""
    folder = _folder(spec, store)
    known = [name for name in files.names(folder) if name.endswith(".json")]
    name = _name(spec, date) if date else max(known, default="none.json")
    entry = read_cached(files.join(folder, name))
    if entry is None or store.find(DATASET, entry["dataset"]) is None:
        flag = f" --date {date}" if date else ""
        raise SpecError(
            f"{store.root} holds no records of this spec{f' for {date}' if date else ''}. "
            f"Make them with: headrace run {spec.path}{flag} --until materialize"
        )
    return str(entry["dataset"])

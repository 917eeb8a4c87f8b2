"""The registered models. Only a verified model gets an entry, and entries are kept for good.

STORE/NAME/registry/models/FINGERPRINT.json      written once
STORE/NAME/registry/verdicts/FINGERPRINT.json    what the gate last said of it
"""

import datetime as dt
from typing import Literal

from pipeline_runtime.artifacts.model import MODEL, Increment, ModelArtifact
from pipeline_runtime.artifacts.run_record import StepFacts
from pipeline_runtime.errors import SpecError
from pipeline_runtime.frozen import Frozen
from pipeline_runtime.planning.overrides import Override
from pipeline_runtime.registry import releases
from pipeline_runtime.spec.label import Label
from pipeline_runtime.store import files
from pipeline_runtime.store.documents import encode_document, read_as, read_cached
from pipeline_runtime.store.store import Store

HeldBy = Literal["gate", "freeze", "approval"]

_SHORTEST_PREFIX = 4


def short(model: str) -> str:
    """The id that people see."""
    return model[:12]


class RegisteredModel(Frozen):
    model: str
    date: dt.date
    label: Label
    metrics: dict[str, dict[str, float | None]]
    warm_start: str | None
    override: Override | None  # of the data checks
    run: str
    actor: str
    time: dt.datetime
    newest_row_day: dt.date | None = None  # of an undated source with `time`
    increment: Increment | None = None  # if it continues `warm_start`


class Rule(Frozen):
    """One of the gate's conditions, and how the candidate did."""

    name: str
    passed: bool
    words: str


class Verdict(Frozen):
    status: Literal["published", "held", "registered"]
    reason: str
    rules: tuple[Rule, ...] = ()
    judgement: str | None = None  # the artifact that holds the scores
    against: str | None = None  # the model that was live then
    held_by: HeldBy | None = None


class PublishFacts(StepFacts):
    step = "publish"

    status: Literal["published", "held", "registered"]
    reason: str | None
    newly_live: bool
    verdict: Verdict


def _path(store: Store, folder: str, model: str) -> str:
    return store.path("registry", folder, f"{model}.json")


def find(store: Store, model: str) -> RegisteredModel | None:
    return read_as(RegisteredModel, _path(store, "models", model))


def add(store: Store, entry: RegisteredModel) -> None:
    files.create(_path(store, "models", entry.model), encode_document(entry))


def _fingerprints(store: Store) -> list[str]:
    names = files.names(store.path("registry", "models"))
    return [name.removesuffix(".json") for name in names if name.endswith(".json")]


def every(store: Store) -> list[RegisteredModel]:
    """Newest date first."""
    found = filter(None, (find(store, model) for model in _fingerprints(store)))
    return sorted(found, key=lambda entry: (entry.date, entry.time), reverse=True)


def verdict_of(store: Store, model: str) -> Verdict | None:
    body = read_cached(_path(store, "verdicts", model))
    return None if body is None else Verdict.model_validate(body)


def record_verdict(store: Store, model: str, verdict: Verdict) -> None:
    files.write_bytes(_path(store, "verdicts", model), encode_document(verdict))


def resolve(store: Store, name: str) -> RegisteredModel:
    """The model that a user means by `live`, `previous`, `latest`, a date, an id or its path."""
    models = _matches(store, name.strip())
    if len(models) > 1:
        ids = ", ".join(map(short, models))
        raise SpecError(f"{name!r} names {len(models)} models: {ids}. Give one of these ids.")
    entry = find(store, models[0]) if models else None
    if entry is not None:
        return entry
    if not _fingerprints(store):
        raise SpecError(f"{store.root} holds no model yet. Make one with `headrace run`.")
    raise SpecError(
        f"No model is {name!r}. Give an id from `headrace models`, a model's date, `live`, "
        "`previous` or `latest`."
    )


def _matches(store: Store, name: str) -> list[str]:
    if name in ("live", "previous"):
        last = releases.latest(store)
        line = ([last.live] if name == "live" else last.earlier[:1]) if last else ()
        return [release.model for release in line]
    if name == "latest":
        return [entry.model for entry in sorted(every(store), key=lambda e: e.time)[-1:]]
    known = _fingerprints(store)
    if "/" in name:
        return [model for model in known if model in name.split("/")]
    if "-" in name:
        return [entry.model for entry in every(store) if str(entry.date) == name]
    return [m for m in known if len(name) >= _SHORTEST_PREFIX and m.startswith(name.lower())]


def export_of(store: Store, entry: RegisteredModel) -> ModelArtifact:
    artifact = store.find(MODEL, entry.model)
    if artifact is None:
        raise SpecError(
            f"The files of model {short(entry.model)} have been removed. Choose another from "
            f"`headrace models`, or train it again: `headrace run --date {entry.date}`."
        )
    return artifact

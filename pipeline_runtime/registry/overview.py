"""The registry as plain values, for `headrace models`."""

import datetime as dt
from collections.abc import Iterator, Mapping
from typing import Any

from pipeline_runtime.artifacts.export import EXPORT, newest_exports
from pipeline_runtime.artifacts.judgement import JUDGEMENT
from pipeline_runtime.artifacts.model import MODEL
from pipeline_runtime.artifacts.run_record import RunRecord
from pipeline_runtime.registry import entries, lineage, releases
from pipeline_runtime.registry.entries import RegisteredModel, Verdict, short
from pipeline_runtime.spec import Spec
from pipeline_runtime.store import files
from pipeline_runtime.store.store import Artifact, Store


def _time(moment: dt.datetime) -> str:
    return f"{moment:%Y-%m-%dT%H:%M:%SZ}"


def _standing(store: Store) -> dict[str, tuple[str, str]]:
    """The status of each model that has been live, and the reason for the change that gave it."""
    found: dict[str, tuple[str, str]] = {}
    withdrawn: tuple[str, ...] = ()
    for change in (each for each in releases.changes(store) if each.action != "refresh"):
        why = f"{change.action} by {change.actor}{f': {change.reason}' if change.reason else ''}"
        if change.replaced:
            found[change.replaced] = ("replaced", f"Replaced by {short(change.live.model)}.")
        found |= {m: ("rolled back", why) for m in change.withdrawn if m not in withdrawn}
        found[change.live.model], withdrawn = ("live", why), change.withdrawn
    return found


def _comparison(store: Store, verdict: Verdict | None) -> dict[str, Any] | None:
    """The gate's: this model and the one that was live, on the same rows."""
    judgement = store.find(JUDGEMENT, verdict.judgement) if verdict and verdict.against else None
    both = judgement.facts.comparison if judgement else None
    if not (both and verdict and verdict.against):
        return None
    return both.model_dump(include={"rows", "candidate", "live"}) | {
        "against": short(verdict.against)
    }


def _model(
    store: Store,
    entry: RegisteredModel,
    standing: dict[str, tuple[str, str]],
    with_lookups: Mapping[str, Artifact],
) -> dict[str, Any]:
    verdict, artifact = entries.verdict_of(store, entry.model), store.find(MODEL, entry.model)
    # A model that passed, in a run that died before the switch, is still only registered.
    was_held = verdict is not None and verdict.status == "held"
    judged = ("held" if was_held else "registered", verdict.reason if verdict else "")
    status, reason = standing.get(entry.model, judged)
    report = RunRecord(store, entry.run).path("report.html")
    return {
        "id": short(entry.model),
        "date": str(entry.date),
        "status": status,
        "reason": reason,
        "metrics": entry.metrics,
        "comparison": _comparison(store, verdict),
        "path": artifact and with_lookups.get(entry.model, artifact).path("saved_model"),
        "report": report if files.exists(report) else None,
        "time": _time(entry.time),
        "actor": entry.actor,
        "warm_start": entry.warm_start and short(entry.warm_start),
        "override": entry.override and entry.override.model_dump(mode="json"),
    }


def list_models(store: Store) -> list[dict[str, Any]]:
    standing, with_lookups = _standing(store), newest_exports(store.artifacts(EXPORT))
    return [_model(store, entry, standing, with_lookups) for entry in entries.every(store)]


def list_changes(store: Store) -> list[dict[str, Any]]:
    """Newest first."""
    return [
        {
            "version": change.number,
            "time": _time(change.time),
            "action": change.action,
            "id": short(change.live.model),
            "date": str(change.live.date),
            "replaced": change.replaced and short(change.replaced),
            "actor": change.actor,
            "reason": change.reason,
            "run": change.run,
        }
        for change in reversed(releases.changes(store))
    ]


def _chain(store: Store, entry: RegisteredModel | None) -> Iterator[dict[str, Any]]:
    """The model and those that it continues, back to the one that trained on its whole window."""
    while entry:
        new = list(entry.increment.new) if entry.increment else None
        yield {"id": short(entry.model), "date": str(entry.date), "new_partitions": new}
        entry = entries.find(store, str(entry.warm_start)) if entry.increment else None


def describe_model(spec: Spec, store: Store, name: str) -> dict[str, Any]:
    """With its lineage, and the state of each input today."""
    entry = entries.resolve(store, name)
    origin = lineage.read(store, entry.model)
    digests = {file.path: file.digest for each in origin.inputs for file in each.partition.files}
    return {
        **_model(store, entry, _standing(store), newest_exports(store.artifacts(EXPORT))),
        "chain": list(_chain(store, entry)),
        "inputs": [
            {
                "partition": each.partition.key,
                "role": each.role,
                "reason": each.reason,
                "path": path,
                "sha256": digests.get(path) if each.pattern else each.partition.files[0].digest,
                "state": state,
            }
            for each, path, state in lineage.input_states(spec, origin)
        ],
        "code": [
            {"path": path, "sha256": sha256, "state": lineage.code_state(path, sha256)}
            for path, sha256 in origin.code.items()
        ],
        "versions": origin.versions,
        "spec_path": origin.spec_path,
        "spec": origin.spec_text,
    }

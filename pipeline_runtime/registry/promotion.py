"""Changes of the live model that a person asks for."""

from pipeline_runtime.artifacts.model import MODEL
from pipeline_runtime.artifacts.verification import plan_verification
from pipeline_runtime.errors import HeadraceError, SpecError
from pipeline_runtime.registry import client_changes, entries, releases, serving_folder
from pipeline_runtime.registry.entries import short
from pipeline_runtime.registry.exports import Warn, silently
from pipeline_runtime.registry.releases import Change, Release
from pipeline_runtime.secrets import redact
from pipeline_runtime.store.fingerprint import ArtifactRef
from pipeline_runtime.store.leases import Lease
from pipeline_runtime.store.store import Store


def _switch(store: Store, change: Change, warn: Warn) -> bool:
    ref = ArtifactRef(kind=MODEL.name, fingerprint=change.live.model, recipe={})
    with Lease(store, [ref]):  # keeps gc away from the model until the history does
        entry = entries.resolve(store, change.live.model)
        is_retrained = entries.export_of(store, entry).manifest.created > entry.time
        if is_retrained and not store.has(plan_verification(ref)):
            raise SpecError(
                f"Model {short(entry.model)} was trained again, and has not been verified since. "
                f"Finish that run: `headrace run --date {entry.date}`."
            )
        if not serving_folder.switch(store, change, warn):
            return False
    if warning := client_changes.warning(store, change.replaced, entry.model):
        warn(warning)
    return True


def promote(
    store: Store, name: str, *, actor: str, reason: str, warn: Warn = silently
) -> Change | None:
    """Make a registered model live, whatever the gate said. None if it is live already."""
    serving_folder.recover_history(store, warn)
    entry = entries.resolve(store, name)
    release = Release(model=entry.model, date=entry.date)
    while True:
        last = releases.latest(store)
        if last and last.live.model == entry.model and releases.model_of(store, last):
            serving_folder.repair(store, warn)
            return None
        change = releases.following(last, "promote", release, actor=actor, reason=redact(reason))
        if _switch(store, change, warn):
            return change


def rollback(
    store: Store, to: str | None, *, actor: str, reason: str, warn: Warn = silently
) -> Change:
    """Return to an earlier live model. Those that came after it are withdrawn."""
    serving_folder.recover_history(store, warn)
    last = releases.latest(store)
    if last is None:
        raise SpecError(f"No model is live in {store.root}, so there is nothing to roll back.")
    # A retry of a rollback that was killed must finish it, and not go back one more.
    is_unfinished = last.action == "rollback" and not serving_folder.is_served(store, last.number)
    if is_unfinished and to is None and serving_folder.repair(store, warn):
        return last
    if not last.earlier and to is None:
        raise SpecError(
            f"No model was live before {short(last.live.model)}, or all have been rolled back. "
            "Choose one from `headrace models`, and `headrace promote` it."
        )
    wanted = entries.resolve(store, to).model if to else last.earlier[0].model
    if wanted == last.live.model and releases.decision_behind(store, last).action == "rollback":
        serving_folder.repair(store, warn)
        return last
    target = next((each for each in last.earlier if each.model == wanted), None)
    if target is None:
        earlier = ", ".join(short(each.model) for each in last.earlier[:5]) or "none"
        raise SpecError(
            f"{short(wanted)} is not a model that was live before this one (those are: {earlier}). "
            "To make any model live, use `headrace promote`."
        )
    change = releases.following(last, "rollback", target, actor=actor, reason=redact(reason))
    if not _switch(store, change, warn):
        raise HeadraceError(
            "The live model changed during the rollback, so nothing was rolled back. "
            "Look at `headrace models --history`, then try again."
        )
    return change

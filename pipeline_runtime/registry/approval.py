"""Why a model that has passed the gate still waits: a freeze, or `gate.approval`."""

import shlex

from pipeline_runtime.registry import client_changes, entries, freeze
from pipeline_runtime.registry.advice import promote_command, with_advice
from pipeline_runtime.registry.entries import HeldBy, Verdict
from pipeline_runtime.registry.releases import Change
from pipeline_runtime.spec import Spec
from pipeline_runtime.store.store import Store


def _changes(spec: Spec, store: Store, model: str, last: Change | None) -> list[str]:
    live = entries.find(store, last.live.model) if last else None
    if live is None:
        return []
    relabelled = ["`label` has changed."] if live.label != spec.label else []
    return client_changes.between(store, live.model, model) + relabelled


def applied(spec: Spec, store: Store, verdict: Verdict, model: str, last: Change | None) -> Verdict:
    """The verdict on `model`, held if a person has a say first."""
    if verdict.status != "published":
        return verdict

    def held(by: HeldBy, why: str, advice: str) -> Verdict:
        reason = with_advice(f"{why} {verdict.reason.replace('Passed', 'It passed', 1)}", advice)
        return verdict.model_copy(update={"status": "held", "held_by": by, "reason": reason})

    if frozen := freeze.current(store):
        serve = f"To serve this one: {promote_command(spec, model)}"
        end = f"To let runs publish again: headrace unfreeze {shlex.quote(spec.path)}"
        return held("freeze", frozen.words, f"{serve}. {end}")
    approve = f"Read its report. To approve it: {promote_command(spec, model)}"
    if spec.gate.approval == "always":
        return held("approval", "Every model needs approval (`gate.approval`).", approve)
    if spec.gate.approval == "on_change" and (changes := _changes(spec, store, model, last)):
        why = f"A change needs approval (`gate.approval`). {' '.join(changes)}"
        return held("approval", why, approve)
    is_asked = spec.gate.enabled or "approval" in spec.gate.model_fields_set
    if spec.gate.approval == "new_inputs" and is_asked and last:
        added = client_changes.between(store, last.live.model, model, client_changes.new_inputs)
        if added:
            why = f"Callers may not send what it needs (`gate.approval`). {' '.join(added)}"
            return held("approval", why, f"Once they do: {promote_command(spec, model)}")
    return verdict

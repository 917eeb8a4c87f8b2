"""The publish step: register the verified model, and make it live if the gate lets it through."""

from typing import TYPE_CHECKING

from pipeline_runtime.core import files
from pipeline_runtime.core.runs import Outcome, RunOptions, RunResult
from pipeline_runtime.core.spec import Spec
from pipeline_runtime.core.store import Store
from pipeline_runtime.registry import history, serving

if TYPE_CHECKING:
    from pipeline_runtime.running.run import Run


def live_model_path(store: Store) -> str | None:
    last = history.latest(store)
    model = store.find("model", last.live.model) if last else None
    return model.path("saved_model") if model else None


def warm_start_model(spec: Spec, store: Store, options: RunOptions) -> str | None:
    """The newest model of an earlier date that has been live, and was not rolled back."""
    last = history.latest(store) if spec.training.warm_start and not options.backfill else None
    line = [last.live, *last.earlier] if last else []
    for release in sorted(line, key=lambda each: each.date, reverse=True):
        if release.date < options.date and store.find("model", release.model):
            return release.model
    return None


def publish(run: "Run") -> None:
    store, model = run.store, run.plan.model.fingerprint
    store.get("verification", run.plan.verification.fingerprint)
    run.facts.update(status="registered", reason="It was not offered.", newly_live=False)
    while run.options.publish:
        last = history.latest(store)
        if last and run.plan.date < last.live.date:
            break
        run.facts.update(status="published", reason=None)
        if last and last.live.model == model:
            break
        release = history.Release(model=model, date=run.plan.date)
        change = history.following(last, "publish", release, actor=run.request.actor, reason="")
        run.facts["newly_live"] = serving.switch(store, change)
    run.outcomes.append(
        Outcome(step="publish", action="ran" if run.facts["newly_live"] else "reused")
    )


def write_report(run: "Run", result: RunResult) -> None:
    files.write_bytes(str(result.report), f"<!doctype html><h1>{result.status}</h1>".encode())

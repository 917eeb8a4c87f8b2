"""The publish step: register the verified model, and make it live if the gate lets it through."""

import datetime as dt
from typing import Any

from pipeline_runtime.artifacts.judgement import JUDGEMENT, Judgement, plan_judgement
from pipeline_runtime.artifacts.model import MODEL, ModelArtifact
from pipeline_runtime.artifacts.run_record import Outcome
from pipeline_runtime.artifacts.verification import VERIFICATION
from pipeline_runtime.errors import HeadraceError
from pipeline_runtime.monitoring.checks.facts import override_of
from pipeline_runtime.registry import (
    advice,
    approval,
    client_changes,
    entries,
    exports,
    gate,
    lineage,
    releases,
    serving_folder,
)
from pipeline_runtime.registry.entries import PublishFacts, RegisteredModel, Rule, Verdict, short
from pipeline_runtime.registry.releases import Change, Release
from pipeline_runtime.runner.processes.job import Job
from pipeline_runtime.runner.run import Run, StepResult
from pipeline_runtime.runner.steps import lookups
from pipeline_runtime.runner.steps.step import Step
from pipeline_runtime.spec.enrichment import DAYS_AHEAD
from pipeline_runtime.store.fingerprint import ArtifactRef


class Judge(Job[None]):
    child = "verify"
    function = "training.evaluation.judge:judge"

    ref: ArtifactRef
    run: str
    live_columns: dict[str, str]  # each partition's `enriched`, by the live model's own rules


def publish(run: Run) -> StepResult:
    publisher = _Publisher(run)
    verdict = None
    while verdict is None:  # another run changed the live model, so judge against the new one
        verdict = publisher.attempt()
    if run.options.publish:
        publisher.worked |= lookups.refresh_lookups(run)
    yield PublishFacts(
        status=verdict.status,
        reason=None if verdict.status == "published" else verdict.reason,
        newly_live=publisher.newly_live,
        verdict=verdict,
    )
    if run.request.orchestrated:  # the command prints this when the run has ended
        run.reporter.info(f"The model is {verdict.status}. {verdict.reason}")
    yield Outcome(step=STEP.name, action="ran" if publisher.worked else "reused")


class _Publisher:
    def __init__(self, run: Run) -> None:
        self._run, self._store, self._model = run, run.store, run.plan.model.fingerprint
        self._recipe = MODEL.recipe_of(run.plan.model)
        self.worked = self.newly_live = False
        self._register()

    def _register(self) -> None:
        run, store = self._run, self._store
        store.get(VERIFICATION, run.plan.verification.fingerprint)
        lineage.record(run.spec, store, run.plan)
        if entries.find(store, self._model):
            return
        entry = RegisteredModel(
            model=self._model,
            date=run.plan.date,
            label=run.spec.label,
            metrics=store.get(MODEL, self._model).facts.metrics,
            warm_start=self._recipe.warm_start,
            increment=self._recipe.increment,
            override=override_of(run.record),
            newest_row_day=run.newest_row_day,
            run=run.record.id,
            actor=run.request.actor,
            time=dt.datetime.now(dt.UTC),
        )
        entries.add(store, entry)
        self.worked = True

    def attempt(self) -> Verdict | None:
        """None if the live model changed meanwhile."""
        run, store = self._run, self._store
        serving_folder.recover_history(store, run.reporter.warn)
        last, earlier = releases.latest(store), entries.verdict_of(store, self._model)
        live = releases.model_of(store, last) if last else None
        is_live = live is not None and live.fingerprint == self._model
        served = releases.served_by(store, last) if last else None
        # Skip a repair that can only fail, since this model may replace the damaged one.
        if run.options.publish and served and (is_live or not exports.lost_files(store, served)):
            self.worked |= serving_folder.repair(store, run.reporter.warn)
        if run.options.publish and last and is_live:
            # A retry of the step that made the change must still announce it.
            last = releases.decision_behind(store, last)
            self.newly_live = last.run == run.record.id
            kept = earlier or Verdict(status="published", reason="")
            update = {"status": "published", "reason": _since(last)}
            return kept.model_copy(update={**update, "judgement": self._for_report(earlier)})
        if verdict := self._not_offered(last):
            verdict = verdict.model_copy(update={"judgement": self._for_report(earlier)})
            if earlier is None:
                entries.record_verdict(store, self._model, verdict)
            return verdict
        verdict = approval.applied(run.spec, store, self._through_gate(last), self._model, last)
        if verdict != earlier:
            entries.record_verdict(store, self._model, verdict)
        if verdict.status == "published":
            release = Release(model=self._model, date=run.plan.date)
            who = {"actor": run.request.actor, "reason": verdict.reason, "run": run.record.id}
            change = releases.following(last, "publish", release, **who)
            export = run.plan.export.fingerprint if run.plan.export else None
            if not serving_folder.switch(store, change, run.reporter.warn, export):
                return None
            if warning := client_changes.warning(store, change.replaced, self._model):
                run.reporter.warn(warning)
            self.worked = self.newly_live = True
        return verdict

    def _not_offered(self, last: Change | None) -> Verdict | None:
        """The verdict on a model that can't go live, however well it scores."""
        run = self._run
        if not run.options.publish:
            return Verdict(status="registered", reason="It was not offered to the gate.")
        if last is None:
            return None
        if self._model in last.withdrawn:
            return Verdict(status="held", reason="This model was rolled back.")
        if run.is_of_the_past(last.live.date):
            reason = f"The live model is for a later date, {last.live.date}."
            return Verdict(status="registered", reason=reason)
        if (start := self._recipe.warm_start) and start in last.withdrawn:
            reason = f"It started from the weights of {short(start)}, which was rolled back."
            return Verdict(status="held", reason=reason)
        last = releases.decision_behind(self._store, last)
        if last.action == "promote" and last.replaced == self._model:
            reason = f"{last.actor} replaced this model by promoting {short(last.live.model)}."
            return Verdict(status="registered", reason=reason)
        return None

    def _obstacle(self, last: Change) -> str | None:
        """Why the live model can't be compared with. It is never stored, as it may pass."""
        store, label = self._store, self._run.spec.label
        entry, live = entries.find(store, last.live.model), releases.model_of(store, last)
        if live is None:
            return "The live model's files are gone from the store, so it can't be compared."
        if lost := exports.lost_files(store, live):
            return f"The live model is damaged, so it can't be compared: {lost[0]}."
        if entry is None:
            return "The live model's entry is gone from the registry, so it can't be compared."
        try:
            with lookups.columns_of(live.fingerprint, self._run):
                pass
        except HeadraceError as error:
            return f"The live model's columns can't be made, so it can't be compared. {error}"
        if entry.label.task != label.task:
            return (
                f"The live model's task is {entry.label.task} and its own is {label.task}, so "
                "they can't be compared, and clients would get another kind of answer."
            )
        kept = {"weight": entry.label.weight, "threshold": entry.label.threshold}
        if entry.label != label.model_copy(update=kept):
            self._run.reporter.warn(
                "`label` has changed since the live model was trained. Both models are judged on "
                "the new label."
            )
        return None

    def _through_gate(self, last: Change | None) -> Verdict:
        spec, label = self._run.spec, self._run.spec.label
        # A live model that was lost and trained again has nothing to be compared with.
        rival = last if last and spec.gate.enabled and last.live.model != self._model else None
        obstacle = self._obstacle(rival) if rival else None
        live = releases.model_of(self._store, rival) if rival and not obstacle else None
        fingerprint, judgement = self._judge(live)
        rules = gate.rules(judgement, spec.gate, label)
        if spec.gate.enabled:
            metrics = self._store.get(MODEL, self._model).facts.metrics
            rules += gate.meets_target(label, metrics.get("validation", {}))
        if obstacle:
            rules.append(Rule(name=gate.LIVE_RULE, passed=False, words=obstacle))
        failed = [rule.words for rule in rules if not rule.passed]
        reason = f"Passed the gate. {rules[-1].words}" if rules else "The gate is off."
        if failed:
            reason = advice.refusal(spec, self._run.plan, judgement, " ".join(failed))
        return Verdict(
            status="held" if failed else "published",
            reason=reason,
            held_by="gate" if failed else None,
            rules=tuple(rules),
            judgement=fingerprint,
            against=rival.live.model if rival else None,
        )

    def _for_report(self, earlier: Verdict | None) -> str:
        """Scores that decide nothing: the last ones, unless the spec asks for other slices."""
        store = self._store
        scored = store.find(JUDGEMENT, earlier.judgement if earlier else None)
        if scored is None:
            return self._judge(None)[0]
        attempt = store.get(MODEL, self._model).manifest.attempt
        is_same_model = scored.recipe.attempts[:1] in ((), (attempt,))
        if is_same_model and scored.recipe.slices == self._run.spec.gate.slices:
            for note in scored.facts.notes:
                self._run.reporter.warn(note)
            return scored.fingerprint
        live = store.find(MODEL, scored.recipe.live)
        return self._judge(live if live and not exports.lost_files(store, live) else None)[0]

    def _judge(self, live: ModelArtifact | None) -> tuple[str, Judgement]:
        run = self._run
        ref = plan_judgement(self._store.get(MODEL, self._model), live, run.spec.gate)

        def score(_: list[ArtifactRef]) -> None:
            with lookups.columns_of(live.fingerprint if live else self._model, run) as maker:
                made = maker.plan.enriched_by_partition
                run.call(Judge(ref=ref, run=run.record.id, live_columns=made))

        self.worked |= run.ensure([ref], score)[0].action == "ran"
        judgement = self._store.get(JUDGEMENT, ref.fingerprint).facts
        for note in judgement.notes:
            run.reporter.warn(note)
        return ref.fingerprint, judgement


def _since(last: Change) -> str:
    return f"It has been live since {last.time:%Y-%m-%d %H:%M} UTC ({last.action} by {last.actor})."


def _result_fields(run: Run) -> dict[str, Any]:
    facts = run.record.facts(PublishFacts)
    if not facts:
        return {}
    judged = run.store.find(JUDGEMENT, facts.verdict.judgement)
    slices = judged.facts.slices if judged else ()
    ahead = {each.value: each.metrics for each in slices if each.column == DAYS_AHEAD}
    return {"status": facts.status, "reason": facts.reason, "metrics_by_days_ahead": ahead or None}


STEP = Step(
    "publish",
    "Registers the model, and makes it live if it passes the gate. A model that is held is no "
    "failure.",
    publish,
    Judge,
    result_fields=_result_fields,
    publishes=True,
)

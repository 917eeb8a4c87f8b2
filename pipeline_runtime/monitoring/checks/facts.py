"""What the steps that check data leave in a run's record."""

from pipeline_runtime.artifacts.check import Finding
from pipeline_runtime.artifacts.run_record import RunRecord, StepFacts
from pipeline_runtime.planning.overrides import Override


class CheckFacts(StepFacts):
    step = "check"

    check: str | None  # the artifact with the findings for the run's own day
    override: Override | None = None


class EnrichFacts(StepFacts):
    step = "enrich"

    match_rates: dict[str, float]  # by table, over the window
    findings: tuple[Finding, ...] = ()
    is_servable: bool = False  # the night's data passed its checks, so its lookups may go live
    override: Override | None = None


def override_of(record: RunRecord) -> Override | None:
    found = (record.facts(EnrichFacts), record.facts(CheckFacts))
    return next((each.override for each in found if each and each.override), None)

"""`verification`: the proof that a model's export serves what training saw."""

from collections.abc import Iterable

from pydantic import Field

from pipeline_runtime.frozen import Frozen
from pipeline_runtime.store.fingerprint import ArtifactRef, Kind, Recipe


class VerificationRecipe(Recipe):
    model: str = Field(title="the model")

    def made_from(self) -> Iterable[str]:
        return [self.model]

    def subject(self) -> str:
        return self.model


class VerificationFacts(Frozen):
    model: str
    rows: int
    alone: int  # the rows that were also sent one at a time
    tolerance: float
    feature_difference: float  # the largest that was seen, as is the next
    score_difference: float


VERIFICATION = Kind("verification", VerificationRecipe, VerificationFacts, algorithm=1)


def plan_verification(model: ArtifactRef) -> ArtifactRef:
    return VERIFICATION.ref(VerificationRecipe(model=model.fingerprint))

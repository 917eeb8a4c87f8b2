"""`history_state`: what one partition adds to a history, for each key and day. States merge."""

from collections.abc import Iterable

from pipeline_runtime.artifacts.enriched import Joining
from pipeline_runtime.frozen import Frozen
from pipeline_runtime.spec.history import History
from pipeline_runtime.store.fingerprint import Kind


class StateRecipe(Joining):
    rows: str  # our own, or those of the history's table
    history: History  # over one day, since any span is merged from the same states

    def made_from(self) -> Iterable[str]:
        return [self.rows, *super().made_from()]


class StateFacts(Frozen):
    entries: int


HISTORY_STATE = Kind("history_state", StateRecipe, StateFacts, algorithm=2)

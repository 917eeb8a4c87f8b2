"""`timeline`: names the tables and history states behind the lookups of each past day.

It has no files. Scoring goes by it to give a past row the values of its own time.
"""

import datetime as dt
from collections.abc import Iterable

from pipeline_runtime.artifacts.enriched import Joining
from pipeline_runtime.frozen import Frozen
from pipeline_runtime.store.fingerprint import Kind
from pipeline_runtime.store.store import Artifact


class TimelineRecipe(Joining):
    """It covers rows from `first_day` to `day`."""

    first_day: dt.date
    inputs: tuple[str, ...]
    states: dict[str, tuple[str, ...]]
    lookups: str  # of the night that made it

    def made_from(self) -> Iterable[str]:
        states = (each for history in self.states.values() for each in history)
        return [*states, *super().made_from()]

    def subject(self) -> str:
        return self.lookups


TIMELINE = Kind("timeline", TimelineRecipe, Frozen, algorithm=2)
TimelineArtifact = Artifact[TimelineRecipe, Frozen]

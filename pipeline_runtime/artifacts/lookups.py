"""`lookups`: each key's joined and history columns, as of the midnight that ends a date."""

from collections.abc import Iterable

from pydantic import Field

from pipeline_runtime.artifacts.enriched import Joining
from pipeline_runtime.frozen import Frozen
from pipeline_runtime.store.fingerprint import Kind

# An export holds its lookups in memory: 8 bytes for each key, and 4 to 8 for each of its numbers.
MOST_KEYS = 20_000_000


class LookupsRecipe(Joining):
    """`day` is None where no lookup changes with time."""

    inputs: tuple[str, ...] = Field(title="what features need")  # the model's made columns
    states: dict[str, tuple[str, ...]] = Field(title="the history {}")

    def made_from(self) -> Iterable[str]:
        states = (each for history in self.states.values() for each in history)
        return [*states, *super().made_from()]


class LookupFiles(Frozen):
    keys: int
    files: tuple[str, ...]  # the keys and their values
    default: str  # one row: the values of any other key


class LookupsFacts(Frozen):
    lookups: dict[str, LookupFiles]


LOOKUPS = Kind("lookups", LookupsRecipe, LookupsFacts, algorithm=3)

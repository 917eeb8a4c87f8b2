"""`history_state`: what one partition adds to some histories, for each key and day."""

import datetime as dt
from collections.abc import Iterable

from pipeline_runtime.artifacts.enriched import Joining
from pipeline_runtime.frozen import Frozen
from pipeline_runtime.spec.enrichment import Enrichment
from pipeline_runtime.spec.history import History
from pipeline_runtime.store.fingerprint import Kind
from pipeline_runtime.store.store import Artifact

# For each history that is smoothed: a day's number, and the sum and the count of all keys on it.
Totals = dict[str, list[tuple[int, float, int]]]


class StateRecipe(Joining):
    rows: str  # our own, or those of the histories' table
    # They have one key. Each is over one day, since any span is merged from the same states.
    histories: dict[str, History] = {}  # noqa: RUF012

    def made_from(self) -> Iterable[str]:
        return [self.rows, *super().made_from()]


def state_rules(rules: Enrichment, group: str) -> tuple[Enrichment, dict[str, History]]:
    """All that a group's states depend on, as `StateRecipe` holds it."""
    day = dt.timedelta(days=1)
    histories = {name: rules.history[name] for name in rules.groups[group]}
    feeds = [column for each in histories.values() for column in rules.feeds(each)]
    of_events = rules.changed(horizon=day, series=(), entities=None, recommend=None).only(feeds)
    if table := next(iter(histories.values())).table:
        tables = {table: rules.tables[table]}
        of_events = Enrichment(types={}, timezone=rules.timezone, tables=tables)
    return of_events, {
        name: each.model_copy(update={"over": (day,), "smoothing": float(bool(each.smoothing))})
        for name, each in histories.items()
    }


class HashFile(Frozen):
    """The index of a file in parts: see `hash_files`."""

    name: str
    rows: int
    bounds: tuple[int, ...]  # each part's first hash, and then the file's last
    ends: tuple[int, ...]  # of each part, in bytes


class StateFacts(Frozen):
    entries: int
    files: tuple[HashFile, ...] = ()  # no two hold the same key
    totals: Totals = {}  # noqa: RUF012


HISTORY_STATE = Kind("history_state", StateRecipe, StateFacts, algorithm=3)
StateArtifact = Artifact[StateRecipe, StateFacts]

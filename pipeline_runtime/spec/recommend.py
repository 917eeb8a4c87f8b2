"""`task: recommend`: what it adds to a spec.

Its rows are pairs of an entity and a candidate item, and its model ranks them.
"""

import datetime as dt

from pipeline_runtime.frozen import Frozen
from pipeline_runtime.spec.history import MOST_DAYS, History, Statistic
from pipeline_runtime.spec.label import Label

# Two ordinary histories. Candidates are drawn from their states.
ENTITY_ITEMS = "entity_items"
ITEM_EVENTS = "item_events"
HAD = "of what entities have had"  # for `repeats: false`, the events that meet `label.where`

# What is known of each pair. Half-lives are in days.
OWN_HALF_LIVES = (7, 30, 120)
ITEM_HALF_LIVES = (2, 7, 30, 120)
CANDIDATE_COLUMNS = (
    "own_days",  # on which the entity had the item
    "own_share_of_days",  # on which it had any item
    "own_share_of_top",  # against the item that it has had most
    "own_days_since",
    "own_days_since_first",
    *(f"own_decayed_{days}d" for days in OWN_HALF_LIVES),
    "similarity",  # to the entity's own items
    "similarity_to_recent",
    *(f"popularity_{days}d" for days in ITEM_HALF_LIVES),
    *(f"trend_{days}d" for days in ITEM_HALF_LIVES[-2:]),  # the last week against those
    "repeat_rate",  # the share of the item's entities that came back for it
    "item_days_since",
    "item_days_since_first",
)
# For the metrics, which are over all items and not only the candidates.
WANTED = "items_wanted"  # how many the entity went on to have
CATALOG = "items_in_catalog"
MOST_ITEMS = 2_000_000
MOST_LISTED = 100_000_000  # items in all lists. An export holds 8 bytes for each
_YEAR = 365


class Recommend(Frozen):
    item: str  # the column
    k: int
    repeats: bool
    days: int  # of events that candidates are drawn from
    where: str | None = None

    @classmethod
    def of(cls, label: Label, window: int) -> "Recommend":
        days = min(max(window, _YEAR), MOST_DAYS)
        item, where = str(label.of), label.where
        return cls(item=item, k=label.k, repeats=label.repeats, days=days, where=where)

    @property
    def had(self) -> str:
        """The history of the items that `repeats: false` leaves out."""
        return HAD if self.where else ENTITY_ITEMS

    def histories(self, entity: tuple[str, ...]) -> dict[str, History]:
        spans = (dt.timedelta(days=28), dt.timedelta(days=self.days))
        own: tuple[Statistic, ...] = ("active_days", "distinct", "days_since")
        return {
            ENTITY_ITEMS: History(by=entity, of=self.item, stats=own, over=spans),
            ITEM_EVENTS: History(by=(self.item,), stats=("count",), over=spans),
        }

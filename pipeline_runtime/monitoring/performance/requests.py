"""How a day's logged requests compare with the same keys' rows in the source.

STORE/NAME/monitoring/requests/DATE.json
"""

import datetime as dt

from pipeline_runtime.frozen import Frozen
from pipeline_runtime.store import files
from pipeline_runtime.store.documents import encode_document, read_days
from pipeline_runtime.store.store import Store

_COLUMNS_NAMED = 5


class Skew(Frozen):
    """A column that callers send differently, with one row as an example."""

    column: str
    share: float  # of the requests that were matched
    sent: str
    stored: str


class RequestCheck(Frozen):
    date: dt.date
    logged: int
    matched: int  # their keys name exactly one row of the source
    skewed: tuple[Skew, ...] = ()  # the largest share first
    since: dt.date | None = None  # the first day of this spell of skew

    @property
    def words(self) -> str:
        return self.described(with_values=True)

    def described(self, *, with_values: bool) -> str:
        if not self.matched:
            return f"No request on {self.date} has `keys` that name one row of the source."
        named = (
            f"{each.column} differs in {each.share:.0%}"
            + (f" (sent {each.sent}, where the source has {each.stored})" if with_values else "")
            for each in self.skewed[:_COLUMNS_NAMED]
        )
        more = len(self.skewed) - _COLUMNS_NAMED
        return (
            f"Of {self.matched:,} requests on {self.date} that have a row in the source, "
            f"{'; '.join(named) or 'none differs'}{f'; and {more} more' if more > 0 else ''}."
        )


def newest(store: Store, up_to: dt.date = dt.date.max) -> RequestCheck | None:
    return next(iter(read_days(RequestCheck, store.path("monitoring", "requests"), 1, up_to)), None)


def write(store: Store, check: RequestCheck) -> None:
    """A spell goes on while no new column joins it."""
    last = newest(store, check.date - dt.timedelta(days=1))
    goes_on = last and {e.column for e in check.skewed} <= {e.column for e in last.skewed}
    if check.skewed:
        check = check.model_copy(update={"since": last.since if last and goes_on else check.date})
    path = store.path("monitoring", "requests", f"{check.date}.json")
    files.write_bytes(path, encode_document(check))

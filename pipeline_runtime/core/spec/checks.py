"""`checks`: when a day's data stops a run."""

from pydantic import NonNegativeInt

from pipeline_runtime.core.frozen import Frozen


class Checks(Frozen):
    days: NonNegativeInt | None = None

    def baseline_days(self, window: int) -> int:
        """How many days before the run's own it is compared with."""
        return min(max(window - 1, 14), 27) if self.days is None else self.days

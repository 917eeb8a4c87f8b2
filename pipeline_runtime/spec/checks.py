"""`checks`: when a day's data stops a run."""

import math
from typing import Any, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, field_validator, model_validator

from pipeline_runtime.frozen import Frozen

CheckName = Literal[
    "volume",
    "repeat",
    "missing",
    "scale",
    "shift",
    "constant",
    "categories",
    "balance",
    "match",
    "freshness",
]

# (warn, stop). `scale` is a factor, and the others are shares of the rows.
_DEFAULTS: dict[CheckName, tuple[float, float]] = {
    "volume": (0.25, 0.4),
    "repeat": (0.05, 0.2),
    "missing": (0.1, 0.4),
    "scale": (2.0, 5.0),
    "shift": (0.25, 0.8),
    "constant": (0.25, 0.5),
    "categories": (0.1, 0.6),
    "balance": (0.1, 0.4),
    "match": (0.1, 0.4),
}


def _is_off(value: Any) -> bool:
    return value is False or (isinstance(value, str) and value.lower() in ("off", "false"))


class Switchable(Frozen):
    """A section that `off` turns off."""

    enabled: bool = True
    """False is the same as writing `off` for the section."""

    @model_validator(mode="before")
    @classmethod
    def _short_form(cls, value: Any) -> Any:
        return {"enabled": False} if _is_off(value) else value


class Limit(Switchable):
    """How large a change warns, and how large a change stops the run."""

    warn: NonNegativeFloat | Literal["off"] | None = None
    """The change that warns, or `off`."""
    stop: NonNegativeFloat | Literal["off"] | None = None
    """The change that stops the run, or `off`."""

    @field_validator("warn", "stop", mode="before")
    @classmethod
    def _number_or_off(cls, value: Any) -> Any:
        if value is None or _is_off(value):
            return None if value is None else "off"
        try:
            if 0 <= float(value) < math.inf:
                return float(value)
        except (TypeError, ValueError):
            pass
        raise ValueError(f"{value!r} is not a threshold. Give a number of 0 or more, or `off`")


class ColumnChecks(Switchable):
    missing: Limit = Limit()
    """The rise in missing values."""
    scale: Limit = Limit()
    """The factor by which a number's typical size has changed."""
    shift: Limit = Limit()
    """The share of rows that has moved."""
    constant: Limit = Limit()
    """The rise in the commonest value's share."""
    categories: Limit = Limit()
    """The share of new or vanished values."""
    balance: Limit = Limit()
    """The change in the label's classes."""


class Checks(ColumnChecks):
    days: NonNegativeInt | None = Field(None, le=366)
    """Earlier days to compare with. By default `window` minus 1, kept within 14 to 27."""
    failed_days: Literal["exclude", "keep", "stop"] = "exclude"
    """What happens to earlier days that fail."""
    volume: Limit = Limit()
    """The share of the usual rows that is lost."""
    repeat: Limit = Limit()
    """The share of rows that were delivered before."""
    match: Limit = Limit()
    """The fall in the share of rows that a join matches."""
    columns: dict[str, ColumnChecks] = Field(default_factory=dict)
    """Thresholds for single columns, or `off`."""

    def baseline_days(self, window: int) -> int:
        """How many days before the run's own it is compared with."""
        if not self.enabled:
            return 0
        return min(max(window - 1, 14), 27) if self.days is None else self.days

    def with_default_stop(self, check: CheckName, stop: float) -> "Checks":
        """The same checks, with this threshold unless the spec gives one."""
        limit: Limit = getattr(self, check)
        if limit.stop is not None:
            return self
        return self.model_copy(update={check: limit.model_copy(update={"stop": stop})})

    def limits(self, check: CheckName, column: str | None = None) -> tuple[float, float]:
        """(warn, stop): the column's, else the pipeline's, else the default. Off is infinite."""
        found = list(_DEFAULTS[check])
        for section in filter(None, (self, self.columns.get(column or ""))):
            limit: Limit = getattr(section, check)
            for at, value in enumerate((limit.warn, limit.stop)):
                if value == "off" or not (section.enabled and limit.enabled):
                    found[at] = math.inf
                elif value is not None:
                    found[at] = float(value)
        return found[0], found[1]

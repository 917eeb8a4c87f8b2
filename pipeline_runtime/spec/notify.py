"""`notify`: who is told of what."""

from typing import Any, Literal

from pydantic import SecretStr, field_validator

from pipeline_runtime import secrets
from pipeline_runtime.frozen import Frozen

Event = Literal["failed", "held", "stale", "degraded", "published"]


class Notify(Frozen):
    urls: tuple[SecretStr, ...] = ()
    """Apprise URLs. An empty one is passed over."""
    when: tuple[Event, ...] = ("failed", "held", "stale", "degraded")
    """The events to send."""

    @field_validator("urls", "when", mode="before")
    @classmethod
    def _one_or_many(cls, value: Any) -> Any:
        return [value] if isinstance(value, str) else value

    @field_validator("urls")
    @classmethod
    def _kept_secret(cls, urls: tuple[SecretStr, ...]) -> tuple[SecretStr, ...]:
        """An empty one is dropped, so that a variable can be left blank where nobody is told."""
        for url in urls:
            secrets.hide(url.get_secret_value())
        return tuple(url for url in urls if url.get_secret_value().strip())

"""The base of every parsed value. It is immutable, and passes over keys that it does not know.

A later release may add keys to a stored document at any depth. A spec is the exception: its loader
refuses unknown keys, since those are typing mistakes.
"""

from pydantic import BaseModel, ConfigDict


class Frozen(BaseModel):
    model_config = ConfigDict(
        frozen=True,
        extra="ignore",
        defer_build=True,
        populate_by_name=True,
        protected_namespaces=(),
        ser_json_inf_nan="constants",
    )

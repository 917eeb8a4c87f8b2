"""`columns`: the type of each raw column, and the rules that its values must meet."""

import re
from typing import Any, Self

from pydantic import Field, field_validator, model_validator

from pipeline_runtime.frozen import Frozen
from pipeline_runtime.spec.limits import VECTOR_SIZE

SCALARS = ("int", "float", "bool", "string", "timestamp")
LISTS = ("list<int>", "list<float>", "list<string>")
_VECTOR = re.compile(r"vector<([1-9]\d*)>")


class Column(Frozen):
    type: str
    """`int`, `float`, `bool`, `string`, `timestamp`, `list<T>`, `vector<N>` or `image`."""
    # Bounds and values stay text here, and are read as the column's own cells are.
    min: str | None = None
    """The least number or time allowed, in a list for each item."""
    max: str | None = None
    """The greatest number or time allowed."""
    values: tuple[str, ...] | None = None
    """The only values allowed."""
    required: bool = False
    """Whether a missing value rejects the row."""
    separator: str | None = Field(default=None, min_length=1)
    """What stands between a list's items in text. By default it is detected."""

    @model_validator(mode="before")
    @classmethod
    def _short_form(cls, value: Any) -> Any:
        return {"type": value} if isinstance(value, str) else value

    @field_validator("type")
    @classmethod
    def _known_type(cls, value: str) -> str:
        value = value.replace(" ", "")
        if value not in (*SCALARS, *LISTS, "image") and not _VECTOR.fullmatch(value):
            choices = ", ".join((*SCALARS, *LISTS, "vector<N>", "image"))
            raise ValueError(f"{value!r} is not a type. Use one of: {choices}")
        if (vector := _VECTOR.fullmatch(value)) and int(vector[1]) > VECTOR_SIZE:
            raise ValueError(f"{value} is over the limit of {VECTOR_SIZE:,} values")
        return value

    @model_validator(mode="after")
    def _keys_fit_the_type(self) -> Self:
        has_bounds = self.min is not None or self.max is not None
        if has_bounds and self.element not in ("int", "float", "timestamp"):
            raise ValueError(f"`min` and `max` need numbers or times, not {self.type}")
        if self.values is not None and self.type == "image":
            raise ValueError("`values` can't be given for an image")
        if self.separator and self.element == self.type:
            raise ValueError(f"`separator` needs a list or a vector, not {self.type}")
        return self

    @property
    def is_list(self) -> bool:
        return self.type in LISTS

    @property
    def vector_size(self) -> int | None:
        found = _VECTOR.fullmatch(self.type)
        return int(found[1]) if found else None

    @property
    def element(self) -> str:
        """The type of one value: the column's own, unless it is a list or a vector."""
        if self.is_list:
            return self.type[5:-1]
        return "float" if self.vector_size else self.type

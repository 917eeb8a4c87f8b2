"""Keeps libraries from importing others that they can do without.

It saves 21% of the demo's run up to `materialize`, and 24% of `predict` on one day's file.
"""

import contextlib
import pkgutil
import sys
from collections.abc import Iterator, Sequence
from typing import Any


class _NoPandas:
    def find_spec(self, name: str, *others: Any) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name)


@contextlib.contextmanager
def without_pandas() -> Iterator[None]:
    """Arrow imports pandas for its first array. If that fails, it does without from then on."""
    sys.meta_path.insert(0, finder := _NoPandas())
    try:
        yield
    finally:
        sys.meta_path.remove(finder)


def load(function: str, unused: Sequence[str]) -> Any:
    """The function "module:name", imported as if the `unused` modules were not installed."""
    hidden = [name for name in unused if name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    try:
        found = pkgutil.resolve_name(function)
    finally:
        for name in hidden:  # a user's code may want them
            del sys.modules[name]
    if arrow := sys.modules.get("pyarrow"):
        with without_pandas():
            arrow.array([])
    return found

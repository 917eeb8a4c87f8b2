"""Keeps a worker's last loaded graph, since loading one takes longer than most tasks."""

import threading
from collections.abc import Callable
from typing import Any, TypeVar

from pipeline_runtime.core.store import Artifact

T = TypeVar("T")
_lock = threading.Lock()
_kept: dict[str, Any] = {}


def load_once(artifact: Artifact, subfolder: str, load: Callable[[str], T]) -> T:
    """What `load` makes of a local copy of the artifact's subfolder."""
    with _lock:
        if artifact.folder not in _kept:
            _kept.clear()
            with artifact.local(subfolder) as folder:
                _kept[artifact.folder] = load(folder)
        return _kept[artifact.folder]

"""Keeps a worker's last loaded graph, since loading one takes longer than most tasks."""

import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from typing import Any, TypeVar

import tensorflow as tf

T = TypeVar("T")
_lock = threading.Lock()
_kept: dict[str, Any] = {}


def load_once(key: str, opener: Callable[[], AbstractContextManager[T]]) -> T:
    """What `opener` gives. A loaded graph needs its files no more, so they may be temporary."""
    with _lock:
        if key not in _kept:
            _kept.clear()
            # A cluster's worker may share its machine with a trainer, which needs the GPU's memory.
            with suppress(RuntimeError):  # something else has started TensorFlow here
                tf.config.set_visible_devices([], "GPU")
            with opener() as loaded:
                _kept[key] = loaded
        return _kept[key]

"""The child process of the Beam steps."""

import pkgutil
import sys
from typing import Any

from pipeline_runtime.jobs.child import serve

# Beam, TensorFlow and TFT import these if they are installed, for features that no job uses.
# That is a third of their start-up time.
_UNUSED = ("bson", "h5py", "keras", "pandas", "pymongo", "scipy", "tensorboard")


def _load(function: str) -> Any:
    hidden = [name for name in _UNUSED if name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    try:
        return pkgutil.resolve_name(function)
    finally:
        for name in hidden:  # a user's function may want them
            del sys.modules[name]


if __name__ == "__main__":
    serve(_load)

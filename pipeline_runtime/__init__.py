"""The public Python API: this list and `pipeline_runtime.orchestration`. All else is private."""

import importlib
from typing import TYPE_CHECKING, Any

from pipeline_runtime.errors import DataError, HeadraceError, SpecError
from pipeline_runtime.version import __version__

if TYPE_CHECKING:
    from pipeline_runtime.input_pipeline.load_dataset import load_dataset
    from pipeline_runtime.runner.run_pipeline import run_pipeline
    from training.scoring.model import load_model

__all__ = [
    "DataError",
    "HeadraceError",
    "SpecError",
    "__version__",
    "load_dataset",
    "load_model",
    "run_pipeline",
]

# Loaded on first use, so that importing this package does not load TensorFlow.
_MODULES = {
    "load_dataset": "pipeline_runtime.input_pipeline.load_dataset",
    "load_model": "training.scoring.model",
    "run_pipeline": "pipeline_runtime.runner.run_pipeline",
}


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return getattr(importlib.import_module(_MODULES[name]), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})

"""The public Python API: this list and `pipeline_runtime.orchestration`. All else is private."""

from typing import TYPE_CHECKING, Any

from pipeline_runtime.errors import DataError, HeadraceError, SpecError
from pipeline_runtime.version import __version__

if TYPE_CHECKING:
    from pipeline_runtime.input_pipeline.load_dataset import load_dataset

__all__ = ["DataError", "HeadraceError", "SpecError", "__version__", "load_dataset"]


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that importing this package does not load TensorFlow.
    if name == "load_dataset":
        from pipeline_runtime import cuda

        cuda.load_libraries()  # now, since the caller may build a model before calling it
        from pipeline_runtime.input_pipeline.load_dataset import load_dataset

        return load_dataset
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

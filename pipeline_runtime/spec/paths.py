"""Field types for paths, which start at the spec's folder."""

from typing import Annotated

from pydantic import AfterValidator, ValidationInfo

from pipeline_runtime.frozen import Frozen
from pipeline_runtime.store import files


def _absolute(path: str, info: ValidationInfo) -> str:
    if not path.strip():
        raise ValueError("a path can't be empty")
    return files.resolve(path, (info.context or {}).get("folder", "."))


SpecPath = Annotated[str, AfterValidator(_absolute)]


class UserFunction(Frozen):
    """A function in one of the user's Python files."""

    file: SpecPath
    """Your Python file."""
    function: str

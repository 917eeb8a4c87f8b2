"""`model`: which network is trained."""

from typing import Literal

from pipeline_runtime.core.frozen import Frozen
from pipeline_runtime.core.spec.paths import SpecPath


class Model(Frozen):
    kind: Literal["mlp", "dcn", "cnn"] | None = None
    file: SpecPath | None = None
    function: str = "build"

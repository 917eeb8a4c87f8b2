"""`gate`: what a model must show to go live."""

from pipeline_runtime.core.frozen import Frozen


class Gate(Frozen):
    slices: tuple[str, ...] = ()

"""What the positions along a weight's axes mean, so that a warm start can move them by name."""

from collections.abc import Iterator, Sequence
from typing import Any

import keras

from pipeline_runtime.frozen import Frozen


class Segment(Frozen):
    """A run of positions. With `feature`, position n belongs to that feature's id n."""

    name: str
    size: int
    feature: str | None = None


# The name of the segment whose positions are a multiclass label's classes.
CLASSES = "__classes__"
Axis = tuple[Segment, ...]


def whole(name: str, size: int) -> Axis:
    return (Segment(name=name, size=size),)


def length(axis: Axis) -> int:
    return sum(segment.size for segment in axis)


class NamedWeight(Frozen):
    name: str
    axes: tuple[Axis, ...]


class Part(keras.layers.Layer):
    """A layer of a built-in model. It is built when made, and knows its weights' axes."""

    def __init__(self, name: str, **options: Any) -> None:
        super().__init__(name=name, **options)
        self.built = True

    def weight(
        self, name: str, axes: Sequence[Axis | int], initializer: Any, trainable: bool = True
    ) -> keras.Variable:
        full = tuple(whole("", axis) if isinstance(axis, int) else axis for axis in axes)
        variable = self.add_weight(
            shape=[length(axis) for axis in full],
            initializer=initializer,
            trainable=trainable,
            name=name,
        )
        variable.described = NamedWeight(name=f"{self.name}/{name}", axes=full)
        return variable


def named_weights(model: keras.Model) -> Iterator[tuple[NamedWeight, keras.Variable]]:
    """A model's weights, with names that are the same in every process."""
    seen: dict[str, int] = {}
    for variable in model.weights:
        described = getattr(variable, "described", None)
        if described is None:
            # Keras numbers its layers per process, so their names can't be used.
            seen[variable.name] = seen.get(variable.name, 0) + 1
            axes = getattr(variable, "axes", None) or tuple(whole("", n) for n in variable.shape)
            described = NamedWeight(name=f"{variable.name} {seen[variable.name]}", axes=axes)
        yield described, variable

"""How much memory a built-in model will take, worked out before any of it is built.

The estimate is on the low side, so that a model that would fit is not refused.
"""

import contextlib
import itertools
import math
import os
from pathlib import Path

from pipeline_runtime.artifacts.tfrecords.schema import FeatureInfo, Schema
from pipeline_runtime.errors import SpecError
from training.models.defaults import Sizes

_FLOAT = 4
_COPIES = 5  # of a weight: itself, Adam's two moments, the best epoch's, and one being read out
_PASSES = 2  # an activation, and its gradient
_PER_PIXEL = 20  # activations of an image's tower
_CGROUP_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def machine_bytes() -> int:
    """The machine's memory, or its container's."""
    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    for path in _CGROUP_LIMITS:
        with contextlib.suppress(OSError, ValueError):
            limits.append(int(Path(path).read_text()))
    return min(limits)


def _widths(feature: FeatureInfo, sizes: Sizes) -> tuple[int, int]:
    """How many floats a row's feature becomes: at first, and where it enters the layers."""
    if feature.image_size:
        return _PER_PIXEL * math.prod(feature.image_size), 128
    each = 1
    if feature.kind == "id":
        each = (feature.cardinality or 1) if feature.one_hot else sizes.embedding_size
    elif feature.kind == "number" and not feature.shape:
        return sizes.bins, sizes.number_size
    spread = each * math.prod(size or 1 for size in feature.shape)
    return spread, each if feature.is_list else spread


def estimate(schema: Schema, sizes: Sizes, batch_rows: int) -> dict[str, int]:
    """Bytes, by the part of the model that takes them and what would make that smaller."""
    parts, inputs, encoded = {}, 0, 0
    for feature in schema.features:
        spread, entering = _widths(feature, sizes)
        encoded, inputs = encoded + spread, inputs + entering
        if feature.kind == "id" and not (feature.one_hot or feature.like):
            ids = feature.cardinality or 1
            fix = "Lower its `buckets` or `top_k`, or `model.embedding_size`"
            parts[f"the embeddings of {feature.name} ({ids:,} ids). {fix}"] = (
                _COPIES * ids * sizes.embedding_size
            )
    layers, outputs = (inputs, *sizes.hidden), len(schema.label.classes) or 1
    weights = sum(map(math.prod, itertools.pairwise(layers)))
    weights += sizes.ensemble * layers[-1] * outputs
    fix = "Lower `model.hidden` or `model.ensemble`, or drop `one_hot`"
    parts[f"the layers ({weights:,} weights). {fix}"] = _COPIES * weights
    per_row = encoded + sizes.ensemble * (sum(layers) + 2 * outputs)
    fix = "Lower `training.batch_size`, a `max_length` or an image's `size`"
    parts[f"a batch of {batch_rows:,} rows. {fix}"] = _PASSES * batch_rows * per_row
    return {name: _FLOAT * floats for name, floats in parts.items()}


def require_room(schema: Schema, sizes: Sizes, batch_rows: int) -> None:
    parts, room = estimate(schema, sizes, batch_rows), machine_bytes()
    if (total := sum(parts.values())) > room:
        largest = max(parts, key=parts.__getitem__)
        raise SpecError(
            f"Training this model takes at least {total / 1e9:,.1f} GB of memory, and this machine "
            f"has {room / 1e9:,.1f} GB. {parts[largest] / 1e9:,.1f} GB of that is for {largest}."
        )

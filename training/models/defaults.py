"""Sizes and training settings, chosen from the number of training rows unless the spec says.

The figures were chosen on validation rows; `benchmarks/quality.py` measures the result.
"""

import dataclasses
import math
from dataclasses import dataclass
from typing import TypeVar

from pipeline_runtime.artifacts.tfrecords.schema import Schema
from pipeline_runtime.frozen import Frozen
from pipeline_runtime.spec import Spec
from pipeline_runtime.spec.model import MODELS

T = TypeVar("T", "Defaults", "Sizes")

# With this many rows a model overfits little, so it gets no dropout and a smaller ensemble.
_MANY_ROWS = 300_000
# With more features the first layer takes most of a step, so an ensemble would be too slow.
_MANY_FEATURES = 24


@dataclass(frozen=True)
class Defaults:
    epochs: int
    batch_size: int
    learning_rate: float  # at its peak
    patience: int
    share: float = 1.0  # of the window's training rows, that one epoch reads


@dataclass(frozen=True)
class Sizes:
    hidden: tuple[int, ...]
    embedding_size: int = 16
    ensemble: int = 1
    dropout: float = 0.1
    id_dropout: float = 0.25  # of rare ids, and of a classifier's calendar
    label_smoothing: float = 0.0
    number_size: int = 8
    bins: int = 48
    weight_decay: float = 0.1
    absence_decay: float = 100.0


def _only_images(schema: Schema) -> bool:
    return all(feature.kind == "image" for feature in schema.features)


def _overridden(chosen: T, section: Frozen) -> T:
    given = {field.name: getattr(section, field.name, None) for field in dataclasses.fields(chosen)}
    return dataclasses.replace(chosen, **{k: v for k, v in given.items() if v is not None})


def choose_sizes(spec: Spec, kind: str, rows: int, schema: Schema) -> Sizes:
    """There are few tiers, because a warm start loses layers when it crosses between them."""
    has_members = "ensemble" in MODELS[kind].keys
    if kind == "custom":  # little decay, since a factorization needs large embeddings
        sizes = Sizes(hidden=(), weight_decay=0.01, absence_decay=1.0)
    elif kind == "cnn":
        # A few hundred images are soon memorized, and label smoothing curbs the overconfidence.
        sizes = Sizes(hidden=() if _only_images(schema) else (128,), label_smoothing=0.1)
    elif rows >= _MANY_ROWS:
        is_narrow = sum(each.kind != "flag" for each in schema.features) <= _MANY_FEATURES
        members = 4 if has_members and is_narrow else 1
        sizes = Sizes(hidden=(128, 128), ensemble=members, dropout=0.0)
    else:
        sizes = Sizes(hidden=(128, 128), ensemble=8 if has_members else 1)
    return _overridden(sizes, spec.model)


def choose_defaults(spec: Spec, rows: int, schema: Schema) -> Defaults:
    rows = max(rows, 1)
    if schema.has_images:
        batch_size, epochs = 32, min(max(20_000 // rows, 8), 40)
        rate = 0.001 if _only_images(schema) else 0.003
    else:
        # About a hundred steps to an epoch, between batches that are too noisy and too coarse.
        batch_size = min(max(2 ** round(math.log2(rows / 100)), 32), 1024)
        if rows >= 3 * _MANY_ROWS:
            batch_size = 4096 if rows >= 10 * _MANY_ROWS else 2048
        epochs, rate = min(max(round(20 * math.sqrt(25_000 / rows)), 2), 20), 0.004
    epochs = spec.training.epochs or epochs
    # Most of the gain comes in the last epochs, as the learning rate falls, so patience is long.
    patience = max(3, epochs // 2)
    return _overridden(Defaults(epochs, batch_size, rate, patience), spec.training)

"""What an op is given, and what it gives back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import tensorflow as tf

from beam_jobs.ops.shared_table import SharedTable
from pipeline_runtime.artifacts.column_summaries import ColumnSummary
from pipeline_runtime.artifacts.transform import VocabularyFile
from pipeline_runtime.spec.columns import Column


@dataclass(frozen=True)
class Fit:
    """What the training rows say about the op's column; for a cross, its first."""

    column: Column
    summary: ColumnSummary
    timezone: str
    vocabulary: VocabularyFile | None = None
    table: SharedTable = field(default_factory=SharedTable)  # the same for all of a graph's ops


@dataclass(frozen=True)
class Fitted:
    """`apply` takes one dense tensor per column, and gives the feature, then any missing flag.

    `info` holds the fields of FeatureInfo that only the op knows.
    """

    apply: Callable[..., Sequence[tf.Tensor]]
    info: dict[str, Any]
    warning: str | None = None
    refusal: str | None = None  # why the op would misread this column, and the fix


def ids_unless(missing: tf.Tensor, ids: tf.Tensor) -> list[tf.Tensor]:
    return [tf.where(missing, tf.constant(0, tf.int64), ids)]

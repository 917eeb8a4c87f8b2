"""Measures a model on the typed rows, where the records lack what its metrics need.

They hold no `label.group`, and their float32 rounds a very large label.
"""

import pyarrow as pa
import tensorflow as tf

from pipeline_runtime.artifacts.dataset import Dataset
from pipeline_runtime.artifacts.row_files import read_split
from pipeline_runtime.artifacts.transform import TRANSFORM
from pipeline_runtime.features.transform.graph import Transform
from pipeline_runtime.features.transform.tensors import raw_tensors
from pipeline_runtime.runner.processes.context import JobContext
from training.evaluation.scores import Scores
from training.export.exported import batch_rows
from training.export.saved_model import model_inputs
from training.fit.thresholds import HELD_OUT, SplitMetrics
from training.models import Predictor

_EXACT = 2**24  # float32 holds every whole number up to here


def are_needed(context: JobContext, predictor: Predictor) -> bool:
    label = predictor.label
    is_whole = context.spec.all_columns[label.column].type == "int"
    is_large = not label.offset and abs(label.mean) + 3 * label.deviation > _EXACT
    return bool(context.spec.label.group) or (is_whole and is_large)


def exact_metrics(context: JobContext, predictor: Predictor, dataset: Dataset) -> SplitMetrics:
    """From the typed rows, as the gate has them."""
    store, label, schema = context.store, context.spec.label, dataset.record_schema
    found, step, objective = SplitMetrics(), batch_rows(schema), predictor.objective
    with store.get(TRANSFORM, dataset.transform).local("transform") as folder:
        transform = Transform(folder, schema)

        def scored(rows: pa.Table) -> Scores:
            features = model_inputs(transform(raw_tensors(rows, schema.inputs)), schema)
            scores = predictor.scores(predictor.model(features, training=False))
            return Scores.of(objective.answers(tf, scores), rows, label, predictor.label)

        for split in HELD_OUT:
            tables = (t for each in dataset.partitions for t in read_split(store, each, split))
            parts = [scored(t.slice(at, step)) for t in tables for at in range(0, len(t), step)]
            metrics = Scores.join(parts).metrics() if parts else {}
            found[split] = {name: value for name, value in metrics.items() if value is not None}
    return found

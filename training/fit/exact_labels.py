"""Measures a model against labels that are too large for the records' float32 to hold exactly."""

from pipeline_runtime.artifacts.dataset import Dataset
from pipeline_runtime.artifacts.row_files import column, read_split
from pipeline_runtime.artifacts.transform import TRANSFORM
from pipeline_runtime.features.transform.graph import Transform
from pipeline_runtime.features.transform.tensors import raw_tensors
from pipeline_runtime.objectives import labels
from pipeline_runtime.objectives.metrics import Metrics
from pipeline_runtime.runner.processes.context import JobContext
from training.export.exported import batch_rows
from training.export.saved_model import model_inputs
from training.fit.thresholds import HELD_OUT, SplitMetrics
from training.models import Predictor

_EXACT = 2**24  # float32 holds every whole number up to here


def are_rounded(context: JobContext, predictor: Predictor) -> bool:
    label = predictor.label
    is_whole = context.spec.all_columns[label.column].type == "int"
    return is_whole and not label.offset and abs(label.mean) + 3 * label.deviation > _EXACT


def exact_metrics(context: JobContext, predictor: Predictor, dataset: Dataset) -> SplitMetrics:
    """From the typed rows, as the gate has them."""
    store, label, schema = context.store, context.spec.label, dataset.record_schema
    found, step = {split: Metrics(predictor.label) for split in HELD_OUT}, batch_rows(schema)
    with store.get(TRANSFORM, dataset.transform).local("transform") as folder:
        transform = Transform(folder, schema)
        for split, metrics in found.items():
            for table in (t for each in dataset.partitions for t in read_split(store, each, split)):
                for rows in (table.slice(at, step) for at in range(0, len(table), step)):
                    features = model_inputs(transform(raw_tensors(rows, schema.inputs)), schema)
                    metrics.add(
                        predictor.scores(predictor.model(features, training=False)),
                        predictor.objective.encode(labels.targets(rows, label)),
                        column(rows, label.weight).to_numpy() if label.weight else None,
                    )
    return {split: metrics.result() for split, metrics in found.items()}

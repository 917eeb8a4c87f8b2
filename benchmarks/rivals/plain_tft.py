"""Plain TFT at its best: Arrow batches in and out, and one worker process per core."""

import functools
import os
from typing import Any

import apache_beam as beam
import grpc._server
import tensorflow as tf
import tensorflow_transform as tft
import tensorflow_transform.beam as tft_beam
from apache_beam.options.pipeline_options import PipelineOptions
from tfx_bsl.coders.example_coder import RecordBatchToExamplesEncoder
from tfx_bsl.public import tfxio

from benchmarks.rivals.job import Job


def preprocess(job: Job, inputs: dict[str, Any]) -> dict[str, Any]:
    def dense(values: tf.SparseTensor, missing: float) -> tf.Tensor:
        column = tf.SparseTensor(values.indices, values.values, [values.dense_shape[0], 1])
        return tf.sparse.to_dense(column, tf.cast(missing, values.dtype))[:, 0]

    outputs = {"label": dense(inputs[job.label], 0)}
    for name in job.numbers:
        raw = inputs[name]
        outputs[name] = dense(tft.scale_to_z_score(raw), 0)
        outputs[f"{name}_missing"] = dense(raw.with_values(tf.zeros_like(raw.values)), 1)
    for name, count in job.min_counts.items():
        ids = tft.compute_and_apply_vocabulary(inputs[name], frequency_threshold=count)
        outputs[name] = dense(ids, -2) + 2
    return outputs


def _keep_to_loopback() -> None:
    """Beam's runner would listen for its workers on every interface."""
    add_port = grpc._server._Server.add_insecure_port
    grpc._server._Server.add_insecure_port = lambda server, address: add_port(
        server, address.replace("[::]", "localhost")
    )


def main(job: Job) -> None:
    kinds = {job.label: tf.int64, **dict.fromkeys(job.numbers, tf.float32)}
    kinds |= dict.fromkeys(job.min_counts, tf.string)
    features = {name: tf.io.VarLenFeature(kind) for name, kind in kinds.items()}
    with open(job.files[0]) as file:
        names = file.readline().strip().split(",")
    source = tfxio.CsvTFXIO(
        os.path.join(os.path.dirname(job.files[0]), "*.csv"),
        names,
        schema=tft.DatasetMetadata.from_feature_spec(features).schema,
        skip_header_lines=1,
    )
    options = PipelineOptions(
        [], runner="FnApiRunner", direct_num_workers=0, direct_running_mode="multi_processing"
    )
    with beam.Pipeline(options=options) as pipeline, tft_beam.Context(f"{job.output}/temp"):

        def read(name: str) -> tuple[beam.PCollection, Any]:
            raw = pipeline | name >> source.BeamSource(batch_size=10_000)
            return raw, source.TensorAdapterConfig()

        # Each pass reads the files. Where Beam 2.78's runner keeps the batches from one pass for
        # the next instead, it drops some without a word.
        transform_fn = read("first") | tft_beam.AnalyzeDataset(functools.partial(preprocess, job))
        batches, _ = (read("second"), transform_fn) | tft_beam.TransformDataset(
            output_record_batches=True
        )
        examples = batches | beam.FlatMap(lambda b: RecordBatchToExamplesEncoder().encode(b[0]))
        _ = examples | beam.io.WriteToTFRecord(f"{job.output}/part", file_name_suffix=".tfrecord")
        _ = transform_fn | tft_beam.WriteTransformFn(job.output)


if __name__ == "__main__":
    _keep_to_loopback()
    main(Job.from_arguments())
    os._exit(0)  # a process that has run TFT's analyzers can crash as it shuts down

"""TFT's own analyzers on FOLDER/rows.json. A script, as their process crashes at exit."""

import json
import os
import sys

import apache_beam as beam
import tensorflow as tf
import tensorflow_transform as tft
import tensorflow_transform.beam as tft_beam

KINDS = {"x": tf.float32, "word": tf.string, "item": tf.int64}


def preprocess(inputs):
    x, word = inputs["x"], inputs["word"]
    tft.vocabulary(word, vocab_filename="word", store_frequency=True)
    tft.vocabulary(word, vocab_filename="common", store_frequency=True, frequency_threshold=3)
    tft.vocabulary(inputs["item"], vocab_filename="item", store_frequency=True)
    return {
        "z": tft.scale_to_z_score(x),
        "unit": tft.scale_to_0_1(x),
        "log": tft.scale_to_z_score(tf.sign(x) * tf.math.log1p(tf.abs(x))),
        "hashed": tft.hash_strings(word, 50),
    }


def main(folder):
    with open(f"{folder}/rows.json") as file:
        rows = json.load(file)
    metadata = tft.DatasetMetadata.from_feature_spec(
        {name: tf.io.FixedLenFeature([], kind) for name, kind in KINDS.items()}
    )
    with beam.Pipeline("FnApiRunner") as pipeline, tft_beam.Context(f"{folder}/temp"):
        dataset = (pipeline | beam.Create(rows), metadata)
        _ = dataset | tft_beam.AnalyzeDataset(preprocess) | tft_beam.WriteTransformFn(folder)


if __name__ == "__main__":
    main(sys.argv[1])
    os._exit(0)

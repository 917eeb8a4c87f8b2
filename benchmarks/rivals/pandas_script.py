"""The script that people write themselves: pandas, then one `tf.train.Example` per row."""

import pandas as pd
import tensorflow as tf

from benchmarks.rivals.job import Job


def main(job: Job) -> None:
    types = {**dict.fromkeys(job.numbers, "float32"), **dict.fromkeys(job.min_counts, "str")}
    raw = pd.concat((pd.read_csv(path, dtype=types) for path in job.files), ignore_index=True)
    floats, ints = {}, {"label": raw[job.label]}
    for name in job.numbers:
        values = raw[name].astype("float64")
        floats[name] = ((values - values.mean()) / values.std(ddof=0)).fillna(0)
        floats[f"{name}_missing"] = values.isna().astype("float32")
    for name, least in job.min_counts.items():
        counts = raw[name].value_counts()
        ids = counts[counts >= least].index.get_indexer(raw[name]) + 2
        ints[name] = pd.Series(ids).mask(raw[name].isna(), 0)
    rows = zip(pd.DataFrame(floats).to_numpy(), pd.DataFrame(ints).to_numpy(), strict=True)
    with tf.io.TFRecordWriter(f"{job.output}/part.tfrecord") as writer:
        for float_row, int_row in rows:
            example = tf.train.Example()
            features = example.features.feature
            for name, value in zip(floats, float_row.tolist(), strict=True):
                features[name].float_list.value.append(value)
            for name, value in zip(ints, int_row.tolist(), strict=True):
                features[name].int64_list.value.append(value)
            writer.write(example.SerializeToString())


if __name__ == "__main__":
    main(Job.from_arguments())

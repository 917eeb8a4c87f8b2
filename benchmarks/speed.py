"""CSV to TFRecords: Headrace beside plain TFT, Polars, a pandas script and a bare Arrow parse.

    python -m benchmarks.speed [--rows 1000000] [--only wide] [--spec SPEC --date DATE]

Each starts cold, as a new process. With --spec, the data is that spec's: dated CSV files, alone in
their folder, with zscore and vocabulary features.
"""

import argparse
import datetime as dt
import json
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from benchmarks import click_logs
from benchmarks.measuring import materialize, measure
from pipeline_runtime.sources.discovery.partitions import find_partitions
from pipeline_runtime.spec import load_spec

RIVALS = {
    "plain TFT": "plain_tft",
    "Polars script": "polars_script",
    "pandas script": "pandas_script",
    "Arrow parse": "arrow_parse",
}


def fingerprint(spec_path: Path, shards: list[str]) -> dict[str, Any]:
    """Each feature's sorted values or, for ids, whose ties may fall either way, their counts."""
    import tensorflow as tf

    kinds = {"label": tf.int64}
    for name, op in load_spec(spec_path).features.items():
        is_id = op.op == "vocabulary"
        kinds |= {name: tf.int64} if is_id else dict.fromkeys((name, f"{name}_missing"), tf.float32)
    features = {name: tf.io.FixedLenFeature([], kind) for name, kind in kinds.items()}
    records = tf.data.TFRecordDataset(shards).batch(8192)
    batches = list(records.map(lambda batch: tf.io.parse_example(batch, features), 2))
    columns = {name: np.concatenate([batch[name] for batch in batches]) for name in kinds}
    return {n: np.bincount(v) if v.dtype == np.int64 else np.sort(v) for n, v in columns.items()}


def our_fingerprint(spec_path: Path, date: dt.date, scratch: Path) -> dict[str, Any]:
    """From a second run that holds no rows out, since the rivals fit on them all."""
    body = yaml.safe_load(spec_path.read_text())
    body["source"]["path"] = load_spec(spec_path).source.path
    body["split"] = {"validation": {"fraction": 0}, "test": {"fraction": 0}}
    (scratch / "whole.yaml").write_text(yaml.safe_dump(body))
    result = json.loads(materialize(scratch / "whole.yaml", date, scratch / "store").output)
    return fingerprint(spec_path, result["records"]["train"])


def compare(title: str, spec_path: Path, date: dt.date, scratch: Path, rivals: list[str]) -> None:
    spec = load_spec(spec_path)
    partitions = find_partitions(spec, date, spec.open_store(scratch / "none"), remember=False)
    files = [file.path for partition in partitions for file in partition.files]
    ours = materialize(spec_path, date, scratch / "store")
    print(f"{title}, {json.loads(ours.output)['rows']['read']:,} rows")
    print(f"  {'Headrace':<14}{ours}", flush=True)
    for name in rivals:
        output = scratch / RIVALS[name]
        output.mkdir()
        module = f"benchmarks.rivals.{RIVALS[name]}"
        theirs = measure(sys.executable, "-m", module, spec_path, output, *files)
        print(f"  {name:<14}{theirs}  {theirs.seconds / ours.seconds:5.2f} times ours", flush=True)
    expected = our_fingerprint(spec_path, date, scratch)
    for name in rivals:
        if shards := [str(path) for path in (scratch / RIVALS[name]).glob("*.tfrecord")]:
            for feature, values in fingerprint(spec_path, shards).items():
                slack = 0 if values.dtype == np.int64 else 1e-3  # TFT's moments are float32
                np.testing.assert_allclose(values, expected[feature], slack, slack, err_msg=feature)
            print(f"  The records of {name} agree with ours.")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--only", choices=["wide", "narrow"])
    parser.add_argument("--rivals", nargs="*", choices=list(RIVALS), default=list(RIVALS))
    parser.add_argument("--spec", type=Path)
    parser.add_argument("--date", type=dt.date.fromisoformat, default=click_logs.last_day(4))
    given = parser.parse_args()
    makers = {"wide": click_logs.wide(), "narrow": click_logs.narrow}
    with tempfile.TemporaryDirectory(prefix="headrace-") as folder:
        if given.spec:
            compare(given.spec.name, given.spec, given.date, Path(folder), given.rivals)
            return
        for name in [given.only] if given.only else makers:
            scratch = Path(folder, name)
            spec = click_logs.write_log(scratch / "data", makers[name], 4, given.rows // 4)
            compare(f"The {name} click log", spec, given.date, scratch, given.rivals)
            shutil.rmtree(scratch)


if __name__ == "__main__":
    main()

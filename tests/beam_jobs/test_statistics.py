"""Our statistics and vocabularies against TFT's own analyzers."""

import datetime as dt
import json
import subprocess
import sys
import zlib
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from tests.support.pipelines import read_records, write_csv, write_spec

pytestmark = pytest.mark.slow
ROWS, ZONE = 6000, "Australia/Lord_Howe"  # its clocks change by half an hour
PARTS = ("minute", "hour", "weekday", "day", "day_of_year", "month")
FEATURES = {
    "row": {"op": "identity"},
    "z": {"op": "zscore", "column": "x"},
    "unit": {"op": "minmax", "column": "x"},
    "log": {"op": "log", "column": "x"},
    "band": {"op": "quantiles", "column": "x", "buckets": 20},
    "word": {"op": "vocabulary"},
    "common word": {"op": "vocabulary", "column": "word", "min_count": 3, "oov_buckets": 4},
    "top": {"op": "vocabulary", "column": "word", "top_k": 25},
    "item": {"op": "vocabulary"},
    "hashed": {"op": "hash", "column": "word", "buckets": 50},
    **{part: {"op": "calendar", "column": "ts", "part": part} for part in PARTS},
}


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    seconds = rng.integers(-(10**9), 4 * 10**9, ROWS).tolist()
    return {
        "row": list(range(ROWS)),
        "x": (rng.lognormal(2, 1.5, ROWS) - 9).astype(np.float32).tolist(),
        "word": [f"w{n}é" for n in rng.zipf(1.4, ROWS)],
        "item": (rng.zipf(1.5, ROWS) % 1000 - 3).tolist(),
        "ts": [dt.datetime.fromtimestamp(s, dt.UTC).isoformat() for s in seconds],
        "click": rng.integers(0, 2, ROWS).tolist(),
    }


@pytest.fixture(scope="module")
def result(data, tmp_path_factory, run_pipeline):
    folder = tmp_path_factory.mktemp("statistics")
    for day in range(4):
        write_csv(folder / f"data/2024-06-0{day + 1}.csv", {k: v[day::4] for k, v in data.items()})
    types = {"row": "int", "x": "float", "word": "string", "item": "int", "ts": "timestamp"}
    spec = write_spec(
        folder, columns={**types, "click": "int"}, features=FEATURES, timezone=ZONE, checks="off"
    )
    return run_pipeline(spec, until="materialize")


@pytest.fixture(scope="module")
def train(result):
    """Each feature of the training records, in the source's order."""
    rows = sorted(read_records(result.records["train"]), key=lambda row: row["row"])
    return {name: np.array([row[name] for row in rows]) for name in rows[0]}


@pytest.fixture(scope="module")
def raw(data, train):
    return {name: np.array(values)[train["row"].astype(int)] for name, values in data.items()}


@pytest.fixture(scope="module")
def oracle(raw, tmp_path_factory):
    import tensorflow as tf
    import tensorflow_transform as tft

    folder = tmp_path_factory.mktemp("oracle")
    kinds = {"x": tf.float32, "word": tf.string, "item": tf.int64}
    rows = [{name: raw[name][n].item() for name in kinds} for n in range(len(raw["x"]))]
    (folder / "rows.json").write_text(json.dumps(rows))
    subprocess.run([sys.executable, Path(__file__).with_name("oracle.py"), folder], check=True)
    output = tft.TFTransformOutput(str(folder))
    tensors = {name: tf.constant(raw[name].tolist(), kind) for name, kind in kinds.items()}
    return output, output.transform_raw_features(tensors)


@pytest.fixture(scope="module")
def ours(result):
    import tensorflow_transform as tft

    return tft.TFTransformOutput(result.transform)


@pytest.mark.parametrize("name", ["z", "unit", "log"])
def test_means_deviations_and_ranges_are_tfts(train, oracle, name):
    np.testing.assert_allclose(train[name], oracle[1][name], rtol=1e-4, atol=1e-5)


def test_hashes_are_tfts_after_the_missing_id(train, oracle):
    np.testing.assert_array_equal(train["hashed"], oracle[1]["hashed"] + 1)


@pytest.mark.parametrize(
    ("name", "theirs", "size"),
    [
        ("word", "word", None),
        ("common word", "common", None),
        ("top", "word", 25),
        ("item", "item", None),
    ],
)
def test_vocabularies_are_tfts_with_ties_by_bytes(ours, oracle, name, theirs, size):
    counted = [line.split(b" ", 1) for line in oracle[0].vocabulary_by_name(theirs)]
    expected = [token for _, token in sorted(counted, key=lambda p: (-int(p[0]), p[1]))][:size]
    assert ours.vocabulary_by_name(name) == expected
    assert ours.vocabulary_size_by_name(name) == len(expected)


def test_ids_follow_the_unseen_buckets(ours, raw, train):
    ids = {t.decode(): n + 5 for n, t in enumerate(ours.vocabulary_by_name("common word"))}
    known = np.isin(raw["word"], list(ids))
    assert train["common word"][known].tolist() == [ids[word] for word in raw["word"][known]]
    assert set(train["common word"][~known]) == {1, 2, 3, 4}


def test_quantiles_are_within_one_percent_of_their_rank(raw, train):
    assert (np.diff(train["band"][np.argsort(raw["x"])]) >= 0).all()
    ranks = np.cumsum(np.bincount(train["band"])[1:]) / len(raw["x"])
    np.testing.assert_allclose(ranks, np.arange(1, 21) / 20, atol=0.01)


def test_calendar_parts_are_pythons(raw, train):
    times = [dt.datetime.fromisoformat(text).astimezone(ZoneInfo(ZONE)) for text in raw["ts"]]
    expected = [
        [t.minute + 1, t.hour + 1, t.isoweekday(), t.day, t.timetuple().tm_yday, t.month]
        for t in times
    ]
    assert np.transpose([train[part] for part in PARTS]).tolist() == expected


def test_tft_applies_our_transform_and_parses_our_records(ours, result, raw, train):
    import tensorflow as tf

    assert ours.num_buckets_for_transformed_feature("top") == 27
    assert set(ours.raw_feature_spec()) == {"row", "x", "word", "item", "ts"}
    features = ours.transform_raw_features(
        {"x": tf.constant(raw["x"], tf.float32), "word": tf.constant(raw["word"])}
    )
    np.testing.assert_array_equal(features["word"], train["word"])
    np.testing.assert_allclose(features["z"], train["z"], rtol=1e-6)
    [batch] = tf.data.TFRecordDataset(result.records["train"]).batch(ROWS)
    domains = {f.name: f.int_domain for f in ours.transformed_metadata.schema.feature}
    assert domains["word"].is_categorical and domains["word"].max > 1
    spec = {key: ours.transformed_feature_spec()[key] for key in ("z", "z_missing", "word")}
    assert sorted(tf.io.parse_example(batch, spec)["word"].numpy()) == sorted(train["word"])


def test_manifests_give_each_shards_rows_and_checksum(result):
    for shard in map(Path, result.records["train"]):
        manifest = json.loads((shard.parent.parent / "manifest.json").read_text())
        [file] = [each for each in manifest["files"] if each["name"] == shard.name]
        [facts] = [each for each in manifest["facts"]["shards"] if each["name"] == shard.name]
        assert (file["size"], file["crc32"]) == (
            shard.stat().st_size,
            zlib.crc32(shard.read_bytes()),
        )
        assert facts["rows"] == len(read_records([shard]))

"""A user's own TFT function."""

import datetime as dt

import numpy as np
import pytest

from pipeline_runtime import SpecError
from pipeline_runtime.runner.processes.context import Reporter
from tests.support.pipelines import (
    CLICKS,
    FIRST_DAY,
    click_rows,
    ran,
    read_records,
    write_csv,
    write_spec,
)

pytestmark = pytest.mark.slow
FUNCTION = """
import tensorflow as tf
import tensorflow_transform as tft

def preprocess(inputs):
    words = tf.strings.split(inputs["title"]).to_sparse()
    ids = tft.compute_and_apply_vocabulary(words, vocab_filename="words", num_oov_buckets=1)
    terms, weights = tft.tfidf(ids, 6)
    price = tf.where(tf.math.is_nan(inputs["price"]), 20.0, inputs["price"])
    point = tf.stack([price, tf.cast(inputs["user"], tf.float32)], axis=1)
    return {
        "terms": terms,
        "weights": weights,
        "pairs": tft.hash_strings(tft.ngrams(words, (2, 2), " "), 64),
        "by category": tft.scale_to_z_score_per_key(price, inputs["category"]),
        "projected": tf.matmul(point, tft.pca(point, 2, dtype=tf.float32)),
        "kind": tft.compute_and_apply_vocabulary(inputs["category"], top_k=2),
        "scaled": tft.scale_to_z_score(inputs["price"]),
        "decile": tft.bucketize(price, 10),
    }
"""


class Listener(Reporter):
    def __init__(self):
        self.heard = []

    def info(self, message):
        self.heard.append(message)


def spec_with(folder, code, **keys):
    for n in range(4):
        day = FIRST_DAY + dt.timedelta(days=n)
        rows, rng = click_rows(day, 200), np.random.default_rng(n)
        words = [rng.choice(["red", "big", "old", "new", "fun"], k % 4) for k in range(200)]
        write_csv(folder / f"data/{day}.csv", rows | {"title": [" ".join(w) for w in words]})
    (folder / "features.py").write_text(code)
    return write_spec(
        folder,
        columns=CLICKS["columns"] | {"title": "string"},
        preprocessing={"file": "features.py"},
        window=3,
        checks="off",
        **keys,
    )


@pytest.fixture(scope="module")
def nights(tmp_path_factory, run_pipeline):
    spec, listener = spec_with(tmp_path_factory.mktemp("own"), FUNCTION), Listener()
    run_pipeline(spec, "2024-06-03", until="analyze")
    return spec, run_pipeline(spec, until="materialize", reporter=listener), listener.heard


def test_analyzers_see_the_training_rows_beside_built_in_features(nights):
    rows = read_records(nights[1].records["train"])
    for category in {row["category"] for row in rows}:
        values = [row["by category"] for row in rows if row["category"] == category]
        assert (np.mean(values), np.std(values)) == pytest.approx((0, 1), abs=1e-3)
    assert {row["kind"] for row in rows} == {0, 1, 2}  # TFT's -1 takes the next free id
    assert {np.size(row["terms"]) for row in rows} == {0, 1, 2, 3}
    assert all(np.size(row["terms"]) == np.size(row["weights"]) for row in rows)
    assert {row["scaled"] for row in rows if row["price_missing"]} == {0}


def test_the_cache_is_used_and_changes_nothing(nights, run_pipeline, tmp_path):
    spec, cached, heard = nights
    assert "TFT's analyzer cache covers 1 of 2 partitions." in heard
    fresh = run_pipeline(spec, until="materialize", store=tmp_path)
    pairs = zip(*(read_records(each.records["train"]) for each in (cached, fresh)), strict=True)
    for one, other in pairs:
        assert all(one[key] == pytest.approx(other[key], rel=1e-4, abs=1e-4) for key in one)


def test_both_kinds_of_vocabulary_are_found_by_name(nights):
    import tensorflow_transform as tft

    output = tft.TFTransformOutput(nights[1].transform)
    assert len(output.vocabulary_by_name("words")) == 5
    assert output.vocabulary_by_name("category")[0] == b"books"


def test_edited_code_refits_and_reads_no_raw_data(tmp_path, run_pipeline):
    code = "from factors import FACTOR\ndef preprocess(x): return {'more': x['price'] * FACTOR}"
    (tmp_path / "factors.py").write_text("FACTOR = 2")
    spec = spec_with(tmp_path, code)
    first = run_pipeline(spec, until="materialize")
    (tmp_path / "factors.py").write_text("FACTOR = 4")
    second = run_pipeline(spec, until="materialize")
    assert (ran(second, "ingest"), ran(second, "analyze")) == ([], [None])
    totals = [sum(r["more"] for r in read_records(e.records["test"])) for e in (first, second)]
    assert totals[1] == pytest.approx(2 * totals[0])


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("{'a': tf.ensure_shape(tf.py_function(abs, [x['price']], tf.float32), [None])}", "py_f"),
        ("{'a': x['price'] + tf.random.uniform([])}", "random numbers"),
        ("{'a': x['category']}", "'a' holds strings"),
        ("{'a': x['click']}", "line 3: KeyError: 'click'. It is given: category, price"),
        ("{'price': x['price']}", "'price' is reserved or taken"),
        ("{'a': tft.mean(x['price'])}", "one row per example"),
        ("[x['price']]", "must return a dict"),
    ],
)
def test_what_cannot_be_exported_is_refused_at_the_start(tmp_path, run_pipeline, body, message):
    imports = "import tensorflow as tf, tensorflow_transform as tft\n"
    spec = spec_with(tmp_path, f"{imports}def preprocess(x):\n    return {body}\n")
    with pytest.raises(SpecError, match=message):
        run_pipeline(spec)
    assert not (tmp_path / "headrace-store/clicks/rows").exists()


def test_an_analyzer_that_counts_missing_ints_is_refused(tmp_path, run_pipeline):
    imports = "import tensorflow as tf, tensorflow_transform as tft\n"
    code = (
        imports + "def preprocess(x):\n    n = x['user']\n    return {'z': tft.scale_to_z_score(n)}"
    )
    spec = spec_with(tmp_path, code)
    rows = click_rows(FIRST_DAY, 200) | {"title": ["a"] * 200}
    write_csv(tmp_path / "data/2024-06-03.csv", rows | {"user": [None] * 9 + rows["user"][9:]})
    with pytest.raises(SpecError, match="missing values of user as the least int64"):
        run_pipeline(spec, until="analyze")
    (tmp_path / "features.py").write_text(
        code.replace("(n)", "(tf.where(n == tf.int64.min, 0 * n, n))")
    )
    assert run_pipeline(spec, until="analyze").warnings == ()


def test_analyzers_on_another_runner_are_refused_at_the_start(tmp_path, run_pipeline):
    spec = spec_with(tmp_path, FUNCTION, beam={"runner": "dask"})
    with pytest.raises(SpecError, match="can't run on dask"):
        run_pipeline(spec)
    assert not (tmp_path / "headrace-store/clicks/rows").exists()

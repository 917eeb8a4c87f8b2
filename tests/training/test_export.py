"""One pipeline with every kind of column, a user's TFT function and awkward names, end to end."""

import datetime as dt
import json
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from pipeline_runtime.artifacts.model import MODEL
from pipeline_runtime.artifacts.verification import VERIFICATION
from pipeline_runtime.errors import HeadraceError
from pipeline_runtime.runner.processes.context import JobContext, Reporter
from pipeline_runtime.runner.steps.verify import Verify
from pipeline_runtime.spec import load_spec
from pipeline_runtime.store.fingerprint import ArtifactRef
from tests.support.pictures import odd_pictures
from tests.support.pipelines import headrace, read_records, write_spec

pytestmark = pytest.mark.slow

BIG = 2**53
ROWS = 240
PRICE = "Unit Price (€)"
COLUMNS = {
    "UserID": "int",
    PRICE: "float",
    "class": "string",
    "member": "bool",
    "ts": "timestamp",
    "history": "list<int>",
    "tags": "list<string>",
    "amounts": "list<float>",
    "embedding": "vector<4>",
    "photo": "image",
    "note": "string",
    "verdict": "string",
}
FEATURES = {
    "user": {"op": "vocabulary", "column": "UserID"},
    PRICE: {"op": "log"},
    "class": {"op": "vocabulary", "one_hot": True},
    "member": {"op": "identity"},
    "hour": {"op": "calendar", "column": "ts", "part": "hour"},
    "history": {"op": "vocabulary", "max_length": 3},
    "tags": {"op": "hash", "buckets": 20, "max_length": 4},
    "amounts": {"op": "zscore", "max_length": 2},
    "embedding": {"op": "identity"},
    "photo": {"op": "image", "size": [8, 12]},
    # 200,000 rows of 16 floats: 12.8 MB.
    "wide": {"op": "cross", "columns": ["UserID", "class"], "buckets": 199_999},
}
PREPROCESS = """
import tensorflow as tf
import tensorflow_transform as tft

def preprocess(inputs):
    words = tf.strings.split(inputs["note"]).to_sparse()
    ids = tft.compute_and_apply_vocabulary(words, num_oov_buckets=1, vocab_filename="words")
    terms, weights = tft.tfidf(ids, 4)
    return {
        "words": ids,
        "terms": terms,
        "weights": weights,
        "letters": tft.scale_to_z_score(tf.cast(tf.strings.length(inputs["note"]), tf.float32)),
    }
"""
# Serving loads by session. Neither Headrace nor Keras may be needed.
SESSION_LOADER = """
import json, sys
sys.modules.update(dict.fromkeys(["pipeline_runtime", "training", "tensorflow_transform"]))
import tensorflow.compat.v1 as tf

folder, requests, answers = sys.argv[1], json.load(sys.stdin), {}
with tf.Session(graph=tf.Graph()) as session:
    signatures = tf.saved_model.loader.load(session, ["serve"], folder).signature_def
    for name, request in requests.items():
        inputs, outputs = signatures[name].inputs, signatures[name].outputs
        feeds = {inputs[k].name: eval(v, {"nan": float("nan")}) for k, v in request.items()}
        answers[name] = session.run(outputs["probability"].name, feeds).tolist()
print(json.dumps(answers))
"""


def raw_rows():
    rng, names = np.random.default_rng(0), list(odd_pictures())

    def sometimes(values):
        return [None if n > 3 and rng.random() < 0.1 else v for n, v in enumerate(values)]

    def lists(values):
        return sometimes(rng.choice(values, rng.integers(0, 6)).tolist() for _ in range(ROWS))

    price = rng.lognormal(3, 1, ROWS)
    return pa.table(
        {
            "UserID": [BIG, None, BIG + 1] * (ROWS // 3),
            PRICE: sometimes(price),
            "class": sometimes(rng.choice(["a", "two\nlines", "ü"], ROWS).tolist()),
            "member": sometimes((rng.random(ROWS) < 0.5).tolist()),
            "ts": sometimes(dt.datetime(2024, 6, 1) + dt.timedelta(hours=n) for n in range(ROWS)),
            "history": lists([1, 2, BIG + 1]),
            "tags": lists(["new", "sale", "gift"]),
            "amounts": lists([0.5, 2.0, 80.0]),
            "embedding": sometimes(rng.normal(size=(ROWS, 4)).tolist()),
            "photo": sometimes(f"photos/{names[n % len(names)]}" for n in range(ROWS)),
            "note": [" ".join(words or ()) for words in lists(["so", "very", "good"])],
            "verdict": np.array(["cheap", 'fair "enough"', "très cher"])[
                np.digitize(price, [12, 33])
            ],
        }
    )


@pytest.fixture(scope="module")
def made(tmp_path_factory, run_pipeline):
    folder = tmp_path_factory.mktemp("everything")
    (folder / "photos").mkdir()
    for name, data in odd_pictures().items():
        (folder / "photos" / name).write_bytes(data)
    (folder / "features.py").write_text(PREPROCESS)
    pq.write_table(raw_rows(), folder / "rows.parquet")
    spec = write_spec(
        folder,
        source={"path": "rows.parquet"},
        columns=COLUMNS,
        window=None,
        split=None,
        features=FEATURES,
        preprocessing={"file": "features.py", "columns": ["note"]},
        label={"column": "verdict", "task": "multiclass"},
        training={"epochs": 15, "augment": {"flip": True, "brightness": 0.3}},
        gate="off",
    )
    result = run_pipeline(spec)
    return SimpleNamespace(folder=folder, spec=spec, result=result, model=Path(result.model))


@pytest.fixture(scope="module")
def export(made):
    from training.export.exported import Exported

    return Exported(str(made.model))


@pytest.fixture(scope="module")
def table(made):
    from pipeline_runtime.sources.reader import ReadOptions, read_file

    batches = read_file(ReadOptions.of(load_spec(made.spec)), made.folder / "rows.parquet")
    return pa.concat_tables(batch.table for batch in batches)


def context_of(made, reporter=None):
    spec = load_spec(made.spec)
    return JobContext(spec, spec.open_store(), reporter or Reporter())


def test_every_kind_of_column_is_verified_and_learnt_from(made, export, table):
    (verification,) = context_of(made).store.artifacts(VERIFICATION)
    assert made.result.status == "published" and made.result.rows.rejected == 0
    assert verification.facts.rows > len(COLUMNS) and verification.facts.alone
    assert (export.predict(table)["prediction"] == table["verdict"].to_numpy()).mean() > 0.6


def test_the_card_maps_names_and_records_the_origin(made):
    card = json.loads((made.model / "assets.extra" / "model_card.json").read_text())
    assert set(card["inputs"]) == set(COLUMNS) - {"verdict"}
    assert card["inputs"]["UserID"] == "UserID" and card["inputs"][PRICE].isidentifier()
    assert card["classes"] == ["cheap", 'fair "enough"', "très cher"]
    assert card["rows"]["read"] == ROWS and card["spec"] == made.spec.read_text()
    assert card["metrics"] == made.result.metrics and "tensorflow" in card["versions"]


def test_ids_past_2_to_the_53_stay_apart_at_serving(made, export, table):
    ids = export.features(table[:3])["user"].tolist()
    assert ids[1] == 0 and sorted(ids) == [0, 2, 3]
    assert {row["user"] for row in read_records(made.result.records["train"])} == set(ids)


def test_the_three_signatures_agree(export, table):
    from training.export.examples import encode_examples

    served = export.predict(table)
    from_examples = export.predict_examples(encode_examples(table, export.schema.inputs))
    np.testing.assert_allclose(from_examples["probability"], served["probability"], atol=1e-6)
    features = export.features(table)
    assert features["photo"].shape == (ROWS, 8, 12, 3) and features["history"].shape == (ROWS, 3)
    assert {"words", "letters", "embedding_missing"} < set(features)
    assert export.predict(table[:0])["probability"].shape == (0, 3)


def test_every_kind_of_column_has_a_contribution_to_the_likeliest_class(export, table):
    answers = export.explaining.predict(table[:3])
    parts, best = answers["contributions"], answers["probability"].max(1).astype(float)
    assert {"photo", "history", "embedding", PRICE, "words"} < set(parts.dtype.names)
    total = answers["base"] + [sum(row) for row in parts.tolist()]
    np.testing.assert_allclose(total, np.log(best / (1 - best)), atol=1e-4)
    assert export.explaining.predict(table[:0])["contributions"].shape == (0,)


def test_an_example_may_lack_keys_but_not_hold_too_many_values(export):
    import tensorflow as tf

    empty, crowded = tf.train.Example(), tf.train.Example()
    empty.features.feature["UserID"].int64_list.SetInParent()
    empty.features.feature["note"].SetInParent()
    crowded.features.feature["UserID"].int64_list.value.extend([1, 2])
    absent, blank = export.predict_examples([b"", empty.SerializeToString()])["probability"]
    np.testing.assert_allclose(absent, blank, atol=1e-6)
    with pytest.raises(tf.errors.InvalidArgumentError, match="too many values for `UserID`"):
        export.predict_examples([crowded.SerializeToString()])


def test_an_embedding_is_stored_once(made):
    size = sum(path.stat().st_size for path in made.model.rglob("*") if path.is_file())
    assert 12.8e6 < size < 14.2e6


@pytest.fixture
def moved(made, tmp_path):
    """A copy of the export, with the store out of the way."""
    store = made.folder / "headrace-store"
    shutil.copytree(made.model, tmp_path / "moved")
    store.rename(tmp_path / "aside")
    yield tmp_path / "moved"
    (tmp_path / "aside").rename(store)


def test_a_moved_export_predicts_the_same_through_the_session_loader(export, table, moved):
    from pipeline_runtime.features.transform.tensors import raw_tensors
    from training.export.examples import encode_examples

    rows, inputs = table[:20], export.schema.inputs
    requests = {
        "serving_default": {
            k: repr(v.numpy().tolist()) for k, v in raw_tensors(rows, inputs).items()
        },
        "serve_examples": {"examples": repr(encode_examples(rows, inputs))},
    }
    command = [sys.executable, "-P", "-c", SESSION_LOADER, str(moved)]
    done = subprocess.run(command, input=json.dumps(requests), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    answers = json.loads(done.stdout)
    for name in requests:
        np.testing.assert_allclose(answers[name], export.predict(rows)["probability"], atol=1e-5)


def test_predict_gives_a_line_per_row_in_order(made, export, table, moved):
    rows = raw_rows().drop_columns("verdict")[:6].to_pylist()
    rows[1]["embedding"], rows[4]["photo"] = [1.0], "photos/empty.png"
    (made.folder / "photos" / "empty.png").touch()
    path = made.folder / "new.jsonl"
    path.write_text("".join(json.dumps(row, default=str) + "\n" for row in rows))
    done = headrace("predict", made.spec, path, "--model", moved)
    assert done.returncode == 0, done.stderr
    lines, expected = list(map(json.loads, done.stdout.splitlines())), export.predict(table[:6])
    assert len(lines) == 6 and "2 of 6 rows were rejected" in done.stderr
    assert "line 2, column 'embedding'" in lines[1]["error"] and "empty.png" in lines[4]["error"]
    for n in (0, 2, 3, 5):
        shares = dict(zip(export.card.classes, expected["probability"][n], strict=True))
        assert lines[n] == {
            "prediction": expected["prediction"][n],
            "probability": pytest.approx(shares, abs=1e-5),
        }


def verify_again(made, children):
    model = made.model.parents[1].name
    again = ArtifactRef(kind="verification", fingerprint="0" * 64, recipe={"model": model})
    try:
        children.call(context_of(made), Verify(ref=again))
    finally:
        assert not context_of(made).store.has(again)


@pytest.fixture
def damage():
    originals = {}

    def change(path, edit):
        originals[path] = path.read_bytes()
        changed = edit(originals[path])
        path.unlink()
        if changed is not None:
            path.write_bytes(changed)

    yield change
    for path, data in originals.items():
        path.write_bytes(data)


@pytest.mark.parametrize(
    "edit",
    [
        lambda data: b"".join(reversed(data.splitlines(keepends=True))),
        lambda data: data + b"77\n",
        lambda data: None,
    ],
    ids=["reordered", "a token that no row holds", "deleted"],
)
def test_a_damaged_vocabulary_stops_verify_and_is_named(made, export, children, damage, edit):
    (feature,) = (f for f in export.schema.features if f.name == "user")
    damage(made.model / "assets" / feature.vocabulary, edit)
    with pytest.raises(HeadraceError, match="vocabulary of the feature 'user'"):
        verify_again(made, children)


def test_a_vocabulary_that_the_export_never_had_stops_verify(made, export, children, damage):
    (feature,) = (f for f in export.schema.features if f.name == "user")
    name = f"/assets/{feature.vocabulary}"

    def without_it(data):
        manifest = json.loads(data)
        listed = [file for file in manifest["files"] if not file["name"].endswith(name)]
        return json.dumps(manifest | {"files": listed}).encode()

    damage(made.model.parents[1] / "manifest.json", without_it)
    with pytest.raises(HeadraceError, match=r"vocabulary of the feature 'user' .* is missing"):
        verify_again(made, children)


@pytest.mark.parametrize("part", ["feature", "score"])
def test_verify_notices_a_small_difference_from_training(made, children, damage, part):
    from training.export.reference import Reference

    artifact = context_of(made).store.get(MODEL, made.model.parents[1].name)
    reference = Reference.read(artifact)
    features = {name: values.copy() for name, values in reference.features.items()}
    scores = reference.scores.copy()
    (features["embedding"] if part == "feature" else scores)[5, 1] += 1e-4
    for path in (made.model.parent / "reference").iterdir():
        damage(path, lambda data: None)
    Reference(reference.rows, reference.origins, features, scores).write(artifact.folder)
    subject = "the feature 'embedding'" if part == "feature" else "the score"
    with pytest.raises(HeadraceError, match=rf"{subject}.* for row \d+ of records/"):
        verify_again(made, children)

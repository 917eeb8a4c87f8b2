"""Trees: compiled against LightGBM itself, then in whole runs with a threshold and a final fit."""

import gzip
import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

from pipeline_runtime.artifacts.judgement import JUDGEMENT
from pipeline_runtime.artifacts.tfrecords.schema import FeatureInfo, LabelInfo, Schema
from pipeline_runtime.errors import SpecError
from pipeline_runtime.spec import load_spec
from tests.support.pipelines import write_csv, write_days, write_spec

TREES = {"kind": "trees"}


def feature(name, kind, op="zscore", **more):
    return FeatureInfo(name=name, key=name, kind=kind, op=op, columns=(name,), **more)


FEATURES = (
    feature("gappy", "number"),
    feature("gappy_missing", "flag"),
    feature("whole", "number"),
    feature("whole_missing", "flag"),
    feature("few", "id", "vocabulary", cardinality=6),
    feature("many", "id", "hash", cardinality=400),
    feature("vector", "number", shape=(2,)),
)


def draw(rng, rows, *, hard=False):
    """Training rows never lack `whole`, and hold only some of the ids. Hard ones may."""
    return {
        "gappy": rng.normal(size=rows).round(1).astype(np.float32),
        "gappy_missing": np.float32(rng.random(rows) < 0.2),
        "whole": rng.choice([-3e38, -1, 0, 1e-3, 0.1, 2, 3e38], rows).astype(np.float32),
        "whole_missing": np.float32(rng.random(rows) < 0.3 * hard),
        "few": rng.integers(0, 6, rows) if hard else rng.integers(2, 6, rows),
        "many": rng.integers(0, 400, rows) if hard else rng.integers(1, 60, rows) * 5,
        "vector": rng.normal(size=(rows, 2)).astype(np.float32),
    }


@pytest.mark.slow
@pytest.mark.parametrize("task", ["binary", "multiclass", "multilabel", "regression", "constant"])
def test_compiled_trees_equal_lightgbm_with_missing_and_unseen_values(tmp_path, task):
    from pipeline_runtime.objectives import objective_of
    from training.trees.boosting import Boosting, Rows, raw_outputs
    from training.trees.columns import Columns
    from training.trees.forest import Forest
    from training.trees.nodes import Booster

    rng, classes = np.random.default_rng(0), ("a", "b", "c") if "multi" in task else ()
    info = LabelInfo(column="y", task=task.replace("constant", "regression"), classes=classes)
    columns, known = Columns(Schema(inputs=(), features=FEATURES, label=info)), draw(rng, 3000)
    signal = np.where(known["gappy_missing"], 2, known["gappy"]) + np.sign(known["whole"])
    signal += 2 * np.sin(known["many"]) + known["few"] % 2 + known["vector"][:, 1]
    labels = {
        "binary": signal > 1,
        "multiclass": np.digitize(signal, [0, 2]),
        "multilabel": signal[:, None] > [0, 1, 2],
        "regression": signal,
        "constant": signal * 0 + 3,
    }[task]
    spec = load_spec(write_spec(tmp_path, model=TREES, training={"epochs": 12}))
    objective, rows = objective_of(info), Rows(columns(known).numpy(), labels, np.ones(3000))
    boosting = Boosting(spec, objective, columns.categories)
    members = [boosting.boost(member, rows, None) for member in range(3)]
    boosters = [
        Booster(each.model_to_string(), share, range(at, at + objective.width // len(member)))
        for member, share in zip(members, (0.5, 0.3, 0.2), strict=True)
        for at, each in enumerate(member)
    ]
    forest, hard = Forest(boosters, columns, objective.width), draw(rng, 301, hard=True)
    theirs = [raw_outputs(member, columns(hard).numpy()) for member in members]
    wanted = np.tensordot([0.5, 0.3, 0.2], theirs, 1)
    assert np.ptp(wanted) > 1 or task == "constant"
    assert forest(hard).numpy()[:, 0] == pytest.approx(wanted, rel=1e-6, abs=1e-6)
    alone = forest({key: values[7:8] for key, values in hard.items()})
    assert alone.numpy()[:, 0] == pytest.approx(wanted[7:8], rel=1e-6, abs=1e-6)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"model": TREES, "training": {"warm_start": True}}, "for neural networks"),
        ({"model": TREES | {"hidden": [4]}}, "for neural networks"),
        ({"model": TREES, "features": {"category": {"op": "text"}}}, "no text"),
        ({"model": {"leaves": 8}}, "kind: trees"),
    ],
)
def test_what_trees_cannot_use_is_refused(tmp_path, keys, message):
    with pytest.raises(SpecError, match=message):
        load_spec(write_spec(tmp_path, **keys))


def judgement_of(spec_path, result):
    from pipeline_runtime.registry import entries

    store = load_spec(spec_path).open_store()
    verdict = entries.verdict_of(store, Path(result.model).parent.parent.name)
    return store.get(JUDGEMENT, verdict.judgement).facts


@pytest.fixture(scope="module")
def nights(tmp_path_factory, run_pipeline):
    folder = tmp_path_factory.mktemp("trees")
    write_days(folder, days=5)
    spec = write_spec(
        folder,
        model=TREES,
        training={"final_fit": True},
        split={"validation": {"days": 1}, "test": {"days": 2}},
        label={"column": "click", "task": "binary", "threshold": {"precision": 0.93}},
    )
    return spec, run_pipeline(spec, "2024-06-04"), run_pipeline(spec, "2024-06-05")


def exports(result):
    from training.export.exported import Exported

    return Exported(str(Path(result.model).parent / "gated/saved_model")), Exported(result.model)


@pytest.mark.slow
def test_the_threshold_meets_its_target_and_the_export_decides_by_it(nights):
    _, first, _ = nights
    assert first.status == "published"
    assert first.metrics["validation"]["precision"] >= 0.93 > first.metrics["validation"]["recall"]
    final = exports(first)[1]
    rows = {"price": np.geomspace(1, 300, 200, dtype=np.float32), "category": ["toys"] * 200}
    answers = final.predict(pa.table(rows | {"ts": pa.nulls(200, pa.timestamp("us", "UTC"))}))
    threshold, said = final.schema.label.threshold, answers["probability"]
    assert ((said > 0.5) & (said < threshold)).any()
    assert answers["prediction"].tolist() == (said > threshold).tolist()


@pytest.mark.slow
def test_the_final_fit_is_served_and_the_next_night_is_judged_without_it(nights):
    from pipeline_runtime.objectives import labels
    from pipeline_runtime.sources.reader import ReadOptions, read_file
    from training.evaluation.scores import Scores

    spec_path, first, second = nights
    spec, (before, final) = load_spec(spec_path), exports(first)
    assert (before.card.final_fit, final.card.final_fit) == (False, True)

    def loss(export, *days):
        paths = [str(spec_path.parent / f"data/2024-06-0{day}.csv") for day in days]
        table = pa.concat_tables(b.table for p in paths for b in read_file(ReadOptions.of(spec), p))
        assert labels.targets(table, spec.label).null_count == 0
        scores = Scores.of(export.predict(table), table, spec.label, export.schema.label)
        return scores.metrics()["log_loss"]

    assert loss(before, 3, 4) == pytest.approx(first.metrics["test"]["log_loss"], rel=1e-5)
    assert loss(final, 3, 4) < 0.97 * loss(before, 3, 4)
    comparison = judgement_of(spec_path, second).comparison
    assert (comparison.rows, comparison.live_loss) == (1200, pytest.approx(loss(before, 4, 5)))


@pytest.mark.slow
def test_the_report_ranks_the_columns_and_shows_the_decisions(nights):
    spec, first, _ = nights
    judgement, page = judgement_of(spec, first), Path(first.report).read_text()
    assert list(judgement.importance) == ["price", "category", "ts"]
    assert judgement.importance["price"] > 0.5 > 0.1 > abs(judgement.importance["ts"])
    (_, false), (missed, hits) = judgement.curves.confusion
    own = {line[0]: line[1:3] for line in judgement.curves.thresholds}[judgement.curves.threshold]
    assert own == pytest.approx((hits / (hits + false), hits / (hits + missed)))
    assert own == pytest.approx([first.metrics["test"][name] for name in ("precision", "recall")])
    effect = judgement.effects[0]
    assert effect.column == "price" and effect.scores[0] > 0.8 > 0.2 > effect.scores[-1]
    for title in (
        "Effect of category",
        "Permutation importance",
        "Precision and recall",
        "Thresholds",
        "Confusion",
    ):
        assert title in page


@pytest.mark.slow
def test_training_and_the_gate_agree_on_labels_that_float32_cannot_hold(tmp_path, run_pipeline):
    rng = np.random.default_rng(0)
    write_csv(tmp_path / "a.csv", {"x": rng.random(600), "y": 10**9 + rng.integers(-30, 31, 600)})
    spec = write_spec(
        tmp_path,
        source={"path": "a.csv"},
        columns={"x": "float", "y": "int"},
        features={"x": {"op": "zscore"}},
        label={"column": "y", "task": "regression"},
        model=TREES,
        window=None,
        split=None,
    )
    result = run_pipeline(spec)
    card = json.loads((Path(result.model) / "assets.extra/model_card.json").read_text())
    assert 12 < card["metrics"]["test"]["rmse"] < 24
    assert card["metrics"]["test"] == pytest.approx(judgement_of(spec, result).metrics)


@pytest.mark.slow
def test_contributions_are_lightgbms_own_and_add_up_to_the_logit(nights):
    import lightgbm

    from pipeline_runtime.sources.reader import ReadOptions, read_file
    from training.trees.columns import Columns

    spec, first, _ = nights
    export, read_options = exports(first)[1], ReadOptions.of(load_spec(spec))
    table = next(iter(read_file(read_options, spec.parent / "data/2024-06-05.csv"))).table[:200]
    answers, columns = export.explaining.predict(table), Columns(export.schema)
    stored = gzip.decompress(Path(first.model, "assets.extra/boosters.json.gz").read_bytes())
    matrix = columns(export.features(table)).numpy()
    theirs = sum(
        share * lightgbm.Booster(model_str=text).predict(matrix, pred_contrib=True)
        for text, share in json.loads(stored)
    )
    ours, said = answers["contributions"], answers["probability"].astype(float)
    assert columns.names == ["category", "hour", "price"]
    found = np.column_stack([ours["category"], ours["ts"], ours["price"], answers["base"]])
    np.testing.assert_allclose(found, theirs, atol=1e-9)
    np.testing.assert_allclose(found.sum(1), np.log(said / (1 - said)), atol=1e-4)
    assert abs(ours["ts"]).mean() < 0.1 * abs(ours["price"]).mean()

"""Rows to score are read as their training rows were written, whichever way they come."""

import json

import numpy as np
import pandas as pd
import pytest

from pipeline_runtime import load_model
from pipeline_runtime.errors import DataError
from pipeline_runtime.sources.parsing.plain import PlainReader
from tests.support.pipelines import write_csv, write_spec
from training.export.card import Card

pytestmark = pytest.mark.slow

ROW = {"zip": "10115", "member": "True", "version": "2.0", "note": "ışık ガラス abc", "rain_mm": 3}
OTHER_SPELLINGS = [
    {"zip": 10115.0},
    {"zip": "10115.0"},
    {"member": True},
    {"member": "TRUE"},
    {"version": 2},
    {"note": "IŞIK ｶﾞﾗｽ \uff21\uff22\uff23"},
]


@pytest.fixture(scope="module")
def spec(tmp_path_factory, run_pipeline):
    """The source takes 0 for missing, and the table -999."""
    folder, rng, count = tmp_path_factory.mktemp("spellings"), np.random.default_rng(0), 400
    others = {"zip": "20095", "member": "False", "version": "1.5", "note": "other words"}
    picks = {name: rng.random(count) < 0.5 for name in others}
    rows = {name: np.where(picks[name], ROW[name], others[name]) for name in others}
    town = rng.integers(1, 6, count)
    write_csv(folder / "a.csv", rows | {"town": town, "y": sum(picks.values()) + town})
    write_csv(folder / "rain.csv", {"town": [1, 2, 3, 4, 5], "mm": [0, 1, 3, 4, -999]})
    rain = {"source": {"path": "rain.csv", "null_values": ["-999"]}, "serve": "request"}
    path = write_spec(
        folder,
        source={"path": "a.csv", "null_values": ["0"]},
        columns=dict.fromkeys(others, "string") | {"town": "int", "y": "float"},
        tables={"rain": rain | {"columns": {"town": "int", "mm": "float"}, "key": ["town"]}},
        features={name: {"op": "vocabulary"} for name in others}
        | {"note": {"op": "text", "buckets": 1000}, "rain_mm": {"op": "zscore"}},
        label={"column": "y", "task": "regression"},
        training={"epochs": 2},
        model={"ensemble": 1},
        gate="off",
        window=None,
        split=None,
    )
    assert run_pipeline(path).status == "published"
    return path


@pytest.fixture(scope="module")
def model(spec):
    return load_model(spec)


def scores(lines):
    return [json.loads(line)["prediction"] for line in lines.splitlines()]


def test_another_spelling_gets_the_same_score(spec, model, command):
    (expected,) = (each["prediction"] for each in model.predict([ROW]))
    assert model.predict([ROW | {"zip": "unseen"}])[0]["prediction"] != pytest.approx(expected)
    rows = [ROW | each for each in OTHER_SPELLINGS]
    for row in rows:
        assert model.predict([row])[0]["prediction"] == pytest.approx(expected), row
        assert model.predict(pd.DataFrame([row]))["prediction"][0] == pytest.approx(expected), row
    path = write_csv(spec.parent / "new.csv", {name: [row[name] for row in rows] for name in ROW})
    assert scores(command("predict", spec, path).out) == pytest.approx([expected] * len(rows))


def test_the_servers_shortcut_leaves_other_spellings_to_the_parser(model):
    reader = PlainReader(Card.read(model.path).read_options())
    assert reader.read([ROW])
    for other in ({"zip": "10115.0"}, {"member": "true"}, {"version": "2"}, {"rain_mm": -999}):
        assert reader.read([ROW | other]) is None, other


def test_a_tables_column_has_the_tables_null_values(spec, model, command):
    rows = [ROW | {"rain_mm": mm} for mm in (None, -999, 0)]
    path = write_csv(spec.parent / "wet.csv", {name: [row[name] for row in rows] for name in ROW})
    in_python = [each["prediction"] for each in model.predict(rows)]
    for missing, marked, zero in (in_python, scores(command("predict", spec, path).out)):
        assert marked == pytest.approx(missing) and zero != pytest.approx(missing)


def test_predict_fails_past_max_rejected_and_still_answers_every_row(spec, command):
    def predict(*cells):
        columns = {name: [value] * len(cells) for name, value in ROW.items()}
        path = write_csv(spec.parent / "bad.csv", columns | {"rain_mm": cells})
        command("predict", spec, path, "--output", spec.parent / "scores.jsonl")

    predict(1, 2, "wet")
    with pytest.raises(DataError, match=r"2 of 3 rows .* 1 are allowed.*`source.max_rejected`"):
        predict(1, "dry", "wet")
    assert len((spec.parent / "scores.jsonl").read_text().splitlines()) == 3

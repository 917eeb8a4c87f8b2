"""Scoring files and frames: the model's own settings, keys, output formats and the score step."""

import csv
import io
import json
import shutil
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from pipeline_runtime import DataError, SpecError
from pipeline_runtime.registry import promotion, releases
from pipeline_runtime.registry.live import live_model_path
from tests.support.pipelines import ran

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("serving")]

NEW = """order,price,category,ts
007,9.5,books,2024-06-06 08:00:00
=1+1,free,toys,2024-06-06 09:00:00
"a ""b"" é",40,games,2024-06-06 20:00:00
-5,,tools,
"""
ORDERS = ["007", "=1+1", 'a "b" é', "-5"]
SCORE = {"source": {"path": "new/{date}.csv"}, "output": "scores/{date}"}


@pytest.fixture
def new(clicks):
    (clicks.folder / "new").mkdir()
    (path := clicks.folder / "new" / "2024-06-05.csv").write_text(NEW)
    return path


def _lines(done):
    return [json.loads(line) for line in done.out.splitlines()]


@pytest.mark.parametrize("has_only_spec_text", [False, True])
def test_a_model_is_scored_as_its_card_says(clicks, new, command, tmp_path, has_only_spec_text):
    from pipeline_runtime import load_model

    before = _lines(command("predict", clicks.spec, new))
    export = shutil.copytree(live_model_path(clicks.store), tmp_path / "moved")
    if has_only_spec_text:  # as release 5f1860b wrote it
        card = json.loads((path := export / "assets.extra" / "model_card.json").read_text())
        del card["parsing"], card["id"]
        path.write_text(json.dumps(card))
        (export / "assets.extra" / "checksums.json").unlink()
    source = {"path": "data/{date}.csv", "null_values": ["books"], "date_format": "%Y-%d-%m %T"}
    spec = clicks.rewrite(timezone="America/Lima", source=source)
    after = command("predict", spec, new, "--model", export)
    assert _lines(after) == before
    assert "`timezone`, `source.date_format`, `source.null_values` changed" in after.err
    (account,) = json.loads(command("explain", spec, new, "--json").out)
    assert account["probability"] == pytest.approx(before[0]["probability"], abs=1e-6)
    row = {"price": 9.5, "category": " books", "ts": "2024-06-06 08:00:00"}
    same, other = load_model(export).predict([row, {**row, "ts": "2024-06-06 08:00:00-05:00"}])
    assert same["probability"] == pytest.approx(before[0]["probability"], abs=1e-6)
    assert other["probability"] != pytest.approx(same["probability"], abs=1e-5)


def test_keys_stand_beside_scores_and_errors_in_every_format(clicks, new, command):
    model = releases.latest(clicks.store).live.model[:12]
    lines = _lines(command("predict", clicks.spec, "-", "--with-model", stdin=NEW.encode()))
    assert [(line["order"], line["model"]) for line in lines] == [(key, model) for key in ORDERS]
    assert list(lines[1]) == ["order", "error", "model"] and "'free'" in lines[1]["error"]
    shares = [line.get("probability") for line in lines]

    command("predict", clicks.spec, new, "--output", path := clicks.folder / "scores.csv")
    rows = list(csv.DictReader(io.StringIO(path.read_text())))
    assert [row["order"] for row in rows] == ["007", "'=1+1", 'a "b" é', "-5"]
    assert [float(row["probability"]) if row["probability"] else None for row in rows] == shares

    command("predict", clicks.spec, new, "--format=parquet", "--output", path.with_suffix(".pq"))
    table = pq.read_table(path.with_suffix(".pq")).to_pydict()
    assert (table["order"], table["probability"]) == (ORDERS, pytest.approx(shares))
    with pytest.raises(SpecError, match="holds the rows to score"):
        command("predict", clicks.spec, new, "--output", new)


@pytest.mark.parametrize("name", ["rows.jsonl", "rows.parquet"])
def test_an_id_that_is_a_number_stays_one(clicks, command, name):
    rows = [
        {"order": 2**53 + 1, "price": "9.5", "category": "toys", "ts": None},
        {"order": 2, "price": "free", "category": "toys", "ts": None},
    ]
    rows.append(rows[0])
    pq.write_table(pa.Table.from_pylist(rows), clicks.folder / "rows.parquet")
    (clicks.folder / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    lines = _lines(command("predict", clicks.spec, clicks.folder / name))
    assert [(line["order"], "error" in line) for line in lines[:2]] == [
        (2**53 + 1, False),
        (2, True),
    ]


def test_a_frame_keeps_its_index_and_keys(clicks, new, command):
    from pipeline_runtime import load_model

    model, lines = load_model(clicks.spec), _lines(command("predict", clicks.spec, new))
    frame = pd.read_csv(new, dtype={"order": str}, parse_dates=["ts"]).set_axis([9, 9, 3, 1])
    with pytest.raises(DataError, match="Row 2, column 'price': 'free' is not a number"):
        model.predict(frame)
    scores = model.predict(frame, errors="keep")
    assert list(scores.index) == [9, 9, 3, 1] and list(scores["order"]) == ORDERS
    expected = [line.get("probability", float("nan")) for line in lines]
    assert list(scores["probability"]) == pytest.approx(expected, abs=1e-6, nan_ok=True)
    assert list(model.predict(frame[:0]).columns) == ["order", "prediction", "probability"]
    with pytest.raises(DataError, match=r"no column 'price'\. Was it renamed to 'prices'"):
        model.predict(frame.rename(columns={"price": "prices"}))
    with pytest.raises(DataError, match="Put a single row in a list"):
        model.predict({"price": 1})
    assert load_model(clicks.spec, "previous").id != model.id and model.id in model._repr_html_()


def test_each_night_scores_its_rows_with_whichever_model_is_live(clicks, new, run_pipeline):
    spec, output = clicks.rewrite(score=SCORE), clicks.folder / "scores" / "2024-06-05"
    first = run_pipeline(spec, "2024-06-05")
    assert not ran(first, "ingest") and not ran(first, "train")  # no fingerprint has changed
    table = pq.read_table(output).to_pydict()
    assert table["order"] == ORDERS and table["error"][1] and Path(first.scores).parent == output
    assert set(table["model"]) == {releases.latest(clicks.store).live.model[:12]}
    assert not ran(run_pipeline(spec, "2024-06-05"), "score")

    earlier = promotion.rollback(clicks.store, None, actor="test", reason="").live.model
    assert run_pipeline(spec, "2024-06-05").status == "held"
    assert set(pq.read_table(output)["model"].to_pylist()) == {earlier[:12]}

    whole = Path(first.scores).read_bytes()
    new.write_text(NEW.replace("9.5", "cheap"))
    with pytest.raises(DataError, match="2 of the 4 rows to score were rejected"):
        run_pipeline(spec, "2024-06-05")
    assert [path.read_bytes() for path in output.iterdir()] == [whole]
    new.unlink()
    with pytest.raises(DataError, match="No rows to score for 2024-06-05"):
        run_pipeline(spec, "2024-06-05")


def test_run_pipeline_gives_the_fields_of_json(clicks, command):
    from pipeline_runtime import run_pipeline

    result = run_pipeline(clicks.spec, date="2024-06-05")
    printed = json.loads(command("run", clicks.spec, "--date=2024-06-05", "--json").out)
    assert set(result) == set(printed) and result.rows == printed["rows"]
    assert result["status"] == "published" and "2024-06-05: published" in result._repr_html_()


def test_a_dataset_tells_a_model_its_sizes(clicks):
    from pipeline_runtime import load_dataset

    test = load_dataset(clicks.spec, split="test")
    ((features, labels),) = test
    assert test.info.rows["test"] == len(labels) == 300 and test.info.classes == ()
    assert test.info.vocabulary_sizes["category"] == max(features["category"]) + 1

"""A row is scored with what was known at its time, on every route, and on every kind of night.

Each user comes on one day, twice, with a label that is a coin toss. Regulars come daily and keep
their label, so the model learns to trust a user's history of it.
"""

import datetime as dt
import json
import random
import shutil
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from pipeline_runtime import DataError, HeadraceError
from pipeline_runtime.registry import releases
from pipeline_runtime.spec import load_spec
from tests.support.pipelines import ran, write_csv, write_spec
from tests.support.server import Server

pytestmark = pytest.mark.slow
JUNE = [None, *(dt.date(2024, 6, day) for day in range(1, 31))]
KEYS = {
    "columns": {"user": "string", "ts": "timestamp", "click": "int"},
    "time": "ts",
    "keys": ["user"],
    "tables": {
        "plan": {
            "source": {"path": "plans.csv"},
            "columns": {"user": "string", "fee": "float"},
            "key": ["user"],
        }
    },
    "history": {"past": {"by": ["user"], "of": "label", "stats": ["mean"], "over": ["2d"]}},
    "derive": {"odds": "past_mean_2d + plan_fee / 1000"},
    "features": {"past_mean_2d": {"op": "zscore"}, "odds": {"op": "zscore"}},
    "model": {"kind": "trees"},
    "gate": "off",
    "score": {"source": {"path": "data/{date}.csv"}, "output": "scores/{date}"},
}


def rows_of(day):
    rng = random.Random(day.day)
    rows = [(f"regular {n}", n % 2) for n in range(100)]
    rows += [(f"new {day.day} {n}", rng.randrange(2)) for n in range(60)]
    return [
        {"user": user, "ts": f"{day}T{rng.randrange(24):02}:{rng.randrange(60):02}:00", "click": y}
        for user, y in rows
    ]


def write_rows(path, rows):
    return write_csv(path, {name: [row[name] for row in rows] for name in rows[0]})


def write_plans(folder, count=100):
    users = [f"regular {n}" for n in range(count)]
    write_csv(folder / "plans.csv", {"user": users, "fee": [5 + n % 3 for n in range(count)]})


@pytest.fixture(scope="module")
def published(tmp_path_factory, run_pipeline):
    folder = tmp_path_factory.mktemp("coins")
    for day in JUNE[1:10]:
        write_rows(folder / "data" / f"{day}.csv", rows_of(day))
    write_plans(folder)
    assert run_pipeline(write_spec(folder, **KEYS), JUNE[6]).status == "published"
    return folder


@pytest.fixture
def project(published, tmp_path):
    return shutil.copytree(published, tmp_path / "project")


def guesses_for_newcomers(scores):
    return {round(each["probability"], 5) for each in scores if each["user"].startswith("new")}


def lookups_date(folder):
    store = load_spec(folder / "spec.yaml").open_store()
    return releases.served_by(store, releases.latest(store)).facts.date


def test_the_score_step_gives_no_row_its_own_label(published):
    scores = pq.read_table(published / "scores" / str(JUNE[6]) / "scores.parquet").to_pylist()
    assert len(guesses_for_newcomers(scores)) == 1
    assert [each["prediction"] for each in scores[:100]] == [0, 1] * 50


def test_predict_scores_each_row_as_of_its_own_day(published, command, tmp_path):
    def predict(rows):
        path = write_rows(tmp_path / "rows.csv", rows)
        lines = command("predict", published / "spec.yaml", path).out.splitlines()
        return [json.loads(line) for line in lines]

    lucky = next(row["user"] for row in rows_of(JUNE[5])[100:] if row["click"])
    days = [dt.date(2024, 5, 1), *JUNE[4:9]]
    rows = [{"user": lucky, "ts": f"{day} 12:00"} for day in days]
    old, before, own, after, tomorrow, ahead, *_ = predict(rows + rows[1:2] * 3000)
    assert before["probability"] == own["probability"] < after["probability"]
    assert after["probability"] == tomorrow["probability"]
    assert "own time" in old["error"] and "`horizon`" in ahead["error"] and ahead["user"] == lucky
    assert predict([{"user": lucky}]) == [tomorrow]

    row = json.dumps(rows[2])
    (account,) = json.loads(command("explain", published / "spec.yaml", row, "--json").out)
    assert account["features"]["past_mean_2d"]["raw"] == {"past_mean_2d": None}


def test_a_row_that_came_before_its_time_is_of_its_files_day(project, command):
    rows = [row | {"ts": f"{JUNE[7]}T01:00:00"} for row in rows_of(JUNE[6])]
    path = write_rows(project / "data" / f"{JUNE[6]}.csv", rows)
    lines = command("predict", project / "spec.yaml", path).out.splitlines()
    assert len(guesses_for_newcomers(map(json.loads, lines))) == 1


def test_a_days_rows_are_scored_with_the_undated_table_of_their_day(tmp_path, run_pipeline):
    users = [f"regular {n}" for n in range(100)]
    for day in JUNE[1:6]:
        write_rows(tmp_path / "data" / f"{day}.csv", rows_of(day)[:100])
    keys = {"history": None, "derive": None, "features": {"plan_fee": {"op": "zscore"}}}
    spec = write_spec(tmp_path, **KEYS | keys)
    for day, fees in ((JUNE[4], [5, 6]), (JUNE[5], [6, 5])):
        write_csv(tmp_path / "plans.csv", {"user": users, "fee": fees * 50})
        scores = pq.read_table(run_pipeline(spec, day).scores)
        assert scores["prediction"].to_pylist() == [0, 1] * 50


def test_python_needs_the_store_for_past_rows(published, tmp_path):
    from pipeline_runtime import load_model

    model = load_model(published / "spec.yaml")
    assert len(guesses_for_newcomers(model.predict(rows_of(JUNE[6])))) == 1
    moved = load_model(shutil.copytree(model.path, tmp_path / "moved"))
    assert moved.predict(rows_of(JUNE[7])) == model.predict(rows_of(JUNE[7]))
    with pytest.raises(DataError, match="holds its future"):
        moved.predict(rows_of(JUNE[6]))


def test_the_server_answers_rows_within_the_horizon_and_those_of_today(published):
    today = dt.datetime.now(dt.UTC).date()
    with Server(published / "spec.yaml") as server:

        def ask(time):
            return server.post({"instances": [{"user": "regular 1", "ts": time}]})

        fresh = server.predict([{"user": "regular 1"}])
        assert ask(f"{JUNE[7]}T23:59:59") == ask("7 Jun 2024") == (200, fresh)
        assert "history_date" not in fresh
        for day, cause in (
            (JUNE[6], "future"),
            (JUNE[8], "`horizon`"),
            (dt.date(2200, 1, 1), "`horizon`"),
        ):
            status, answer = ask(f"{day}T00:00:00")
            assert status == 400 and cause in answer["error"]
        status, late = ask(f"{today + dt.timedelta(days=1)}T00:00:00")
        assert (status, late["history_date"]) == (200, str(JUNE[6]))
        assert late["predictions"][0]["probability"] == fresh["predictions"][0]["probability"]


def test_lookups_are_refreshed_on_every_night_whose_data_allows_it(project, run_pipeline):
    spec = project / "spec.yaml"
    run_pipeline(spec, JUNE[7], until="monitor")
    assert lookups_date(project) == JUNE[7]

    write_plans(project, 3)
    with pytest.raises(DataError, match="The table plan has 3 rows"):
        run_pipeline(spec, JUNE[8])
    assert lookups_date(project) == JUNE[7]

    write_plans(project)
    (project / "broken.py").write_text("def build(*arguments):\n    raise ValueError('no')\n")
    model = {"file": "broken.py", "function": "build"}
    with pytest.raises(HeadraceError):
        run_pipeline(write_spec(project, **KEYS | {"model": model}), JUNE[8])
    assert lookups_date(project) == JUNE[8]


def test_an_old_date_keeps_its_delivered_scores(project, run_pipeline):
    spec = project / "spec.yaml"
    first = Path(run_pipeline(spec, JUNE[6]).scores)
    delivered = first.read_bytes()
    assert run_pipeline(spec, JUNE[7]).status == "published"
    assert not ran(run_pipeline(spec, JUNE[6]), "score") and first.read_bytes() == delivered
    assert ran(run_pipeline(spec, JUNE[6], rescore=True), "score")
    assert first.read_bytes() != delivered and lookups_date(project) == JUNE[7]
    assert len(guesses_for_newcomers(pq.read_table(first).to_pylist())) == 1

    write_rows(project / "data" / f"{JUNE[6]}.csv", rows_of(JUNE[6])[:-1])
    assert ran(run_pipeline(spec, JUNE[6]), "score")

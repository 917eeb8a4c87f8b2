"""Match rates, stale tables, changed tables and sampling, in real runs."""

import datetime as dt

import pytest

from pipeline_runtime import DataError
from pipeline_runtime.jobs.context import Reporter
from pipeline_runtime.orchestration import tasks
from pipeline_runtime.runs.record import RunOptions
from pipeline_runtime.spec import load_spec
from tests.support.pipelines import CLICKS, read_records, write_csv, write_days, write_spec

pytestmark = pytest.mark.slow

USERS = list(range(1, 200))


def write_users(path, users=USERS, score=1):
    write_csv(path, {"user": users, "score": [score] * len(users)})


def joining(folder, path, **keys):
    table = {
        "source": {"path": path},
        "columns": {"user": "int", "score": "float"},
        "key": ["user"],
    }
    features = CLICKS["features"] | {"users_score": {"op": "zscore"}}
    return write_spec(folder, tables={"users": table}, features=features, **keys)


def test_a_lost_match_stops_its_night_and_is_left_out_later_but_a_swing_is_not(
    tmp_path, run_pipeline
):
    days = write_days(tmp_path, days=8, rows=200)
    for number, day in enumerate([days[0] - dt.timedelta(days=1), *days]):
        write_users(tmp_path / "users" / f"{day}.csv", score=100**number)
    write_users(tmp_path / "users" / f"{days[5]}.csv", USERS[:20])
    spec = joining(tmp_path, "users/{date}.csv", window=6)
    assert run_pipeline(spec, days[5], until="enrich").warnings == ()
    with pytest.raises(DataError, match=r"users matches \d+% of the rows, and usually 100%"):
        run_pipeline(spec, days[6], until="enrich")
    assert [each.date for each in run_pipeline(spec, days[7], until="enrich").excluded] == [days[6]]
    run_pipeline(spec, days[6], until="enrich", force=True)
    assert run_pipeline(spec, days[7], until="enrich").excluded == ()


def test_a_stale_table_is_waited_for_and_warned_of(tmp_path, run_pipeline):
    days = write_days(tmp_path, days=8, rows=200)
    for day in days[:4]:
        write_users(tmp_path / "users" / f"{day}.csv")
    spec = joining(tmp_path, "users/{date}.csv", window=7)

    def is_ready(day):
        return tasks.is_ready(load_spec(spec), RunOptions(date=day), dt.timedelta(), Reporter())

    assert (is_ready(days[3]), is_ready(days[4])) == (True, False)
    warnings = "\n".join(run_pipeline(spec, days[7], until="enrich").warnings)
    assert f"nothing for {days[7]}; its newest is {days[3]}" in warnings
    assert "users is stale" in warnings


def test_an_undated_table_may_grow_but_changed_values_are_warned_of(tmp_path, run_pipeline):
    write_days(tmp_path, rows=200)
    spec, warnings = joining(tmp_path, "users.csv"), []
    for users, score in ((USERS[:150], 1), (USERS, 1), (USERS, 2)):
        write_users(tmp_path / "users.csv", users, score)
        warnings.append(run_pipeline(spec, until="enrich").warnings)
    assert warnings[:2] == [(), ()]
    assert "199 of its rows" in warnings[2][0] and "now see new values" in warnings[2][0]


def test_sampling_thins_training_negatives_alone_and_weights_them_up(tmp_path, run_pipeline):
    write_days(tmp_path)
    whole = run_pipeline(write_spec(tmp_path), until="check").rows
    result = run_pipeline(write_spec(tmp_path, sample={"negatives": 0.25}), until="materialize")
    rows, train = result.rows, read_records(result.records["train"])
    assert (rows.train + rows.sampled_out, len(train)) == (whole.train, rows.train)
    assert {(row["label"], row["label_weight"]) for row in train} == {(0, 4), (1, 1)}
    assert sum(row["label_weight"] for row in train) == pytest.approx(whole.train, rel=0.1)
    for split in ("validation", "test"):
        weights = [row["label_weight"] for row in read_records(result.records[split])]
        assert weights == [1] * getattr(whole, split)

"""Broken, stale and changed tables, late labels and sampling, in real runs."""

import datetime as dt
import shutil

import pytest

from pipeline_runtime import DataError
from pipeline_runtime.artifacts.run_record import RunOptions
from pipeline_runtime.orchestration import tasks
from pipeline_runtime.planning.plan import KINDS_READ, make_plan
from pipeline_runtime.runner.processes.context import Reporter
from pipeline_runtime.sources.discovery.partitions import find_partitions
from pipeline_runtime.spec import load_spec
from pipeline_runtime.store.store import Store
from tests.features.test_point_in_time import previewed
from tests.features.worlds import enriched_rows
from tests.support.pipelines import (
    CLICKS,
    click_rows,
    headrace,
    ran,
    read_records,
    write_csv,
    write_days,
    write_spec,
)

pytestmark = pytest.mark.slow

USERS = list(range(1, 200))


def write_users(path, users=USERS, score=1):
    write_csv(path, {"user": users, "score": [score] * len(users)})


def joining(folder, path, table_keys=None, **keys):
    table = {
        "source": {"path": path},
        "columns": {"user": "int", "score": "float"},
        "key": ["user"],
    }
    features = CLICKS["features"] | {"users_score": {"op": "zscore"}}
    return write_spec(
        folder, tables={"users": table | (table_keys or {})}, features=features, **keys
    )


def scores_by_day(spec, result):
    found = enriched_rows(spec, result)
    return {day: {row["users_score"] for row in rows} for day, rows in found.items()}


def test_a_broken_snapshot_stops_its_night_and_later_rows_get_the_last_good_one(
    tmp_path, run_pipeline
):
    days = write_days(tmp_path, days=8, rows=200)
    for number, day in enumerate([days[0] - dt.timedelta(days=1), *days]):
        write_users(tmp_path / "users" / f"{day}.csv", score=100**number)  # a swing is no break
    write_users(tmp_path / "users" / f"{days[5]}.csv", USERS[:6], 100**6)
    spec = joining(tmp_path, "users/{date}.csv", window=5)
    assert run_pipeline(spec, days[4], until="enrich").warnings == ()
    with pytest.raises(DataError, match=r"(?s)has 6 rows, and usually 199.*users.checks.volume"):
        run_pipeline(spec, days[5], until="enrich")
    later = run_pipeline(spec, days[7], until="enrich")
    assert later.excluded == () and scores_by_day(spec, later)[days[6]] == {100**5}

    run_pipeline(spec, days[5], until="enrich", force=True)
    with pytest.raises(DataError, match=r"users matches \d+% of the rows, and usually 100%"):
        run_pipeline(spec, days[6], until="enrich")
    assert [each.date for each in run_pipeline(spec, days[7], until="enrich").excluded] == [days[6]]
    run_pipeline(spec, days[6], until="enrich", force=True)
    assert run_pipeline(spec, days[7], until="enrich").excluded == ()


def test_a_run_plans_again_for_every_kind_of_artifact_that_planning_reads(tmp_path):
    kinds = set()

    class WatchedStore(Store):
        def find(self, kind, fingerprint):
            kinds.add(kind.name)
            return super().find(kind, fingerprint)

        def has(self, ref):
            kinds.add(ref.kind)
            return super().has(ref)

    days = write_days(tmp_path, days=5, rows=20)
    for day in days:
        write_users(tmp_path / "users" / f"{day}.csv")
    spec = load_spec(joining(tmp_path, "users/{date}.csv"))
    store = spec.open_store()
    make_plan(spec, days[-1], find_partitions(spec, days[-1], store), WatchedStore(store.root))
    assert kinds == KINDS_READ


def test_an_undated_table_is_held_to_the_version_before_it(tmp_path, run_pipeline):
    days = write_days(tmp_path, days=5, rows=200)
    spec, good = joining(tmp_path, "users.csv"), [10 + user % 7 for user in USERS]

    def night(users, scores):
        write_csv(tmp_path / "users.csv", {"user": users, "score": scores})
        return run_pipeline(spec, days[4], until="enrich")

    night(USERS, good)
    for users, scores, key in (
        (USERS[:3], good[:3], "volume"),
        ([user + 1000 for user in USERS], good, "match"),
        (USERS, [100 * score for score in good], "columns.score.scale"),
        (USERS, [None] * len(USERS), "columns.score.missing"),
        (USERS, [0] * len(USERS), "columns.score.constant"),
    ):
        with pytest.raises(DataError, match=f"`tables.users.checks.{key}`"):
            night(users, scores)
    assert night([*USERS, *range(500, 898)], good[::-1] + good * 2).status == "partial"


def test_old_rows_keep_the_version_of_an_undated_table_that_stood_on_their_day(
    tmp_path, run_pipeline
):
    days = write_days(tmp_path, days=6, rows=200)
    spec = joining(tmp_path, "users.csv")
    for day, score in ((days[3], 1), (days[4], 2), (days[5], 3)):
        write_users(tmp_path / "users.csv", score=score)
        night = run_pipeline(spec, day, until="enrich")
    assert night.warnings == () and ran(night, "enrich") == [None, str(days[5])]
    expected = {days[2]: {1}, days[3]: {1}, days[4]: {1}, days[5]: {2}}
    assert scores_by_day(spec, night) == expected
    assert {row["users_score"] for row in previewed(spec, days[4])} == {1}

    headrace("gc", spec, "--older-than", "0", check=True)
    again = run_pipeline(spec, days[5], until="enrich", backfill=True)
    assert scores_by_day(spec, again) == expected

    spec = joining(tmp_path, "users.csv", {"changes": "corrections"})
    corrected = scores_by_day(spec, run_pipeline(spec, days[5], until="enrich"))
    assert set.union(*corrected.values()) == {3}


def test_rows_whose_labels_were_lost_with_a_day_of_their_table_are_left_out(tmp_path, run_pipeline):
    days = write_days(tmp_path, days=14, rows=100)
    for day in days:
        users = [] if day in days[9:11] else USERS[day.day :: 6]
        events = {"user": users, "at": [f"{day} 23:00"] * len(users)}
        write_csv(tmp_path / "bought" / f"{day}.csv", events)
    columns = {"user": "int", "at": "timestamp"}
    table = {
        "source": {"path": "bought/{date}.csv"},
        "columns": columns,
        "key": "user",
        "time": "at",
    }
    label = {"from": "bought", "within": "1d", "task": "binary"}
    spec = write_spec(tmp_path, tables={"bought": table}, label=label, time="ts", window=10)
    with pytest.raises(DataError, match=f"table bought of {days[9]} has 0 rows"):
        run_pipeline(spec, days[9], until="enrich")
    later = run_pipeline(spec, days[13], until="enrich")
    assert [each.date for each in later.excluded] == days[8:11]
    assert "labels are not known" in later.excluded[0].reason

    shutil.copy(tmp_path / "bought" / f"{days[12]}.csv", tmp_path / "bought" / f"{days[13]}.csv")
    with pytest.raises(DataError, match=f"the same 31 rows as that of {days[12]}"):
        run_pipeline(spec, days[13], until="enrich")


def test_late_labels_need_a_delay_where_history_is_made_of_them(tmp_path, run_pipeline):
    days = write_days(tmp_path, days=8, rows=100)
    for day in days[-3:]:
        write_csv(tmp_path / "data" / f"{day}.csv", click_rows(day, 100) | {"click": [None] * 100})
    keys = {
        "window": 7,
        "history": {"past": {"by": ["user"], "of": "label", "stats": ["mean"], "over": ["2d"]}},
        "features": {"past_mean_2d": {"op": "zscore"}},
    }
    with pytest.raises(DataError, match=r"labels come late.*`label.delay: 3d`"):
        run_pipeline(write_spec(tmp_path, **keys), days[-1], until="enrich")
    spec = write_spec(tmp_path, **keys, label=CLICKS["label"] | {"delay": "3d"})
    assert run_pipeline(spec, days[-1], until="enrich").rows.immature == 300


def test_preview_leaves_out_of_history_the_days_that_a_run_does(tmp_path, run_pipeline, children):
    days = write_days(tmp_path, days=7, rows=200)
    rows = click_rows(days[4], 200)
    cents = [price and 100 * price for price in rows["price"]]
    write_csv(tmp_path / "data" / f"{days[4]}.csv", rows | {"price": cents})
    history = {"paid": {"by": ["category"], "of": "price", "stats": ["max"], "over": ["3d"]}}
    spec = write_spec(tmp_path, history=history, features={"paid_max_3d": {"op": "zscore"}})
    shown = [row["paid_max_3d"] for row in previewed(spec, days[6], children)]
    trained = enriched_rows(spec, run_pipeline(spec, days[6], until="enrich"))[days[6]]
    assert shown == [row["paid_max_3d"] for row in trained] and max(shown) < 1000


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

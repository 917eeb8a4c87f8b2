"""`entities` from night to night: late events, a growing export, and a spec that is edited."""

import pyarrow.parquet as pq
import pytest

from pipeline_runtime import DataError, load_model
from tests.features import worlds
from tests.features.events import DAY, DAYS, NEXT
from tests.features.test_entities import previewed
from tests.support.pipelines import ran, write_csv, write_spec

pytestmark = pytest.mark.slow

SPEC = {
    "source": {"path": "data/{date}.csv"},
    "columns": {"user": "int", "shop": "int", "ts": "timestamp"},
    "time": "ts",
    "entities": {"by": ["user"], "every": "3d", "active": "5d"},
    "window": None,
    "split": None,
    "checks": "off",
    "history": {"visits": {"stats": ["count"], "over": ["9d"]}},
    "features": {"visits_*": {"op": "log"}},
    "label": {"next": f"{NEXT}d", "task": "binary"},
    "model": {"kind": "trees", "ensemble": 1, "params": {"num_iterations": 10}},
}
# One user in two comes daily, and the others every eighth day.
VISITS = [
    (u, day) for n, day in enumerate(DAYS) for u in range(80) if u % 2 or (u // 2 + n) % 8 == 0
]


def write_visits(path, visits):
    users, days = zip(*visits, strict=True)
    write_csv(path, {"user": users, "shop": [1] * len(users), "ts": [f"{d} 12:00" for d in days]})


def write_each_day(folder):
    for day in DAYS:
        write_visits(folder / f"data/{day}.csv", [each for each in VISITS if each[1] == day])


def test_late_rows_of_the_labels_table_count_whichever_nights_have_run(tmp_path, run_pipeline):
    """The table begins with the source, which is less than a window ago."""
    write_each_day(tmp_path)
    arrivals = [(user, day, day + 2 * (user % 3 == 0) * DAY) for user, day in VISITS]
    for day in DAYS:
        write_visits(tmp_path / f"paid/{day}.csv", [(u, d) for u, d, on in arrivals if on == day])
    paid = {"source": {"path": "paid/{date}.csv"}, "key": ["user"], "time": "ts"}
    keys = {
        "tables": {"paid": paid | {"columns": {"user": "int", "ts": "timestamp"}}},
        "label": {"next": f"{NEXT}d", "from": "paid", "stat": "count", "task": "regression"},
    }
    spec = write_spec(tmp_path, **SPEC | keys)
    run_pipeline(spec, DAYS[-5], until="enrich")
    found = worlds.enriched_rows(spec, run_pipeline(spec, DAYS[-1], until="enrich"))
    mature = {day: rows for day, rows in found.items() if rows and day <= DAYS[-NEXT]}
    assert len(mature) > 5
    for cutoff, rows in [*mature.items(), (DAYS[9], previewed(spec, DAYS[9]))]:
        known = [u for u, day, on in arrivals if 0 <= (day - cutoff).days < NEXT and on <= DAYS[-1]]
        assert [row["label"] for row in rows] == [known.count(row["user"]) for row in rows]


def test_events_that_are_too_late_are_rejected(tmp_path, run_pipeline):
    write_each_day(tmp_path)
    write_visits(tmp_path / f"data/{DAYS[-1]}.csv", [(n, DAYS[-1 - n % 2 * 10]) for n in range(40)])
    with pytest.raises(DataError, match=r"(?s)20 of .*over 7 days before its partition"):
        run_pipeline(write_spec(tmp_path, **SPEC), DAYS[-1], until="enrich")


def test_a_growing_export_and_an_edited_spec_leave_the_scores_to_the_live_model(
    tmp_path, run_pipeline
):
    keys = SPEC | {"source": {"path": "all.csv"}, "score": {"output": "scores/{date}"}}
    spec, first = write_spec(tmp_path, **keys), DAYS[-3]
    write_visits(tmp_path / "all.csv", [each for each in VISITS if each[1] <= first])
    delivered = pq.read_table(run_pipeline(spec, first).scores)

    write_visits(tmp_path / "all.csv", VISITS)
    edits = {"entities": keys["entities"] | {"by": ["shop", "user"]}, "timezone": "Asia/Tokyo"}
    edited = run_pipeline(write_spec(tmp_path, **keys | edits), DAYS[-1])
    assert edited.status == "held" and "none of the same test predictions" in edited.reason
    scores = pq.read_table(edited.scores).to_pylist()
    served = load_model(spec).predict([{"user": row["user"]} for row in scores])
    assert [e["probability"] for e in scores] == pytest.approx([e["probability"] for e in served])

    again = run_pipeline(write_spec(tmp_path, **keys), first, publish=False)
    assert not ran(again, "score") and pq.read_table(again.scores) == delivered

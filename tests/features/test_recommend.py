"""`task: recommend`, on a log in which each customer buys from the items of one taste."""

import datetime as dt
import json
import random
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from pipeline_runtime import DataError, SpecError, load_model
from pipeline_runtime.artifacts.judgement import JUDGEMENT
from pipeline_runtime.artifacts.lookups import LOOKUPS
from pipeline_runtime.artifacts.model import gated
from pipeline_runtime.monitoring.performance import days as monitored
from pipeline_runtime.objectives.recommend import best
from pipeline_runtime.registry import entries, promotion, releases
from pipeline_runtime.runner.gc.collector import collect
from pipeline_runtime.runner.processes.context import JobContext, Reporter
from pipeline_runtime.runner.steps.enrich import MakeLookups
from pipeline_runtime.runner.steps.lookups import catch_up
from pipeline_runtime.spec import load_spec
from tests.features import worlds
from tests.features.test_entities import previewed
from tests.support.pipelines import headrace, write_csv, write_spec
from tests.support.server import Server

DAY = dt.timedelta(days=1)
DAYS = [dt.date(2024, 5, 5) + n * DAY for n in range(31)]  # the first is a cut-off's
FIRST, K, NEXT = DAYS[23], 4, 4
SPEC = {
    "columns": {"customer": "int", "item": "string", "ts": "timestamp", "kind": "string"},
    "time": "ts",
    "entities": {"by": ["customer"], "every": "4d", "active": "8d"},
    "window": None,
    "split": None,
    "checks": "off",
    "tables": {
        "items": {
            "source": {"path": "items.csv"},
            "columns": {"item": "string", "price": "float"},
            "key": ["item"],
        }
    },
    "history": {"pair": {"by": ["customer", "item"], "stats": ["count"], "over": ["3d"]}},
    "features": {"items_price": {"op": "log"}, "pair_*": {"op": "log"}},
    "label": {"next": f"{NEXT}d", "of": "item", "task": "recommend", "k": K},
    "score": {"output": "scores/{date}"},
}
ITEMS = [f"i{n}" for n in range(90)]


def draw():
    rng, log = random.Random(0), []
    for day in DAYS:
        for customer in (each for each in range(120) if rng.random() < 0.3):
            taste = ITEMS[customer % 6 :: 6]
            for item in {*rng.choices(taste, [2 ** (-n / 4) for n in range(15)], k=2)}:
                log.append((customer, item, day, rng.choice(["view", "buy"])))
    return [
        *sorted(log, key=lambda each: each[:3]),
        *((n, "new", DAYS[-1], "buy") for n in range(9)),
    ]


LOG = draw()


def write(folder, **keys):
    for day in DAYS:
        rows = [each for each in LOG if each[2] == day]
        columns = {name: [row[at] for row in rows] for at, name in enumerate(SPEC["columns"])}
        write_csv(folder / "data" / f"{day}.csv", columns)
    write_csv(folder / "items.csv", {"item": ITEMS, "price": list(range(len(ITEMS)))})
    return write_spec(folder, **SPEC | keys)


def items_of(customer, first, end, kinds=("view", "buy")):
    return {e[1] for e in LOG if e[0] == customer and first <= e[2] < end and e[3] in kinds}


def ndcg(lists, wanted):
    gains = 1 / np.log2(np.arange(K) + 2)
    found = (sum(gains[[item in wanted[c] for item in lists[c]]]) for c in wanted)
    return np.mean([f / gains[: len(wanted[c])].sum() for f, c in zip(found, wanted, strict=True)])


def test_of_equal_scores_the_earlier_candidate_wins():
    places, ranks = best(np.array([7, 7, 7, 3, 3]), np.array([0.5, 0.9, 0.5, 0.1, 0.1]), 2)
    assert (places.tolist(), ranks.tolist()) == ([3, 4, 1, 0], [0, 1, 0, 1])


def test_preview_shows_each_label_as_a_list(tmp_path):
    label, cutoff = SPEC["label"] | {"repeats": False, "where": "kind = 'buy'"}, DAYS[8]
    rows = previewed(write(tmp_path, label=label), cutoff)
    for row in rows:
        had = items_of(row["customer"], DAYS[0], cutoff, ["buy"])
        assert (
            set(row["label"])
            == items_of(row["customer"], cutoff, cutoff + NEXT * DAY, ["buy"]) - had
        )
    assert any(row["label"] for row in rows)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"label": SPEC["label"] | {"of": "customer"}}, "column that names the item"),
        ({"label": SPEC["label"] | {"of": "ts"}}, "a string or an int"),
        ({"label": {"next": "4d", "task": "binary", "k": 5}}, "belong to `task: recommend`"),
        ({"features": {"items_wanted": {"op": "log"}}}, "made from the label"),
        ({"features": {"kind": {"op": "vocabulary"}}}, "belongs to single events"),
    ],
)
def test_unsound_specs_are_refused(tmp_path, keys, message):
    with pytest.raises(SpecError, match=message):
        load_spec(write_spec(tmp_path, **SPEC | keys))


@pytest.fixture(scope="module")
def spec(tmp_path_factory):
    return write(tmp_path_factory.mktemp("orders"))


@pytest.fixture(scope="module")
def first(spec, run_pipeline):
    return run_pipeline(spec, FIRST)


def lists_of(spec, customers):
    answers = load_model(spec).predict([{"customer": each} for each in customers])
    return {each["customer"]: each["prediction"] for each in answers}


@pytest.mark.slow
def test_rows_hold_what_was_known_and_metrics_are_over_all_items(spec, first):
    from training.export.exported import Exported

    found = {day: rows for day, rows in worlds.enriched_rows(spec, first).items() if rows}
    for cutoff, rows in found.items():
        for row in rows[::97]:
            days = {e[2] for e in LOG if e[:2] == (row["customer"], row["item"]) and e[2] < cutoff}
            wanted = items_of(row["customer"], cutoff, cutoff + NEXT * DAY)
            assert (row["own_days"], row["label"]) == (len(days), row["item"] in wanted)
            assert row["items_wanted"] == len(wanted)
            assert row["pair_count_3d"] == sum((cutoff - day).days <= 3 for day in days)
    (cutoff, rows), store = max(found.items()), load_spec(spec).open_store()
    export = Exported(gated(releases.model_of(store, releases.latest(store))).path("saved_model"))
    scores = export.predict_as_of(pa.Table.from_pylist(rows))["probability"]
    lists = {}
    for at in np.argsort(-scores, kind="stable"):
        lists.setdefault(rows[at]["customer"], []).append(rows[at]["item"])
    wanted = {each: items_of(each, cutoff, cutoff + NEXT * DAY) for each in lists}
    own = ndcg({each: items[:K] for each, items in lists.items()}, wanted)
    assert first.metrics["test"]["ndcg"] == pytest.approx(own)
    assert list(first.metrics["test"]) == ["ndcg", "recall", "catalog_coverage"]


@pytest.mark.slow
def test_it_beats_popularity_and_the_report_shows_the_rivals(spec, first):
    store = load_spec(spec).open_store()
    verdict = entries.verdict_of(store, releases.latest(store).live.model)
    assert (first.status, [rule.name for rule in verdict.rules]) == (
        "published",
        ["Beats recent popularity"],
    )
    rivals = store.get(JUDGEMENT, verdict.judgement).facts.curves.rivals
    assert first.metrics["test"]["ndcg"] > 2 * rivals["recently popular"]["ndcg"]
    page = Path(first.report).read_text()
    assert all(words in page for words in (*rivals, "A few lists", "catalog coverage"))


@pytest.mark.slow
def test_every_route_gives_the_same_lists(spec, first, tmp_path):
    scores = pq.read_table(first.scores).to_pylist()
    assert {row["customer"] for row in scores} == {
        e[0] for e in LOG if 0 <= (FIRST - e[2]).days < 8
    }
    customers = [row["customer"] for row in scores[:5]]
    lists = lists_of(spec, [*customers, 999])
    assert [lists[each] for each in customers] == [row["prediction"] for row in scores[:5]]
    assert all(int(item[1:]) % 6 == each % 6 for each in customers for item in lists[each])
    assert all(row["scores"] == sorted(row["scores"], reverse=True) for row in scores)
    recent = [
        sum(0.5 ** ((FIRST - e[2]).days / 7) for e in LOG if e[1] == i and e[2] <= FIRST)
        for i in ITEMS
    ]
    assert lists[999] == [ITEMS[at] for at in np.argsort(recent)[::-1][:K]]
    asked = write_csv(tmp_path / "asked.csv", {"customer": list(lists)})
    printed = [json.loads(line) for line in headrace("predict", spec, asked).stdout.splitlines()]
    assert {row["customer"]: row["prediction"] for row in printed} == lists
    with Server(spec) as server:
        answers = server.predict([{"customer": each} for each in lists])["predictions"]
    assert [(a["prediction"], a["scores"]) for a in answers] == [
        (p["prediction"], p["scores"]) for p in printed
    ]
    with pytest.raises(DataError, match="Leave the row's time out"):
        load_model(spec).predict([{"customer": 1, "ts": str(DAYS[20])}])


@pytest.mark.slow
def test_too_many_lists_are_refused_before_training(spec, first, monkeypatch):
    from beam_jobs.enrich import lookups

    loaded = load_spec(spec)
    store = loaded.open_store()
    served = store.get(LOOKUPS, releases.served_by(store, releases.latest(store)).recipe.lookups)
    ref = LOOKUPS.ref(served.recipe).model_copy(update={"fingerprint": "0" * 64})
    monkeypatch.setattr(lookups, "MOST_ITEMS", 10)
    with pytest.raises(DataError, match=r"120 entities with lists of 4.*Lower `label.k`"):
        lookups.make_lookups(JobContext(loaded, store, Reporter()), MakeLookups(ref=ref))


@pytest.mark.slow
def test_later_nights_are_judged_monitored_and_know_new_items_after_a_rollback(
    spec, first, run_pipeline, children
):
    last, loaded = run_pipeline(spec, DAYS[-1]), load_spec(spec)
    store = loaded.open_store()
    assert last.status == "published"
    assert (
        "for the live model, in the same"
        in entries.verdict_of(store, releases.latest(store).live.model).reason
    )
    (day,) = monitored.read(store, None)
    assert (day.date, day.scoring.day.skill) == (DAYS[24], day.scoring.day.metrics["ndcg"])
    change = promotion.rollback(store, None, actor="tester", reason="")
    catch_up(loaded, store, change, Reporter(), children)
    list(collect(store, older_than=0, keep=1, dry_run=False))
    assert releases.latest(store).live.date == FIRST
    assert load_model(spec)._export.card.lookups_date == DAYS[-1]
    assert "new" in {item for items in lists_of(spec, range(120)).values() for item in items}


@pytest.mark.slow
def test_without_repeats_a_network_learns_night_by_night(tmp_path, run_pipeline):
    keys = {"label": SPEC["label"] | {"repeats": False}, "gate": "off", "score": None}
    keys |= {
        "training": {"incremental": True, "epochs": 1},
        "model": {"hidden": [8], "ensemble": 1},
    }
    spec = write(tmp_path, **keys)
    run_pipeline(spec, FIRST, backfill=True)
    assert run_pipeline(spec, DAYS[27]).status == "published"
    store = load_spec(spec).open_store()
    assert releases.model_of(store, releases.latest(store)).recipe.increment.new == (
        f"cut-off/{DAYS[16]}",
    )
    for customer, items in lists_of(spec, range(120)).items():
        assert len(items) == K and items_of(customer, DAYS[0], DAYS[28]).isdisjoint(items)

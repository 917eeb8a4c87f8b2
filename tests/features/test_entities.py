"""Rows and labels that are made from events, against plain Python and in real exports."""

import datetime as dt
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from typer.testing import CliRunner

from pipeline_runtime import DataError, SpecError
from pipeline_runtime.artifacts.dataset import Dataset
from pipeline_runtime.artifacts.model import MODEL
from pipeline_runtime.cli.app import build_app
from pipeline_runtime.features.history import windows
from pipeline_runtime.monitoring.performance import days as monitored
from pipeline_runtime.registry import promotion, releases
from pipeline_runtime.registry.live import live_model_path
from pipeline_runtime.runner.gc.collector import collect
from pipeline_runtime.runner.processes.context import Reporter
from pipeline_runtime.runner.steps.lookups import catch_up
from pipeline_runtime.sources.parsing.columns import arrow_type
from pipeline_runtime.spec import load_spec
from tests.features import events, worlds
from tests.features.events import DAY, DAYS, NEXT
from tests.support.pipelines import ran, write_csv

SPEND = {"next": f"{NEXT}d", "of": "amount", "stat": "mean", "task": "regression"}


def previewed(spec, day):
    result = CliRunner().invoke(
        build_app(), ["preview", str(spec), "--date", str(day), "--limit", "0"]
    )
    assert result.exit_code == 0, result.exception
    return [json.loads(line) for line in result.stdout.splitlines()]


def assert_rows(log, cutoff, rows, *, is_mature):
    assert sorted(row["user"] for row in rows) == events.active(log, cutoff)
    for row in rows:
        wanted = events.features(log, cutoff, row["user"])
        assert {name: row[name] for name in wanted} == worlds.close(wanted), (cutoff, row["user"])
        label = int(bool(events.following(log, cutoff, row["user"])))
        assert row["label"] == (label if is_mature else None), (cutoff, row["user"])


@pytest.mark.parametrize("seed", range(4))
def test_rows_labels_and_features_equal_brute_force(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(windows, "ENTRIES_AT_ONCE", 20 + 500 * (seed % 2))
    log = events.draw(seed)
    spec = events.write(tmp_path, log)
    for day in (DAYS[9 + seed], DAYS[15 + seed], DAYS[-NEXT], DAYS[-NEXT + 1]):
        rows = previewed(spec, day)
        assert_rows(log, day, rows, is_mature=day <= DAYS[-NEXT])
        assert {dt.datetime.fromisoformat(row["ts"]) for row in rows} == {worlds.midnight(day)}


def test_a_label_takes_any_statistic_and_is_missing_where_that_is(tmp_path):
    log, cutoff = events.draw(5), DAYS[16]
    spec = events.write(tmp_path, log, label=SPEND | {"where": "item <> 1"})
    found = {row["user"]: row["label"] for row in previewed(spec, cutoff)}
    for user, label in found.items():
        own = [e for e in events.following(log, cutoff, user) if e["item"] not in (1, None)]
        amounts = [each["amount"] for each in own if each["amount"] is not None]
        assert label == (pytest.approx(sum(amounts) / len(amounts)) if amounts else None)
    assert None in found.values() and any(found.values())


def test_the_time_and_the_label_may_come_from_tables(tmp_path):
    days = [DAYS[0] + n * DAY for n in (0, 2, 4, 9)]
    write_csv(tmp_path / "races.csv", {"id": [1, 2, 3, 4], "date": days})
    write_csv(tmp_path / "results.csv", {"race": [1, 1, 2, 3, 4], "driver": list("abaab")})
    write_csv(tmp_path / "fines.csv", {"who": ["b", "a"], "on": days[2:]})
    tables = {
        "races": {"columns": {"id": "int", "date": "timestamp"}, "key": {"id": "race"}},
        "fines": {
            "columns": {"who": "string", "on": "timestamp"},
            "key": {"who": "driver"},
            "time": "on",
        },
    }
    keys = {
        "source": {"path": "results.csv"},
        "columns": {"race": "int", "driver": "string"},
        "time": "races_date",
        "tables": {name: {"source": {"path": f"{name}.csv"}, **tables[name]} for name in tables},
        "entities": {"by": "driver"},
        "history": {"starts": {"stats": ["count", "days_since"], "over": ["7d"]}},
        "features": {"starts_*": {"op": "log"}},
        "label": {"next": "3d", "from": "fines", "task": "binary"},
    }
    spec = events.write(tmp_path, {}, **keys, where=None, derive=None)
    found = [[*row.values()][2:] for row in previewed(spec, days[1] + DAY)]
    assert found == [[2, 1, 0], [1, 3, 1]]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"features": {"amount": {"op": "log"}}}, "belongs to single events"),
        ({"features": {"items_kind": {"op": "vocabulary"}}}, "belongs to single events"),
        ({"features": {"user": {"op": "hash"}}}, "needs a feature that is made from `history`"),
        ({"features": {"spent_*": {"op": "log"}}}, "matches no column"),
        ({"label": {"column": "units", "task": "binary"}}, "give `next`"),
        ({"label": SPEND | {"stat": None}}, "give `stat`"),
        ({"label": SPEND | {"task": "binary"}}, "give `above`"),
        ({"entities": None}, "needs `entities`"),
        ({"horizon": "7d"}, "Entities use `label.next`"),
        ({"derive": {"decade": "a + 1", "a": "decade + 1"}}, "form a cycle: decade needs a needs"),
        ({"derive": {"decade": "toys_count_6d"}}, "depends on 'toys_count_6d'"),
        (
            {
                "derive": events.SPEC["derive"] | {"twice": "label * 2"},
                "features": {"twice": {"op": "log"}},
            },
            "made from the label",
        ),
    ],
)
def test_unsound_specs_are_refused(tmp_path, keys, message):
    with pytest.raises(SpecError, match=message):
        load_spec(events.write(tmp_path, {}, **keys))


@pytest.mark.slow
def test_too_little_data_for_the_span_is_refused(tmp_path, run_pipeline):
    spec = events.write(tmp_path, {d: rows for d, rows in events.draw(0).items() if d <= DAYS[9]})
    with pytest.raises(DataError, match=r"too little data for a label of the next 4 days.*19 days"):
        run_pipeline(spec, DAYS[9], until="enrich")


@pytest.mark.slow
def test_a_cut_off_that_lost_a_days_events_is_left_out(tmp_path, run_pipeline):
    source = events.SPEC["source"] | {"exclude": [str(DAYS[8])]}
    spec = events.write(tmp_path, events.draw(0), source=source)
    result = run_pipeline(spec, DAYS[-1], until="enrich")
    assert [w for w in result.warnings if f"the events of {DAYS[8]} are left out" in w]
    assert {row["label"] for row in previewed(spec, DAYS[7])} == {None}


LOG = events.draw(11, users=30)
SERVED = {
    "training": {"epochs": 1},
    "model": {"hidden": [4], "ensemble": 1},
    "gate": "off",
    "score": {"output": "scores/{date}"},
}
FIRST = DAYS[-7]


@pytest.fixture(scope="module")
def spec(tmp_path_factory):
    return events.write(tmp_path_factory.mktemp("events"), LOG, **SERVED)


@pytest.fixture(scope="module")
def first(spec, run_pipeline):
    return run_pipeline(spec, FIRST)


def assert_serves(path, cutoff):
    from training.export.exported import Exported

    export, users = Exported(path), [*events.active(LOG, cutoff), "nobody"]
    assert list(export.card.inputs) == ["user"]
    for user, row in zip(
        users, export.made_columns(pa.table({"user": users})).to_pylist(), strict=True
    ):
        assert row == worlds.close(events.features(LOG, cutoff, user)), user
    return export


@pytest.mark.slow
def test_a_run_trains_on_those_rows_and_no_label_reaches_into_a_held_out_span(spec, first):
    known = {day: rows for day, rows in LOG.items() if day <= FIRST}
    found = worlds.enriched_rows(spec, first)
    assert [day for day, rows in found.items() if rows] == events.cutoffs(known, FIRST)
    for cutoff, rows in found.items():
        assert_rows(known, cutoff, rows, is_mature=cutoff + (NEXT - 1) * DAY <= FIRST)
    store = load_spec(spec).open_store()
    model = store.get(MODEL, releases.latest(store).live.model)
    partitions = Dataset.open(store, model.facts.dataset).partitions
    assert [each.role for each in partitions][-5:] == ["train", "gap", "validation", "gap", "test"]
    counts = dict(first.rows)
    assert counts.pop("read") == sum(counts.values()) == sum(map(len, found.values()))
    assert first.rows.immature and first.rows.gap and model.facts.final_fit


@pytest.mark.slow
def test_a_request_needs_only_the_key_and_every_active_entity_is_scored(first):
    export, scores = assert_serves(first.live, FIRST + DAY), pq.read_table(first.scores)
    assert sorted(scores["user"].to_pylist()) == events.active(LOG, FIRST + DAY)
    served = export.predict(scores.select(["user"]))["probability"]
    assert scores["probability"].to_pylist() == pytest.approx(served.tolist(), abs=1e-6)


@pytest.mark.slow
def test_a_past_cut_off_is_scored_as_it_was_trained(spec, first):
    from pipeline_runtime import load_model
    from training.export.exported import Exported

    cutoff, rows = [*worlds.enriched_rows(spec, first).items()][-2]
    export, noon = Exported(first.live), (worlds.midnight(cutoff) + DAY / 2).isoformat()
    types = pa.schema({r.column: arrow_type(r.declared) for r in export.schema.inputs})
    trained = export.predict_as_of(pa.Table.from_pylist(rows, types))["probability"]
    answers = load_model(spec).predict([{"user": row["user"], "ts": noon} for row in rows])
    assert [each["probability"] for each in answers] == pytest.approx(trained.tolist(), abs=1e-6)


@pytest.mark.slow
def test_later_nights_are_monitored_and_survive_a_rollback_and_gc(
    spec, first, run_pipeline, children
):
    last = run_pipeline(spec, DAYS[-1])
    store = load_spec(spec).open_store()
    assert ran(last, "ingest") == [str(day) for day in LOG if day > FIRST]
    assert len(ran(last, "enrich")) < len(events.cutoffs(LOG, DAYS[-1]))
    matured = [day for day in events.cutoffs(LOG, DAYS[-NEXT]) if day > FIRST]
    assert [each.date for each in monitored.read(store, None)] == matured != []
    assert not [each for each in last.warnings if "could not" in each]
    change = promotion.rollback(store, None, actor="tester", reason="")
    catch_up(load_spec(spec), store, change, Reporter(), children)
    list(collect(store, older_than=0, keep=1, dry_run=False))
    assert releases.latest(store).live.date == FIRST
    assert_serves(live_model_path(store), DAYS[-1] + DAY)

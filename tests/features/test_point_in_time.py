"""Every join and statistic against plain Python, on seeded random data."""

import copy
import datetime as dt
import functools
import json
import random

import pyarrow as pa
import pytest

from pipeline_runtime import DataError
from pipeline_runtime.artifacts.enriched import ENRICHED
from pipeline_runtime.artifacts.row_files import plain_table, read_rows, write_table
from pipeline_runtime.artifacts.rows import ROWS, RowFile
from pipeline_runtime.features.brute_force import history as brute_history
from pipeline_runtime.features.brute_force.rows import Question, work_out
from pipeline_runtime.features.history import windows
from pipeline_runtime.features.preview import Previewer
from pipeline_runtime.runner.steps.side_run import days_left_out
from pipeline_runtime.sources.preview import preview
from pipeline_runtime.spec import load_spec
from pipeline_runtime.spec.enrichment import DAYS_AHEAD
from tests.features import events, worlds
from tests.features.worlds import DAY, DAYS, HOUR, MADE, assert_as_expected
from tests.support.pipelines import ran, write_csv


def previewed(spec_path, day, children=None):
    spec, lines = load_spec(spec_path), []

    def enriching(date):
        store = spec.open_store()
        left_out = functools.partial(days_left_out, spec, store, children)
        return Previewer(spec, date, is_scored=False, store=store, left_out=left_out)

    preview(spec, day=day, output=lines.append, warn=lambda _: None, enriching=enriching)
    return [json.loads(line) for line in "".join(lines).splitlines()]


def assert_verify_agrees(spec_path):
    """Its brute force gives every stored row the columns that the row has."""
    store = load_spec(spec_path).open_store()
    for enriched in store.artifacts(ENRICHED):
        recipe = enriched.recipe
        typed = store.get(ROWS, recipe.rows)
        for own, made in zip(typed.facts.row_files, enriched.facts.row_files, strict=True):
            rows = plain_table(read_rows([typed.path(own.name), enriched.path(made)]))
            given = rows.select([*recipe.rules.given, *{DAYS_AHEAD} & {*rows.column_names}])
            (found,) = work_out(store, [Question(recipe, recipe.states, given)])
            stored = rows.select(found.column_names).to_pylist()
            assert found.to_pylist() == [*map(worlds.close, stored)]


def kept(rows):
    return [row for row in rows if row["amount"] != 3]


@pytest.mark.parametrize("seed", range(6))
def test_joins_and_statistics_equal_brute_force(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(windows, "ENTRIES_AT_ONCE", 5 + 40 * (seed % 2))
    world = worlds.draw(seed)
    spec = worlds.write(tmp_path, world)
    for day in (day for day in DAYS[seed % 2 :: 2] if day in world["data"]):
        assert_as_expected(world, day, kept(world["data"][day]), previewed(spec, day))


@pytest.mark.parametrize("seed", range(6))
def test_nothing_that_was_not_yet_known_changes_a_row(tmp_path, seed):
    rng, world, other = random.Random(seed), worlds.draw(seed), worlds.draw(seed + 100)
    day = rng.choice([day for day in DAYS[4:] if world["data"].get(day)])
    row = next(row for row in kept(world["data"][day]) if row["ts"] and row["user"])
    today, changed = worlds.day_of(row["ts"]), copy.deepcopy(world)
    for folder in ("data", "snap"):
        changed[folder] = {d: rows for d, rows in changed[folder].items() if d < today}
        changed[folder] |= {d: rows for d, rows in other[folder].items() if d >= today}
    changed["data"][day] = [row | {"y": 1 - (row["y"] or 0)}, *other["data"].get(day, [])]
    for earlier in (today - DAY, today - 2 * DAY):  # their labels are still to come
        for each in changed["data"].get(earlier, ()):
            each["y"] = rng.randrange(2)
    for each in (each for rows in changed["log"].values() for each in rows):
        if each["at"] + HOUR > row["ts"] and each["at"] > worlds.midnight(today):
            each["v"] = -1
    before = previewed(worlds.write(tmp_path / "a", world), day)[
        kept(world["data"][day]).index(row)
    ]
    after = previewed(worlds.write(tmp_path / "b", changed), day)[0]
    assert [after[name] for name in MADE] == [before[name] for name in MADE]


def test_a_key_with_two_different_rows_is_refused_with_both_lines(tmp_path):
    spec = worlds.write(tmp_path, worlds.draw(0))
    write_csv(tmp_path / "shops.csv", {"shop": [1, 2, 1], "region": ["n", "s", "w"]})
    with pytest.raises(
        DataError, match=r"shop 1.*region: shops.csv, line 2, and shops.csv, line 4"
    ):
        previewed(spec, DAYS[-1])


@pytest.mark.slow
def test_nights_give_what_a_rebuild_gives_and_redo_only_what_depends(tmp_path, run_pipeline):
    world = worlds.draw(7)
    spec = worlds.write(tmp_path, world)
    run_pipeline(spec, DAYS[-2], until="enrich")
    night = run_pipeline(spec, DAYS[-1], until="enrich")
    assert {key.rpartition("/")[2] for key in ran(night, "ingest")} == {str(DAYS[-1])}
    assert ran(night, "enrich") == [None, str(DAYS[-1])]
    found = worlds.enriched_rows(spec, night)
    for day, rows in found.items():
        assert_as_expected(world, day, world["data"][day], rows)
    rebuilt = run_pipeline(spec, DAYS[-1], until="enrich", store=tmp_path / "other")
    assert worlds.enriched_rows(spec, rebuilt, tmp_path / "other") == found
    counts = dict(night.rows)
    assert counts.pop("read") == sum(counts.values()) == sum(map(len, found.values()))
    young = kept(row for day in DAYS[-2:] for row in world["data"].get(day, ()))
    assert (night.rows.immature, night.rows.filtered > 0) == (len(young), True)

    def row_days(day):
        return {day} | {worlds.day_of(row["ts"]) for row in world["data"][day] if row["ts"]}

    late = next(day for day in DAYS[3:] if day not in world["snap"])
    write_csv(tmp_path / "snap" / f"{late}.csv", {"k": ["a"], "v": [1]})
    following = min((day for day in world["snap"] if day > late), default=DAYS[-1])
    see_it = [str(day) for day in found if any(late < each <= following for each in row_days(day))]
    again = run_pipeline(spec, DAYS[-1], until="enrich")
    assert (ran(again, "ingest"), list(filter(None, ran(again, "enrich")))) == (
        [f"snap/{late}"],
        see_it,
    )


@pytest.mark.slow
@pytest.mark.parametrize("value", [{}, {"column": "v", "task": "regression", "absent": -1}])
def test_labels_come_from_a_table_once_they_are_known(tmp_path, run_pipeline, value):
    world = worlds.draw(3)
    spec = worlds.write(
        tmp_path,
        world,
        tables={"events": {"source": worlds.dated("log"), **worlds.TIMED}},
        history={"rate": {"by": ["user"], "of": "label", "stats": ["sum"], "over": ["2d"]}},
        derive=None,
        features={"rate_sum_2d": {"op": "zscore"}},
        label={"from": "events", "within": "26h", "task": "binary", **value},
    )
    log = sorted((each for rows in world["log"].values() for each in rows), key=lambda e: e["at"])

    def label(row):
        if row["ts"] is None:
            return None
        own = (each for each in log if row["user"] and each["k"] == row["user"])
        after = [e["v"] for e in own if dt.timedelta() < e["at"] - row["ts"] <= 26 * HOUR]
        return [*after, -1][0] if value else int(bool(after))

    result = run_pipeline(spec, DAYS[-1], until="enrich")
    for day, rows in worlds.enriched_rows(spec, result).items():
        labels = [row["events_v" if value else "in_events"] for row in rows]
        assert labels == [label(row) if day <= DAYS[-3] else None for row in world["data"][day]]
        for row in (row for row in rows if row["user"]):
            today = worlds.day_of(row["ts"]) if row["ts"] else day
            earlier = kept(e for n in (3, 4) for e in world["data"].get(today - n * DAY, ()))
            assert row["rate_sum_2d"] == sum(
                label(e) or 0 for e in earlier if e["user"] == row["user"]
            )
    assert result.rows.train and result.rows.immature
    assert_verify_agrees(spec)


@pytest.mark.slow
def test_an_undated_source_has_history_by_its_times(tmp_path, run_pipeline):
    world = worlds.draw(4)
    world["data"] = {
        day: [row for row in rows if row["ts"] and worlds.day_of(row["ts"]) == day]
        for day, rows in world["data"].items()
    }
    names = [name for name in MADE if name.startswith(("spend", "ever"))]
    spec = worlds.write(
        tmp_path,
        world,
        source={"path": "data/*.csv"},
        window=None,
        tables={"ever": worlds.SPEC["tables"]["ever"]},
        history={"spend": worlds.SPEC["history"]["spend"]},
        derive=None,
        features={name: {"op": "zscore"} for name in names},
        label={"column": "y", "task": "binary"},
    )
    (rows,) = worlds.enriched_rows(spec, run_pipeline(spec, DAYS[-1], until="enrich")).values()
    assert len(rows) == sum(map(len, world["data"].values()))
    for row in rows:
        expected = worlds.expected(world, row, None)
        assert [row[name] for name in names] == [worlds.close(expected)[name] for name in names]
    assert_verify_agrees(spec)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_verify_agrees_with_training_however_few_rows_it_may_read(
    tmp_path, run_pipeline, monkeypatch, seed
):
    monkeypatch.setattr(brute_history, "MOST_ROWS", (10**6, 25)[seed % 2])
    spec = worlds.write(tmp_path, worlds.draw(20 + seed), horizon=f"{1 + seed}d")
    run_pipeline(spec, DAYS[-1], until="enrich")
    assert_verify_agrees(spec)


def store_in_small_files(store, typed):
    table = read_rows([typed.path(typed.facts.row_files[0].name)])
    store.discard(ROWS.name, typed.fingerprint)
    draft, parts = store.draft(ROWS, ROWS.ref(typed.recipe, "all")), table.to_batches(45)
    stored = [write_table(draft, f"{n}.arrow", pa.table(each)) for n, each in enumerate(parts)]
    files = [RowFile(name=f"{n}.arrow", rows=len(each)) for n, each in enumerate(parts)]
    draft.commit(stored, typed.facts.model_copy(update={"row_files": tuple(files)}))


@pytest.mark.slow
def test_many_small_tasks_give_what_one_gives(tmp_path, run_pipeline, monkeypatch):
    from beam_jobs.enrich import rows, states
    from pipeline_runtime.artifacts import hash_files
    from pipeline_runtime.artifacts.history_state import HISTORY_STATE
    from pipeline_runtime.runner.processes.context import JobContext, Reporter
    from pipeline_runtime.runner.steps.enrich import Enrich, MakeStates

    log = events.draw(2, users=40)
    path = events.write(tmp_path, log, source={"path": "data/*.csv"})
    result, spec = run_pipeline(path, events.DAYS[-1], until="enrich"), load_spec(path)
    store, whole = spec.open_store(), worlds.enriched_rows(path, result)
    refs = {
        kind.name: [
            kind.ref(each.recipe, each.manifest.partition) for each in store.artifacts(kind)
        ]
        for kind in (HISTORY_STATE, ENRICHED)
    }
    for ref in (ref for each in refs.values() for ref in each):
        store.discard(ref.kind, ref.fingerprint)
    store_in_small_files(
        store, next(e for e in store.artifacts(ROWS) if e.recipe.partition == "all")
    )
    monkeypatch.setattr(states, "ROWS_PER_TASK", 100)
    monkeypatch.setattr(rows, "ROWS_PER_TASK", 100)
    monkeypatch.setattr(windows, "ENTRIES_AT_ONCE", 150)
    monkeypatch.setattr(hash_files, "_FEWEST_ROWS", 7)
    context = JobContext(spec, store, Reporter())
    states.make_states(context, MakeStates(refs=refs["history_state"]))
    rows.enrich_rows(context, Enrich(refs=refs["enriched"]))
    assert max(len(each.facts.files) for each in store.artifacts(HISTORY_STATE)) > 1
    assert worlds.enriched_rows(path, result) == {
        day: [*map(worlds.close, own)] for day, own in whole.items()
    }
    assert_verify_agrees(path)

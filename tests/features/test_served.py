"""Lookups and expressions in real exports: on publishing, on a hold, after a rollback and a gc."""

import json
import shutil

import pyarrow as pa
import pytest

from pipeline_runtime.artifacts.enriched import ENRICHED
from pipeline_runtime.artifacts.lookups import LOOKUPS
from pipeline_runtime.artifacts.row_files import read_table
from pipeline_runtime.errors import DataError, HeadraceError
from pipeline_runtime.registry import promotion, releases, serving_folder
from pipeline_runtime.registry.live import live_model_path
from pipeline_runtime.runner.gc.collector import collect
from pipeline_runtime.runner.processes.children import Children
from pipeline_runtime.runner.processes.commands import Explain
from pipeline_runtime.runner.processes.context import JobContext, Reporter
from pipeline_runtime.runner.steps.enrich import MakeLookups
from pipeline_runtime.runner.steps.lookups import catch_up
from pipeline_runtime.runner.steps.verify import MakeExport
from pipeline_runtime.sources.parsing.columns import arrow_type
from pipeline_runtime.spec import load_spec
from pipeline_runtime.store.fingerprint import ArtifactRef
from tests.features import worlds
from tests.features.worlds import DAYS, MADE
from tests.support.audit import assert_live_is_served
from tests.support.pipelines import read_records

pytestmark = pytest.mark.slow

QUICK = {"training": {"epochs": 1}, "model": {"hidden": [4], "ensemble": 1}, "gate": "off"}
QUICK |= {"split": {"validation": {"fraction": 0}, "test": {"days": 1}}}
WORLD = worlds.draw(36)  # it has rows on each of the last four days, and a gap before them


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("world")


@pytest.fixture(scope="module")
def first(folder, run_pipeline):
    return run_pipeline(worlds.write(folder, WORLD, **QUICK), DAYS[-3])


def assert_serves(path, day):
    """The export gives the rows of this day the columns that the rules say."""
    from training.export.exported import Exported

    export = Exported(path)
    rows = [row for row in WORLD["data"][day] if row["ts"] and worlds.day_of(row["ts"]) == day]
    expected = [worlds.expected(WORLD, row, day) for row in rows]
    request = pa.Table.from_pylist(
        [r | {"now_v": e["now_v"]} for r, e in zip(rows, expected, strict=True)]
    )
    served = export.made_columns(request).to_pylist()
    assert len(served) > 3
    for found, wanted in zip(served, expected, strict=True):
        for name in set(MADE) - {"now_v"}:
            assert found[name] == (
                pytest.approx(w, rel=1e-5) if isinstance(w := wanted[name], float) else w
            ), name
    return export, request


def test_the_export_takes_a_rows_own_columns_and_gives_what_tomorrows_training_does(
    folder, first, run_pipeline, tmp_path
):
    assert (first.status, first.live) == ("published", first.model)
    export, request = assert_serves(shutil.copytree(first.model, f"{tmp_path}/moved"), DAYS[-2])
    assert set(export.card.inputs) == {"amount", "now_v", "shop", "ts", "user"}
    spec = folder / "spec.yaml"
    stored = worlds.enriched_rows(spec, run_pipeline(spec, DAYS[-2], until="enrich"))[DAYS[-2]]
    on_time = [row for row in stored if row["ts"] and worlds.day_of(row["ts"]) == DAYS[-2]]
    types = {raw.column: arrow_type(raw.declared) for raw in export.schema.inputs}
    trained = export.features_as_of(pa.Table.from_pylist(on_time, pa.schema(types)))
    for name, values in export.features(request).items():
        assert values.tolist() == trained[name].tolist(), name
    assert len(read_records(first.records["test"])) == first.rows.test


def test_explain_shows_what_was_looked_up(folder, first, children):
    spec = load_spec(folder / "spec.yaml")
    row = {"user": "a", "shop": 1, "amount": 2.0, "ts": f"{DAYS[-2]}T12:00:00"}
    job = Explain(models=(releases.latest(spec.open_store()).live.model,), values=row)
    (account,) = children.call(JobContext(spec, spec.open_store(), Reporter()), job)
    assert account["features"]["shops_region"]["raw"] == {"shops_region": "n"}


def test_verify_refuses_lookups_that_differ_from_brute_force(folder, first, children, tmp_path):
    spec = load_spec(folder / "spec.yaml")
    store = spec.open_store(tmp_path)
    shutil.copytree(spec.open_store().root, store.root)
    recipe = releases.served_by(store, releases.latest(store)).recipe
    lookups = store.get(LOOKUPS, recipe.lookups)
    path = lookups.path(lookups.facts.lookups["shops"].files[0])
    table = read_table(path).to_pydict()
    with pa.ipc.new_file(path + "2", read_table(path).schema) as file:
        file.write_table(pa.table(table | {"shops_region": ["x"] * len(table["shop"])}))
    shutil.move(path + "2", path)
    drawn = [each.fingerprint for each in store.artifacts(ENRICHED)]
    job = MakeExport(
        ref=ArtifactRef(kind="export", fingerprint="0" * 64, recipe=dict(recipe)), enriched=drawn
    )
    with pytest.raises(HeadraceError, match=r"'shops_region' is x when served, but is [ns] when"):
        children.call(JobContext(spec, store, Reporter()), job)


def test_lookups_past_the_limit_on_keys_are_refused_and_not_stored(folder, first, monkeypatch):
    from beam_jobs.enrich import lookups

    spec = load_spec(folder / "spec.yaml")
    store = spec.open_store()
    served = store.get(LOOKUPS, releases.served_by(store, releases.latest(store)).recipe.lookups)
    keys = sum(each.keys for each in served.facts.lookups.values())
    monkeypatch.setattr(lookups, "MOST_KEYS", keys - 1)
    ref = LOOKUPS.ref(served.recipe).model_copy(update={"fingerprint": "0" * 64})
    with pytest.raises(DataError, match=rf"have {keys} keys.*at most {keys - 1}.*Shorten `over`"):
        lookups.make_lookups(JobContext(spec, store, Reporter()), MakeLookups(ref=ref))
    assert not store.has(ref)


def test_a_live_model_gets_tonights_lookups_while_another_design_is_held(
    folder, first, run_pipeline
):
    other = {"spend": worlds.SPEC["history"]["spend"] | {"by": ["shop"]}}
    changed = QUICK | {
        "history": worlds.SPEC["history"] | other,
        "gate": {"floors": {"log_loss": 0}},
    }
    spec = worlds.write(folder, WORLD, **changed)
    held = run_pipeline(spec, DAYS[-2])
    store = load_spec(spec).open_store()
    assert held.status == "held"
    assert not [each for each in held.warnings if "can't" in each]
    last = releases.latest(store)
    assert (last.action, last.live.date) == ("refresh", DAYS[-3])
    assert_serves(serving_folder.version_path(store, last.number), DAYS[-1])
    assert held.live == live_model_path(store) != first.live
    assert run_pipeline(spec, DAYS[-2]).live == held.live
    assert releases.latest(store) == last


def test_a_rollback_serves_the_old_weights_with_new_lookups_and_gc_spares_them(folder, first):
    spec = load_spec(worlds.write(folder, WORLD, **QUICK))
    store = spec.open_store()
    old = releases.latest(store).live.model
    promotion.promote(store, "latest", actor="tester", reason="")
    change = promotion.rollback(store, None, actor="tester", reason="")
    with Children() as children:
        catch_up(spec, store, change, Reporter(), children)
    list(collect(store, older_than=0, keep=1, dry_run=False))
    assert releases.latest(store).live.model == old
    export, _ = assert_serves(live_model_path(store), DAYS[-1])
    assert json.loads(export.card.model_dump_json())["lookups_date"] == str(DAYS[-2])
    assert_live_is_served(store)

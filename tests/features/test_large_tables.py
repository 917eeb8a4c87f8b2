"""A table that is split by key gives what the whole table gives."""

import pytest

from pipeline_runtime.artifacts.enriched import ENRICHED
from pipeline_runtime.artifacts.lookups import LOOKUPS
from pipeline_runtime.artifacts.row_files import read_table
from pipeline_runtime.runner.processes.context import JobContext, Reporter
from pipeline_runtime.runner.steps.enrich import Enrich, MakeLookups
from pipeline_runtime.spec import load_spec
from tests.features import worlds
from tests.features.test_point_in_time import assert_verify_agrees
from tests.features.worlds import DAYS, SPEC
from tests.support.pipelines import write_csv

pytestmark = pytest.mark.slow

# The key of `regions` comes from `shops`, and `snap` is keyed by a derived column.
CHAINED = {
    "tables": SPEC["tables"]
    | {
        "regions": {
            "source": {"path": "regions.csv"},
            "columns": {"region": "string", "hash": "int"},
            "key": {"region": "shops_region"},
        },
        "snap": SPEC["tables"]["snap"] | {"key": {"k": "name"}},
    },
    "derive": SPEC["derive"] | {"name": "LOWER(user)"},
    "features": SPEC["features"] | {"regions_hash": {"op": "identity"}},
    "horizon": "3d",
}
LABELLED = {"label": {"from": "events", "within": "26h", "task": "binary"}}


def rows_of(artifact, names):
    return [row for name in names for row in read_table(artifact.path(name)).to_pylist()]


def contents(store):
    found = {
        each.fingerprint: (
            rows_of(each, each.facts.row_files),
            each.facts.model_copy(update={"row_files": ()}),
        )
        for each in store.artifacts(ENRICHED)
    }
    for each in store.artifacts(LOOKUPS):
        for name, own in each.facts.lookups.items():
            found[each.fingerprint, name] = own.keys, rows_of(each, [*own.files, own.default])
    return found


@pytest.mark.parametrize(("seed", "keys"), [(1, CHAINED), (2, LABELLED)])
def test_rows_and_lookups_are_the_same(tmp_path, run_pipeline, monkeypatch, seed, keys):
    from beam_jobs.enrich import large_tables, lookups, rows

    write_csv(tmp_path / "regions.csv", {"region": list("nsew"), "hash": [1, 2, 3, 4]})
    path = worlds.write(tmp_path, worlds.draw(seed), **keys)
    run_pipeline(path, DAYS[-4], until="enrich")
    write_csv(tmp_path / "shops.csv", {"shop": [1, 2, 3, 4], "region": list("snns")})
    run_pipeline(path, DAYS[-3], until="enrich")
    spec = load_spec(path)
    store = spec.open_store()
    for kind in (ENRICHED, LOOKUPS):
        for each in store.artifacts(kind):
            store.discard(kind.name, each.fingerprint)
    run_pipeline(path, DAYS[-1], until="enrich")
    assert_verify_agrees(path)
    whole = contents(store)
    enriched, (looked_up,) = (
        [kind.ref(each.recipe, each.manifest.partition) for each in store.artifacts(kind)]
        for kind in (ENRICHED, LOOKUPS)
    )
    for ref in (*enriched, looked_up):
        store.discard(ref.kind, ref.fingerprint)
    monkeypatch.setattr(large_tables, "ROWS_AT_ONCE", 3)
    monkeypatch.setattr(rows, "ROWS_PER_TASK", 30)
    context = JobContext(spec, store, Reporter())
    rows.enrich_rows(context, Enrich(refs=enriched))
    lookups.make_lookups(context, MakeLookups(ref=looked_up))
    assert len(store.get(LOOKUPS, looked_up.fingerprint).facts.lookups["ever"].files) > 1
    assert contents(store) == whole

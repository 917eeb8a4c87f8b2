"""The same spec on a real Dask cluster, with its source and store on a real S3 server."""

import datetime as dt
import json
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml

from pipeline_runtime.artifacts.run_record import RunOptions
from pipeline_runtime.registry import serving_folder
from pipeline_runtime.runner.execute import execute
from pipeline_runtime.runner.processes.children import Children
from pipeline_runtime.runner.processes.context import Reporter
from pipeline_runtime.runner.start import start_run
from pipeline_runtime.spec import load_spec
from pipeline_runtime.store import files
from tests.features import events, test_forecasts, test_recommend, worlds
from tests.support.audit import assert_whole
from tests.support.pipelines import CLICKS, record_sets, write_days, write_spec
from tests.support.services import DaskCluster, wait_for

pytestmark = pytest.mark.slow
DATE = dt.date(2024, 6, 24)
KEYS = {
    "window": 24,
    "split": {"validation": {"fraction": 0.05}, "test": {"days": 3}},
    "features": CLICKS["features"] | {"user": {"op": "vocabulary", "min_count": 2}},
    "training": {"epochs": 1},
}


@pytest.fixture(scope="module")
def embedded(tmp_path_factory, run_pipeline):
    folder = tmp_path_factory.mktemp("embedded")
    write_days(folder, days=24, rows=3400)
    return folder, record_sets(run_pipeline(write_spec(folder, **KEYS), DATE, until="materialize"))


@pytest.fixture(scope="module")
def cluster(s3, tmp_path_factory):
    from distributed import Client

    started = DaskCluster(tmp_path_factory.mktemp("dask"))
    try:
        with Client(started.address, timeout=180) as client:
            client.wait_for_workers(2, timeout=180)
            yield started, client
    finally:
        started.close()


@pytest.fixture(scope="module")
def on_cluster(s3, cluster, embedded):
    folder = embedded[0]
    for path in (folder / "data").iterdir():
        files.upload(f"{s3.bucket}/raw/{path.name}", str(path))
    beam = {"runner": "dask", "options": {"dask_client_address": cluster[0].address}}
    source = {"path": s3.bucket + "/raw/{date}.csv"}
    spec = load_spec(write_spec(folder, "cluster.yaml", source=source, beam=beam, **KEYS))

    def run(name, until):
        store = spec.open_store(f"{s3.bucket}/{name}")
        options = RunOptions(date=DATE, until=until)
        return execute(start_run(spec, store, options, Reporter(), children)), store

    with Children(keep=True) as children:
        yield run


def test_the_clusters_records_equal_the_embedded_runs(on_cluster, cluster, embedded):
    result, _ = on_cluster("whole", "materialize")
    assert result.rows.read == 81_600
    assert record_sets(result) == embedded[1]
    loaded = cluster[1].run(
        lambda: "beam_jobs.materialize.shard_writer" in __import__("sys").modules
    )
    assert list(loaded.values()) == [True, True]


def test_the_cluster_joins_tables_and_history_from_the_bucket(s3, cluster, tmp_path):
    world = worlds.draw(7)
    worlds.write(tmp_path, world)
    for path in tmp_path.rglob("*.csv"):
        files.upload(f"{s3.bucket}/world/{path.relative_to(tmp_path)}", str(path))
    keys = json.loads(json.dumps(worlds.SPEC).replace('"path": "', f'"path": "{s3.bucket}/world/'))
    beam = {"runner": "dask", "options": {"dask_client_address": cluster[0].address}}
    path = write_spec(tmp_path, beam=beam, store=f"{s3.bucket}/joined", **keys)
    spec, options = load_spec(path), RunOptions(date=worlds.DAYS[-1], until="enrich")
    with Children() as children:
        result = execute(start_run(spec, spec.open_store(), options, Reporter(), children))
    found = worlds.enriched_rows(path, result)
    assert len(found) > 4
    for day, rows in found.items():
        worlds.assert_as_expected(world, day, world["data"][day], rows)
    loaded = cluster[1].run(lambda: "beam_jobs.enrich.rows" in __import__("sys").modules)
    assert any(loaded.values())


@pytest.mark.parametrize("kind", ["forecast", "recommend"])
def test_the_cluster_makes_the_same_rows_from_events(s3, cluster, tmp_path, run_pipeline, kind):
    if kind == "forecast":
        test_forecasts.write(tmp_path, test_forecasts.SALES)
        path, date = write_spec(tmp_path, **test_forecasts.SPEC), events.DAYS[-1]
    else:  # which also makes the rows and labels of entities
        path, date = test_recommend.write(tmp_path), test_recommend.FIRST
    embedded = worlds.enriched_rows(path, run_pipeline(path, date, until="enrich"))
    beam = {"runner": "dask", "options": {"dask_client_address": cluster[0].address}}
    path.write_text(
        path.read_text() + yaml.safe_dump({"beam": beam, "store": f"{s3.bucket}/{kind}"})
    )
    spec, options = load_spec(path), RunOptions(date=date, until="enrich")
    with Children() as children:
        result = execute(start_run(spec, spec.open_store(), options, Reporter(), children))
    assert worlds.enriched_rows(path, result) == embedded
    assert any(embedded.values())


def test_a_killed_worker_loses_nothing_and_the_model_publishes(on_cluster, cluster, embedded, s3):
    started, client = cluster

    def busy_worker():
        if files.names(f"{s3.bucket}/killed/clicks/records"):
            names = {a: w["name"] for a, w in client.scheduler_info()["workers"].items()}
            return next((names[a] for a, tasks in client.processing().items() if tasks), None)
        return None

    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(on_cluster, "killed", "publish")
        victim = wait_for(lambda: running.done() or busy_worker(), "shards to be written", 600)
        assert not running.done(), running.result()
        started.workers[victim].kill()
        assert not files.names(f"{s3.bucket}/killed/clicks/dataset")
        result, store = running.result()
    assert record_sets(result) == embedded[1]
    assert (result.status, result.live, serving_folder.versions(store)) == (
        "published",
        result.model,
        [1],
    )
    assert result.metrics["test"]["auc"] > 0.8
    assert assert_whole(store) > 72

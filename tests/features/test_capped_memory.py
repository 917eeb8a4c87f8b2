"""History, joins, verify and the gate's sample stay under a cap on each process's memory."""

import datetime as dt
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from pipeline_runtime.artifacts.enriched import ENRICHED
from pipeline_runtime.artifacts.row_files import read_rows
from pipeline_runtime.artifacts.rows import ROWS
from pipeline_runtime.spec import load_spec
from tests.support.capped import peak_gigabytes
from tests.support.pipelines import FIRST_DAY, write_spec

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="memory is counted as Linux counts it"),
]

DAYS = [FIRST_DAY + dt.timedelta(days=n) for n in range(20)]
USERS = 400_000  # each comes daily, so the source and the table have 8 million rows each
SPEC = {
    "source": {"path": "data/{date}.parquet"},
    "columns": {"user": "int", "ts": "timestamp", "price": "float", "click": "int"},
    "time": "ts",
    "window": len(DAYS),
    "checks": "off",
    "tables": {
        "logins": {
            "source": {"path": "logins/{date}.parquet"},
            "columns": {"user": "int", "ts": "timestamp", "day": "int"},
            "key": ["user"],
            "time": "ts",
        }
    },
    "history": {
        "spent": {"by": ["user"], "of": "price", "stats": ["count", "sum"], "over": ["3d", "20d"]}
    },
    "features": {"spent_*": {"op": "zscore"}, "logins_day": {"op": "zscore"}},
}


def run_until_enrich():
    import os

    from tests.support.pipelines import headrace

    ended = headrace("run", os.environ["SPEC"], "--date", os.environ["DATE"], "--until", "enrich")
    assert ended.returncode == 0, ended.stderr


@pytest.fixture(scope="module")
def enriched(tmp_path_factory):
    """The store after `enrich`, and that run's peak memory."""
    folder, users = tmp_path_factory.mktemp("capped"), np.arange(USERS)
    for name in ("data", "logins"):
        (folder / name).mkdir()
    for number, day in enumerate(DAYS):
        noon = pa.repeat(dt.datetime.combine(day, dt.time(12)), USERS)
        clicks = {"user": users, "ts": noon, "price": users % 7.0, "click": (users + number) % 2}
        logins = {"user": users, "ts": noon, "day": np.full(USERS, number)}
        pq.write_table(pa.table(clicks), folder / f"data/{day}.parquet")
        pq.write_table(pa.table(logins), folder / f"logins/{day}.parquet")
    spec = write_spec(folder, **SPEC)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPEC", str(spec))
        patch.setenv("DATE", str(DAYS[-1]))
        peak = peak_gigabytes(run_until_enrich)
        yield load_spec(spec).open_store(), peak


def test_history_and_a_large_join_are_made_under_the_cap(enriched):
    store, peak = enriched
    assert peak < 1  # a task that held every key would take over 2
    (last,) = (each for each in store.artifacts(ENRICHED) if each.recipe.day == DAYS[-1])
    typed, earlier_days = store.get(ROWS, last.recipe.rows), len(DAYS) - 1
    rows = pa.concat_tables(
        read_rows([typed.path(own.name), last.path(made)])
        for own, made in zip(typed.facts.row_files, last.facts.row_files, strict=True)
    )
    assert len(rows) == USERS
    assert rows["logins_day"].unique().to_pylist() == [earlier_days - 1]
    assert rows["spent_count_20d"].unique().to_pylist() == [earlier_days]
    np.testing.assert_array_equal(rows["spent_sum_3d"], 3 * rows["price"].to_numpy())


def work_out_twelve_rows():
    import os

    from pipeline_runtime.artifacts.enriched import ENRICHED
    from pipeline_runtime.artifacts.row_files import plain_table
    from pipeline_runtime.features.brute_force.rows import Question, work_out
    from pipeline_runtime.features.stored import typed_rows
    from pipeline_runtime.spec import load_spec

    store = load_spec(os.environ["SPEC"]).open_store()
    recipe = max((each.recipe for each in store.artifacts(ENRICHED)), key=lambda each: each.day)
    rows = plain_table(next(typed_rows(store, recipe.rows)).select(recipe.rules.given)[:12])
    (found,) = work_out(store, [Question(recipe, recipe.states, rows)])
    assert found["logins_day"].to_pylist() == [18] * 12
    assert found["spent_count_3d"].to_pylist() == [3] * 12


def test_verify_works_out_its_rows_under_the_cap(enriched):
    assert peak_gigabytes(work_out_twelve_rows) < 0.4  # the whole table would take it past 0.5


def draw_a_sample():
    import os

    import pyarrow as pa

    from pipeline_runtime.artifacts.run_record import RunOptions
    from pipeline_runtime.runner.dry_run import plan_run
    from pipeline_runtime.runner.steps.materialize import dataset_partition
    from pipeline_runtime.spec import load_spec
    from pipeline_runtime.spec.dates import parse_date
    from training.evaluation.sampling import sampled_rows

    spec = load_spec(os.environ["SPEC"])
    store = spec.open_store()
    plan = plan_run(spec, store, RunOptions(date=parse_date(os.environ["DATE"])))
    held_out = [
        dataset_partition(store, each).model_copy(update={"role": "test"}) for each in plan.members
    ]
    sample = pa.concat_tables(rows for _, rows in sampled_rows(store, held_out, "test", 100_000))
    assert len(held_out) == 20 and 50_000 < len(sample) <= 100_000


def test_the_gate_and_monitor_draw_their_sample_under_the_cap(enriched):
    assert peak_gigabytes(draw_a_sample) < 0.4

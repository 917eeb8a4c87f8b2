"""Ingest gives a worker a whole partition when there are many, and a piece when there are few."""

import datetime as dt
from pathlib import Path

import pytest

from pipeline_runtime import DataError
from pipeline_runtime.artifacts.row_files import read_table
from pipeline_runtime.artifacts.rows import ROWS
from pipeline_runtime.artifacts.summary import SUMMARY
from pipeline_runtime.spec import load_spec
from tests.support.pipelines import FIRST_DAY, click_rows, write_csv, write_spec

pytestmark = pytest.mark.slow
DAYS = [FIRST_DAY + dt.timedelta(days=n) for n in range(4)]
WORKERS = {"whole": 1, "pieces": 2}  # four days are many for one worker, and few for two


@pytest.fixture
def specs(tmp_path):
    """Each day has three files that are large enough to be pieces, each with two bad rows."""
    for day in DAYS:
        for seed in range(3):
            rows = click_rows(day, 300, seed) | {"unused": ["x" * 4000] * 300}
            rows["price"][seed], rows["click"][9] = "cheap", 2
            write_csv(tmp_path / f"data/{day}/{seed}.csv", rows)
    source = {"path": "data/{date}/*.csv", "max_rejected": 0.1}
    return [
        write_spec(tmp_path, f"{name}.yaml", source=source, store=name, beam={"workers": count})
        for name, count in WORKERS.items()
    ]


def ingested(spec):
    store, found = load_spec(spec).open_store(), {}
    for summary in store.artifacts(SUMMARY):
        rows = store.get(ROWS, summary.recipe.rows)
        found[summary.fingerprint] = (
            [read_table(rows.path(each.name)).to_pylist() for each in rows.facts.row_files],
            [Path(summary.path(name)).read_bytes() for name in ("summary.json", "rejects.jsonl")],
            summary.facts.model_dump(exclude={"row_files"}),
        )
    return found


def test_both_store_the_same(specs, run_pipeline):
    for spec in specs:
        assert run_pipeline(spec, until="ingest").rows.rejected == 24
    whole, pieces = map(ingested, specs)
    assert [len(each[0]) for each in whole.values()] == [3] * 4
    assert whole == pieces


def test_both_refuse_a_day_that_cannot_be_cut_and_keep_the_others(specs, run_pipeline, tmp_path):
    (tmp_path / f"data/{DAYS[1]}/1.csv").write_text("other,names\n" + "1,2\n" * 5_000_000)
    messages = []
    for spec in specs:
        with pytest.raises(DataError, match=f"Partition {DAYS[1]}: .*1.csv") as refused:
            run_pipeline(spec, until="ingest")
        messages.append(str(refused.value))
        assert len(ingested(spec)) == 3
    assert messages[0] == messages[1]

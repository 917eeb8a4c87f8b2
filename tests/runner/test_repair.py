"""A run makes damaged artifacts again, and names the files."""

import shutil
from pathlib import Path

import pytest

from pipeline_runtime.artifacts.row_files import read_table
from pipeline_runtime.errors import HeadraceError
from tests.support.pipelines import ran, record_sets, write_days, write_spec

pytestmark = pytest.mark.slow


def flip(data):
    return data[:-20] + bytes([data[-20] ^ 1]) + data[-19:]


@pytest.fixture(scope="module")
def clean(tmp_path_factory, run_pipeline):
    folder = tmp_path_factory.mktemp("repair")
    write_days(folder, rows=100)
    return folder, record_sets(run_pipeline(write_spec(folder), until="materialize"))


@pytest.mark.parametrize(
    ("pattern", "damage", "step"),
    [
        ("rows/*/*/*.arrow", lambda data: b"", "ingest"),
        ("summary/*/manifest.json", lambda data: data[:50], "ingest"),
        ("summary/*/*/*.parts", flip, "ingest"),
        ("transform/*/*/transform/transform_fn/assets/category", lambda data: data[:6], "analyze"),
        ("records/*/*/*.tfrecord", flip, "materialize"),
    ],
    ids=["empty rows", "a cut manifest", "a flipped bit", "a cut vocabulary", "a changed shard"],
)
def test_only_the_damaged_artifact_is_made_again(
    clean, tmp_path, run_pipeline, pattern, damage, step
):
    folder = shutil.copytree(clean[0], tmp_path / "copy")
    path = min(Path(folder, "headrace-store", "clicks").glob(pattern))
    path.write_bytes(damage(path.read_bytes()))
    result = run_pipeline(folder / "spec.yaml", until="materialize")
    assert [str(path) in each for each in result.warnings] == [True]
    assert [each.step for each in result.steps if each.action == "ran"] == [step]
    assert record_sets(result) == clean[1]


def test_a_damaged_note_of_earlier_work_is_passed_over(clean, tmp_path, run_pipeline):
    folder = shutil.copytree(clean[0], tmp_path / "copy")
    for name in ("latest", "catalog"):
        for path in Path(folder, "headrace-store", "clicks", name).rglob("*.json"):
            path.write_bytes(b"")
    spec = write_spec(folder, split={"validation": {"fraction": 0.3}, "test": {"days": 1}})
    assert len(ran(run_pipeline(spec, until="ingest"), "ingest")) == 4


def test_rows_that_are_damaged_during_a_run_are_named(tmp_path):
    (tmp_path / "rows.arrow").touch()
    with pytest.raises(HeadraceError, match=r"rows\.arrow is missing or damaged.*run again"):
        read_table(str(tmp_path / "rows.arrow"))

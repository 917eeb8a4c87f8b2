import json

import pytest

from pipeline_runtime.cli.doctor import checkup, packages
from pipeline_runtime.cli.doctor.findings import InspectTrain
from pipeline_runtime.spec import load_spec
from pipeline_runtime.store import files
from tests.support.pipelines import headrace, write_days, write_spec


def examined(spec, children):
    return {each.check: each for each in checkup.examine(spec and load_spec(spec), None, children)}


@pytest.mark.slow
def test_a_sound_machine_passes_and_nothing_is_left_behind(tmp_path, children):
    write_days(tmp_path, rows=5)
    found = examined(write_spec(tmp_path), children)
    assert {name: each.status for name, each in found.items()} == dict.fromkeys(
        ("beam", "train", "gpu", "store", "source"), "ok"
    )
    assert "keras 3." in found["train"].message and "2024-06-04" in found["source"].message
    assert not files.walk(str(tmp_path / "headrace-store"))
    assert list(examined(None, children)) == ["beam", "train", "gpu"]


def test_each_failure_comes_with_its_fix(tmp_path):
    bare = tmp_path / "python"
    bare.write_text("#!/bin/sh\necho 'No module named training' >&2\nexit 1\n")
    bare.chmod(0o755)
    (tmp_path / "taken").write_text("a file, where the store's folder should be")
    spec = write_spec(
        tmp_path,
        store="taken",
        interpreters={"beam": "./absent", "train": str(bare)},
        airflow={"train_queue": "gpu"},
    )
    done = headrace("doctor", spec, "--json")
    answer = json.loads(done.stdout)
    found = {each["check"]: f"{each['status']}: {each['message']}" for each in answer["checks"]}
    assert (done.returncode, answer["ok"]) == (1, False)
    assert "failed: Can't start" in found["beam"] and "`interpreters.beam`" in found["beam"]
    assert "No module named training" in found["train"] and "extra [train]" in found["train"]
    assert found["store"].startswith("failed") and "Check `store`" in found["store"]
    assert found["source"].startswith("failed") and "source.path" in found["source"]
    assert found["airflow"].startswith("warning") and "train_pool" in found["airflow"]


def test_a_store_that_ignores_the_condition_is_caught(tmp_path, monkeypatch):
    monkeypatch.setattr(files.disk, "place_new", files.os.replace)
    with pytest.raises(checkup.HeadraceError, match="If-None-Match"):
        checkup._try_store(checkup.Store(str(tmp_path)))


def test_another_release_and_an_untested_version_are_named(monkeypatch):
    requires = ["numpy<1; extra == 'train'", "absent-package", "other; extra == 'dask'"]
    monkeypatch.setattr(packages.importlib.metadata, "requires", lambda name: requires)
    job = InspectTrain(name="train", release="0.0", extras=("train",), modules=())
    found = packages.inspect(None, job)
    assert found.status == "failed" and "other" not in found.message
    for part in ("not 0.0", "not <1", "absent-package is missing", "extras [train]"):
        assert part in found.message

"""What release 5f1860b stored still opens, whole, and can be built on."""

import gzip
import json
import re

import pytest


def test_the_archive_names_no_machine(unpacked):
    for path in filter(lambda path: path.is_file(), unpacked.rglob("*")):
        data = path.read_bytes()
        data = gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data
        assert not re.search(rb"/(tmp|home|root|work|usr|opt|Users)/|site-packages", data), path


def test_models_and_their_history_are_listed_as_before(released):
    released.expect(released.json("models", "clicks.yaml"), released.printed["models"])
    released.expect(
        released.json("models", "clicks.yaml", "--history"), released.printed["history"]
    )
    assert list(released.statuses().values()) == ["rolled back", "live", "replaced"]
    assert "too slow" in released.headrace("models", "clicks.yaml", "--history")


def test_lineage_is_shown_as_before(released):
    before = released.printed["lineage"]
    for each in (*before["inputs"], *before["code"]):
        each["state"] = "gone"  # the project has moved
    released.expect(released.json("models", "categories.yaml", "live"), before)


@pytest.mark.slow
@pytest.mark.parametrize("spec", ["clicks.yaml", "categories.yaml"])
def test_the_live_model_scores_as_before(released, spec):
    released.expect(released.scores(spec), released.printed["scores"][spec])


@pytest.mark.slow
@pytest.mark.parametrize("spec", ["clicks-rows.yaml", "clicks.yaml"])
def test_a_dataset_of_either_layout_loads_as_before(released, spec):
    from pipeline_runtime import load_dataset

    before = released.printed["datasets"][spec]
    ((features, labels),) = load_dataset(released.folder / spec, before["date"], "test")
    assert {name: values.numpy().tolist() for name, values in features.items()} == before[
        "features"
    ]
    assert labels.numpy().tolist() == before["labels"]
    (run,) = (each for each in released.printed["runs"] if each["date"] == before["date"])
    batches = load_dataset(released.folder / spec, before["date"], batch_size=100)
    assert sum(len(labels) for _, labels in batches) == run["rows"]["train"]


def test_a_rollback_and_a_promotion_change_what_is_served(released):
    released.assert_serves("2024-06-05")
    released.headrace("rollback", "clicks.yaml", "--reason", "still slow")
    released.assert_serves("2024-06-04")
    released.headrace("promote", "clicks.yaml", "2024-06-06")
    released.assert_serves("2024-06-06")


def _fields(value, prefix=""):
    """The dotted names in a JSON value, with the type of each value that is not null."""
    if isinstance(value, dict):
        return {name for key in value for name in _fields(value[key], f"{prefix}.{key}")}
    if isinstance(value, list):
        return {prefix}.union(*(_fields(each, f"{prefix}[]") for each in value))
    return {prefix} if value is None else {prefix, f"{prefix}: {type(value).__name__}"}


@pytest.mark.slow
def test_the_next_night_builds_on_the_live_model_and_gc_leaves_a_working_store(released):
    live = released.json("models", "clicks.yaml", "live")
    result = released.json("run", "clicks.yaml", "--date", "2024-06-07")
    assert result["status"] == "published"
    assert _fields(released.printed["runs"][2]) <= _fields(result)
    read = [
        s["partition"] for s in result["steps"] if (s["step"], s["action"]) == ("ingest", "ran")
    ]
    assert "2024-06-07" in read
    assert len(read) > 1, "this release reads files otherwise, so earlier days are read again"
    tonight = released.json("models", "clicks.yaml", "live")
    assert tonight["warm_start"] == live["id"]
    assert "for the live model, on the same 300 rows" in tonight["reason"]
    released.assert_serves("2024-06-07")

    released.headrace("gc", "clicks.yaml", "--older-than", "0", "--keep", "1")
    kept = [each["date"] for each in released.json("models", "clicks.yaml") if each["path"]]
    assert kept == ["2024-06-07", "2024-06-05"]
    (line,) = released.headrace(
        "backfill", "clicks.yaml", "--from=2024-06-07", "--to=2024-06-07", "--until=check", "--json"
    ).splitlines()
    assert json.loads(line)["rows"] == result["rows"]
    released.headrace("rollback", "clicks.yaml")
    released.assert_serves("2024-06-05")

"""A store opens although a later release has added keys to its documents, at any depth."""

import json
import re
import zlib

import pytest

# Objects whose keys are data, such as the names of columns. A new key there is a new column.
MAPS = re.compile(
    r"\.(columns|features|code|versions|volumes|shapes|entries|token_entries|summaries|overrides"
    r"|metrics|metrics\.\w+|constant|comparison\.(candidate|live)|categories\.counts)$"
    r"|^(dataset|model)\.facts\.(shards|history\[\])$|recipe\.(files|partitions)$"
    r"|^(digests\.files|runs\.records|(model|serving)\.inputs)$"
)


def with_later_keys(value, path):
    if isinstance(value, list):
        return [with_later_keys(each, f"{path}[]") for each in value]
    if not isinstance(value, dict):
        return value
    deeper = {key: with_later_keys(each, f"{path}.{key}") for key, each in value.items()}
    return deeper if MAPS.search(path) else deeper | {"added_later": {"by": [2]}}


@pytest.fixture
def later(released):
    store = released.store / "clicks"
    for path in store.rglob("*.json"):
        if "format" in (body := json.loads(path.read_text())):
            path.write_text(json.dumps(with_later_keys(body, path.relative_to(store).parts[0])))
    for path in store.rglob("manifest.json"):
        manifest = json.loads(path.read_text())
        for file in manifest["files"]:
            data = (path.parent / manifest["attempt"] / file["name"]).read_bytes()
            file.update(size=len(data), crc32=zlib.crc32(data))
        path.write_text(json.dumps(manifest))
    card = json.loads((store / "serving/4/assets.extra/model_card.json").read_text())
    assert "added_later" in card["record_schema"]["features"][0]
    return released


def test_the_registry_and_gc_pass_over_them(later):
    later.expect(later.json("models", "clicks.yaml"), later.printed["models"])
    assert len(later.json("models", "clicks.yaml", "live")["inputs"]) == 4
    assert "run" in later.headrace("plan", "clicks.yaml", "--date", "2024-06-07")
    later.headrace("gc", "clicks.yaml", "--older-than", "0")
    later.headrace("rollback", "clicks.yaml")
    later.assert_serves("2024-06-04")


@pytest.mark.slow
def test_a_night_reads_the_summaries_the_card_and_the_lineage_that_hold_them(later, run_pipeline):
    result = run_pipeline(later.folder / "clicks.yaml", "2024-06-07")
    assert (result.status, result.warnings) == ("published", ())
    assert "for the live model" in later.json("models", "clicks.yaml", "live")["reason"]

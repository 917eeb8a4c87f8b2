import json
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from pipeline_runtime import HeadraceError
from pipeline_runtime.frozen import Frozen
from pipeline_runtime.store import files, leases
from pipeline_runtime.store.fingerprint import Kind, Recipe
from pipeline_runtime.store.store import Store


class Inputs(Recipe):
    files: dict[str, str]


class Facts(Frozen):
    number: int = 0


ROWS = Kind("rows", Inputs, Facts, algorithm=1)
WORK = ROWS.ref(Inputs(files={"a.csv": "00"}))


@pytest.fixture(params=["local", pytest.param("s3", marks=pytest.mark.slow)])
def store(request, tmp_path):
    if request.param == "local":
        return Store(str(tmp_path))
    return Store(f"{request.getfixturevalue('s3').bucket}/{tmp_path.name}")


def test_fingerprints_are_pinned():
    assert WORK.fingerprint == "a147add1be0f7153a158f3646bfaec2c35fbfdfc6367d9cec1515c30e3be8de7"


def test_a_draft_is_invisible_until_it_is_committed(store):
    draft = store.draft(ROWS, WORK)
    stored = draft.write("data", b"rows")
    assert (store.has(WORK), list(store.artifacts(ROWS))) == (False, [])
    artifact = draft.commit([stored], Facts(number=1))
    assert (files.read_bytes(artifact.path("data")), artifact.facts) == (b"rows", Facts(number=1))


def test_racing_commits_end_with_one_artifact(store):
    def commit(number):
        draft = store.draft(ROWS, WORK)
        return draft.commit([draft.write("data", bytes([number]))], Facts(number=number))

    with ThreadPoolExecutor(8) as pool:
        artifacts = list(pool.map(commit, range(8)))
    assert len({each.folder for each in artifacts}) == 1
    assert files.read_bytes(artifacts[0].path("data")) == bytes([artifacts[0].facts.number])
    assert len(files.walk(store.path("rows"))) == 2


def test_a_listing_longer_than_a_page_is_whole(store):
    names = [f"{n:04}" for n in range(1100)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda name: files.write_bytes(store.path("many", name), b"x"), names))
    assert files.names(store.path("many")) == names
    assert len(files.glob(store.path("many", "*"))) == len(files.walk(store.path("many"))) == 1100


def test_a_newer_format_is_refused(tmp_path):
    store = Store(str(tmp_path))
    manifest = Path(store.draft(ROWS, WORK).commit([], Facts()).folder).with_name("manifest.json")
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format": 99}))
    with pytest.raises(HeadraceError, match=r"format 99.*Upgrade"):
        store.find(ROWS, WORK.fingerprint)


def test_a_live_claim_holds_and_a_released_one_does_not(store):
    with leases.Lease(store) as second:
        with leases.Lease(store) as first:
            assert (first.claim(WORK), second.claim(WORK)) == (True, False)
        assert second.claim(WORK)


def test_a_killed_runs_claim_is_free_at_once(tmp_path):
    code = (
        "import os; from pipeline_runtime.store import fingerprint, leases, store\n"
        f"lease = leases.Lease(store.Store({str(tmp_path)!r})).__enter__()\n"
        f"assert lease.claim(fingerprint.ArtifactRef(**{WORK.model_dump()!r})); "
        "os.kill(os.getpid(), 9)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == -9
    with leases.Lease(Store(str(tmp_path))) as lease:
        assert lease.claim(WORK)


def test_a_silent_holders_claim_expires(tmp_path, monkeypatch):
    monkeypatch.setattr(leases, "BEAT_SECONDS", 3600)
    monkeypatch.setattr(leases, "SILENCE_SECONDS", 0.05)
    with leases.Lease(Store(str(tmp_path))) as silent, leases.Lease(Store(str(tmp_path))) as other:
        assert (silent.claim(WORK), other.claim(WORK)) == (True, False)
        time.sleep(0.1)
        assert other.claim(WORK)

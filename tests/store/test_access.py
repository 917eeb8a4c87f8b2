"""The store is as closed as its source, and a team can still share one."""

import os
import stat

import pytest

from pipeline_runtime import SpecError
from tests.support.pipelines import write_days, write_spec


@pytest.fixture(autouse=True)
def _usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


@pytest.fixture
def folder(tmp_path):
    write_days(tmp_path, days=5, rows=50)
    return tmp_path


def mode(path):
    return stat.S_IMODE(path.stat().st_mode) & 0o777


def store(folder):
    return folder / "headrace-store" / "clicks"


def another_group():
    """Root may give a file to any group. Anyone else has only their own."""
    return 4321 if os.geteuid() == 0 else os.getgroups()[-1]


@pytest.mark.parametrize(
    ("closed", "to", "expected"),
    [
        ("data/2024-06-02.csv", 0o644, 0o755),
        ("data/2024-06-02.csv", 0o640, 0o750),
        ("data/2024-06-02.csv", 0o600, 0o700),
        ("data", 0o700, 0o700),
    ],
)
def test_one_closed_file_or_folder_closes_the_store(folder, run_pipeline, closed, to, expected):
    (folder / closed).chmod(to)
    assert run_pipeline(write_spec(folder), until="ingest").warnings == ()
    assert mode(store(folder)) == expected


def test_what_was_stored_before_is_closed_too_and_the_sources_group_keeps_it(folder, run_pipeline):
    run_pipeline(write_spec(folder), until="ingest")
    before = list(store(folder).rglob("*"))
    os.chown(newest := folder / "data" / "2024-06-05.csv", -1, another_group())
    newest.chmod(0o640)
    run_pipeline(write_spec(folder), "2024-06-05", until="ingest")
    assert mode(store(folder)) == 0o750
    assert {mode(path) for path in before if path.exists()} == {0o750, 0o640}
    assert {path.stat().st_gid for path in store(folder).rglob("*")} == {another_group()}


def test_a_named_group_shares_the_store_of_a_closed_source(folder, run_pipeline):
    (folder / "data").chmod(0o700)
    run_pipeline(write_spec(folder), until="ingest")
    run_pipeline(write_spec(folder, store_access=another_group()), "2024-06-05", until="ingest")
    assert mode(store(folder)) == 0o770
    paths = list(store(folder).rglob("*"))
    assert all(p.stat().st_gid == another_group() and mode(p) & stat.S_IRGRP for p in paths)


def test_it_can_be_left_to_the_umask_and_an_unknown_group_is_named(folder, run_pipeline):
    (folder / "data").chmod(0o700)
    run_pipeline(write_spec(folder, store_access="umask"), until="ingest")
    assert mode(store(folder)) == 0o755
    with pytest.raises(SpecError, match="no group 'no-such-team'"):
        run_pipeline(write_spec(folder, store_access="no-such-team"), until="ingest")

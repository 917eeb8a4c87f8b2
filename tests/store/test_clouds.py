"""adlfs against Azurite, and gcsfs' own errors. `benchmarks.deployment.azure` runs whole nights."""

import datetime as dt

import pytest

from pipeline_runtime.sources.discovery.partitions import find_partitions
from pipeline_runtime.spec import load_spec
from pipeline_runtime.store import files, remote
from tests.support.pipelines import write_days, write_spec
from tests.support.services import Azurite

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def azurite(tmp_path_factory):
    if not Azurite.program:
        pytest.skip("Azurite (`azurite-blob`) is not on the PATH")
    with (
        Azurite(tmp_path_factory.mktemp("azurite")) as server,
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setenv(*next(iter(server.environment.items())))
        yield server


def test_a_path_to_a_file_is_a_source_and_can_be_removed(azurite, tmp_path):
    write_days(tmp_path, rows=20)
    for path in (tmp_path / "data").iterdir():
        files.upload(f"{azurite.container}/data/{path.name}", str(path))
    spec = load_spec(write_spec(tmp_path, source={"path": azurite.container + "/data/{date}.csv"}))
    store = spec.open_store(f"{azurite.container}/store")
    first, *_ = found = find_partitions(spec, dt.date(2024, 6, 4), store)
    assert len(found) == 4
    assert [files.create(store.path("once"), text) for text in (b"a", b"b")] == [True, False]
    for path in (first.files[0].path, f"{azurite.container}/data", f"{azurite.container}/absent"):
        files.remove(path)
        assert not files.walk(path)


def test_azures_refusal_is_a_permission_error_even_from_rm(azurite, monkeypatch):
    import adlfs

    files.write_bytes(path := f"{azurite.container}/kept", b"")
    stranger = adlfs.AzureBlobFileSystem(connection_string=azurite.connection_string("d3Jvbmc="))
    for action in (
        lambda at: stranger.rm(at.path, expand_path=False),
        lambda at: stranger.cat_file(at.path),
    ):
        with pytest.raises(PermissionError, match="az://headrace/kept"):
            remote.call(path, action)


@pytest.mark.parametrize(("status", "tries"), [(401, 1), (403, 1), (503, 2)])
def test_only_a_passing_fault_of_gcs_is_tried_again(status, tries, monkeypatch):
    from gcsfs.retry import validate_response

    monkeypatch.setattr(remote, "PATIENCE_SECONDS", 0.0)
    made = []
    with pytest.raises(PermissionError if tries == 1 else ConnectionError):
        remote.call(
            "memory://a", lambda at: made.append(at) or validate_response(status, b"no", "a")
        )
    assert len(made) == tries

"""What must hold of a store at any moment, whatever was killed."""

from pipeline_runtime.artifacts.table import KINDS
from pipeline_runtime.artifacts.verification import VERIFICATION
from pipeline_runtime.registry import releases, serving_folder
from pipeline_runtime.store import files
from pipeline_runtime.store.store import checksum


def _assert_copy(artifact, folder, prefix=""):
    for file in artifact.manifest.files:
        if file.name.startswith(prefix):
            path = files.join(folder, file.name.removeprefix(prefix))
            assert (files.stat(path).size, checksum(path)) == (file.size, file.crc32), path


def assert_live_is_served(store):
    """The highest version is the history's last change, and a whole copy of its model."""
    last = releases.latest(store)
    assert serving_folder.versions(store)[-1:] == ([last.number] if last else [])
    if last:
        model = releases.served_by(store, last)
        for folder in (model.path("saved_model"), serving_folder.version_path(store, last.number)):
            _assert_copy(model, folder, "saved_model/")


def assert_whole(store):
    """Every committed artifact, the live model and each served version is complete.

    Returns the number of artifacts.
    """
    artifacts = [artifact for kind in KINDS.values() for artifact in store.artifacts(kind)]
    for artifact in artifacts:
        _assert_copy(artifact, artifact.folder)
    versions = serving_folder.versions(store)
    changes = {change.number: change for change in releases.changes(store)}
    for change in changes.values():
        verified = {each.facts.model for each in store.artifacts(VERIFICATION)}
        assert change.live.model in verified
    for number in versions:
        folder = serving_folder.version_path(store, number)
        if files.is_local(folder) or files.exists(files.join(folder, "saved_model.pb")):
            _assert_copy(releases.served_by(store, changes[number]), folder, "saved_model/")
    return len(artifacts)

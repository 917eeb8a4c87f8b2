"""Immutable artifacts, each committed by one conditional write of its manifest.

    STORE/NAME/KIND/FINGERPRINT/manifest.json     written last, and only if there is none
    STORE/NAME/KIND/FINGERPRINT/ATTEMPT/...       the files of one attempt

Readers open only what a manifest lists, so an attempt that died is never seen.
"""

import contextlib
import datetime as dt
import functools
import os
import tempfile
import uuid
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import IO, Any, Generic

from zlib_ng import zlib_ng

from pipeline_runtime.errors import HeadraceError
from pipeline_runtime.frozen import Frozen
from pipeline_runtime.store import disk, files, remote
from pipeline_runtime.store.documents import DamagedDocument, as_json, encode_document, read_as
from pipeline_runtime.store.fingerprint import ArtifactRef, F, Kind, R

MANIFEST = "manifest.json"


class StoredFile(Frozen):
    name: str
    size: int
    crc32: int


class Manifest(Frozen):
    kind: str
    fingerprint: str
    partition: str | None
    attempt: str
    created: dt.datetime
    recipe: dict[str, Any]
    files: tuple[StoredFile, ...]
    facts: dict[str, Any]


def checksum(path: str) -> int:
    crc = 0
    with files.open_read(path) as file:
        while chunk := file.read(4 << 20):
            crc = zlib_ng.crc32(chunk, crc)
    return crc


@dataclass(frozen=True)
class Artifact(Generic[R, F]):
    kind: Kind[R, F]
    manifest: Manifest
    folder: str

    @property
    def fingerprint(self) -> str:
        return self.manifest.fingerprint

    @functools.cached_property
    def recipe(self) -> R:
        return self.kind.recipe.model_validate(self.manifest.recipe)

    @functools.cached_property
    def facts(self) -> F:
        return self.kind.facts.model_validate(self.manifest.facts)

    def path(self, name: str) -> str:
        return files.join(self.folder, name)

    def files_in(self, subfolder: str) -> tuple[StoredFile, ...]:
        """The listed files below `subfolder`, named from there."""
        return tuple(
            file.model_copy(update={"name": file.name.removeprefix(f"{subfolder}/")})
            for file in self.manifest.files
            if file.name.startswith(f"{subfolder}/")
        )

    def download(self, subfolder: str, target: str) -> None:
        """Copy the listed files below `subfolder` into a local folder."""
        for file in self.files_in(subfolder):
            files.download(self.path(f"{subfolder}/{file.name}"), os.path.join(target, file.name))

    @contextlib.contextmanager
    def local(self, subfolder: str) -> Iterator[str]:
        """A subfolder on local disk, for TensorFlow, which can't read object stores."""
        if files.is_local(self.folder):
            yield self.path(subfolder)
            return
        with tempfile.TemporaryDirectory(prefix="headrace-") as target:
            self.download(subfolder, target)
            yield target


class CountingWriter:
    """Passes bytes on to a file, keeping their size and checksum."""

    closed = False

    def __init__(self, name: str, file: IO[bytes]) -> None:
        self._name, self._file, self._size, self._crc = name, file, 0, 0

    def write(self, data: Any) -> int:
        size = memoryview(data).nbytes
        self._size += size
        self._crc = zlib_ng.crc32(data, self._crc)
        self._file.write(data)
        return size

    def close(self) -> None:
        """Whoever opened the file closes it."""

    @property
    def stored(self) -> StoredFile:
        return StoredFile(name=self._name, size=self._size, crc32=self._crc)


@dataclass(frozen=True)
class OutputFolder:
    """A folder whose files are measured as they are written. It can be sent to other machines."""

    folder: str

    def path(self, name: str) -> str:
        return files.join(self.folder, name)

    @contextlib.contextmanager
    def open(self, name: str) -> Iterator[CountingWriter]:
        with files.open_write(self.path(name)) as file:
            yield CountingWriter(name, file)

    def write(self, name: str, data: Any) -> StoredFile:
        with self.open(name) as file:
            file.write(data)
        return file.stored

    def upload(self, local: str, subfolder: str = "") -> list[StoredFile]:
        """Copy a local folder in. `saved_model.pb` goes last, as it marks a whole model."""
        stored = []
        for entry in sorted(files.walk(local), key=lambda e: e.path.endswith("/saved_model.pb")):
            name = os.path.join(subfolder, os.path.relpath(entry.path, local))
            files.upload(self.path(name), entry.path)
            stored.append(StoredFile(name=name, size=entry.size, crc32=checksum(entry.path)))
        return stored


@dataclass(frozen=True)
class Draft(OutputFolder, Generic[R, F]):
    """A fresh place for one attempt at an artifact."""

    kind: Kind[R, F]
    ref: ArtifactRef
    home: str
    attempt: str

    @functools.cached_property
    def recipe(self) -> R:
        return self.kind.recipe_of(self.ref)

    @property
    def output_folder(self) -> OutputFolder:
        """For workers, which have no use for a recipe that may name a million files."""
        return OutputFolder(self.folder)

    def commit(self, stored: Iterable[StoredFile], facts: F) -> Artifact[R, F]:
        """Publish this attempt. If another got there first, that one is kept and returned."""
        manifest = Manifest(
            **self.ref.model_dump(exclude={"recipe"}),
            recipe=self.ref.stored_recipe,
            attempt=self.attempt,
            created=dt.datetime.now(dt.UTC),
            files=tuple(stored),
            facts=as_json(facts),
        )
        files.sync(self.path(file.name) for file in manifest.files)
        if not files.create(files.join(self.home, MANIFEST), encode_document(manifest)):
            self.discard()
        artifact = _open(self.kind, self.ref.fingerprint, self.home)
        if artifact is None:
            raise HeadraceError(f"{self.home} was removed while it was written. Run again.")
        return artifact

    def discard(self) -> None:
        files.remove(self.folder)


def _open(kind: Kind[R, F], fingerprint: str, home: str) -> Artifact[R, F] | None:
    try:
        manifest = read_as(Manifest, files.join(home, MANIFEST))
    except DamagedDocument as error:
        error.artifact = (kind.name, fingerprint)
        raise
    return Artifact(kind, manifest, files.join(home, manifest.attempt)) if manifest else None


@dataclass(frozen=True)
class Store:
    """One pipeline's part of a store: `root` is STORE/NAME."""

    root: str

    def __post_init__(self) -> None:
        if not files.is_local(self.root):
            remote.require_atomic_create(self.root)

    def path(self, *parts: str) -> str:
        return files.join(self.root, *parts)

    def find(self, kind: Kind[R, F], fingerprint: str | None) -> Artifact[R, F] | None:
        return _open(kind, fingerprint, self.path(kind.name, fingerprint)) if fingerprint else None

    def has(self, ref: ArtifactRef) -> bool:
        return files.exists(self.path(ref.kind, ref.fingerprint, MANIFEST))

    def get(self, kind: Kind[R, F], fingerprint: str) -> Artifact[R, F]:
        artifact = self.find(kind, fingerprint)
        if artifact is None:
            raise HeadraceError(
                f"{self.root} holds no {kind.name} artifact {fingerprint[:12]}. It was removed, or "
                "the spec changed during the run. Run the pipeline again from its first step."
            )
        return artifact

    def artifacts(self, kind: Kind[R, F]) -> Iterator[Artifact[R, F]]:
        """Every committed artifact of a kind."""
        for fingerprint in files.names(self.path(kind.name)):
            if artifact := self.find(kind, fingerprint):
                yield artifact

    def discard(self, kind: str, fingerprint: str) -> None:
        """Without its manifest an artifact is gone at once, whatever is left of its files."""
        path = self.path(kind, fingerprint, MANIFEST)
        files.remove(path)
        if files.is_local(path):
            with contextlib.suppress(FileNotFoundError):  # gc has removed the folder
                disk.sync_names([path])

    def draft(self, kind: Kind[R, F], ref: ArtifactRef) -> Draft[R, F]:
        home, attempt = self.path(ref.kind, ref.fingerprint), uuid.uuid4().hex[:12]
        return Draft(files.join(home, attempt), kind, ref, home, attempt)

"""Keeps the store as closed as the data that a run copies into it."""

import grp
import os
from collections.abc import Iterable, Iterator

from pipeline_runtime.artifacts.partitions import Partition
from pipeline_runtime.errors import SpecError
from pipeline_runtime.runner.processes.context import Reporter
from pipeline_runtime.spec import Spec
from pipeline_runtime.spec.source import Source
from pipeline_runtime.store import access, files, remote
from pipeline_runtime.store.store import Store

_SQLITE = "sqlite:///"


def _place(spec: Spec, source: Source) -> str | None:
    """A path or a URI. None for a database server or a catalog."""
    url = source.url.get_secret_value() if source.url else ""
    if url.startswith(_SQLITE):
        return files.resolve(url.removeprefix(_SQLITE).partition("?")[0], spec.folder)
    return source.path


def _places(spec: Spec, partitions: Iterable[Partition]) -> Iterator[str | None]:
    for source in (spec.source, *(table.source for table in spec.tables.values())):
        yield _place(spec, source)
    found = (file.path for partition in partitions for file in partition.files)
    yield from filter(os.path.isabs, found)


def _readers(spec: Spec, store: Store, partitions: Iterable[Partition]) -> access.Readers:
    places = list(_places(spec, partitions))
    found = access.readers((e for e in places if e and files.is_local(e)), store.root)
    needs_login = any(
        each is None or not (files.is_local(each) or remote.scheme(each) in remote.WEB)
        for each in places
    )
    return found & access.NOT_EVERYONE if needs_login else found


def _group(name: str) -> int:
    try:
        return int(name) if name.isdecimal() else grp.getgrnam(name).gr_gid
    except KeyError:
        raise SpecError(
            f"`store_access`: this machine has no group {name!r}. Give `source`, `umask`, or a "
            "group's name or number."
        ) from None


def close_store(
    spec: Spec, store: Store, partitions: Iterable[Partition], reporter: Reporter
) -> None:
    """A store in a bucket has the bucket's own policy."""
    if spec.store_access == "umask" or not files.is_local(store.root):
        return
    was_used = bool(files.names(store.path("runs")))
    try:
        if spec.store_access != "source":
            access.share(store.root, _group(spec.store_access))
        elif access.close(store.root, _readers(spec, store, partitions)) and was_used:
            reporter.warn(
                f"{store.root} was open to people who can't read its source, and is now closed to "
                "them. To share it with a group, set `store_access` to that group's name."
            )
    except PermissionError as error:
        raise SpecError(
            f"Can't set who may read {store.root} ({error.strerror}), and it will hold the "
            "source's rows. Run this once as its owner, or set `store_access: umask` to leave its "
            "permissions as they are."
        ) from None

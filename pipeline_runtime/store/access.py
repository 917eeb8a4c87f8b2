"""Who may read a store on a local disk: no more people than may read its sources."""

import contextlib
import errno
import functools
import os
import stat
import struct
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

_GROUP = stat.S_IRWXG
_OTHERS = stat.S_IRWXO
# Linux's form of a default ACL: a version, then a tag, the rights and no id for each class of user.
_ACL_VERSION = 2
_ACL_TAGS_AND_SHIFTS = ((0x01, 6), (0x04, 3), (0x20, 0))
_NO_ID = 0xFFFFFFFF


@dataclass(frozen=True)
class Readers:
    """Those who may read something, beside its owner."""

    others: bool = True
    groups: frozenset[int] | None = None  # a reader is in all of these; None for no group at all

    def __and__(self, other: "Readers") -> "Readers":
        if self.others or other.others:
            return other if self.others else self
        if self.groups is None or other.groups is None:
            return OWNER
        return Readers(False, self.groups | other.groups)


ANYONE = Readers()
OWNER = Readers(False)
# For data behind a login, which has no group: the store's own group is left as it is.
NOT_EVERYONE = Readers(False, frozenset())


def _has_acl(path: str) -> bool:
    with contextlib.suppress(OSError, AttributeError):
        return "system.posix_acl_access" in os.listxattr(path)
    return False


def _readers_of(path: str) -> Readers:
    found = os.stat(path)
    is_folder = stat.S_ISDIR(found.st_mode)
    if found.st_mode & (stat.S_IXOTH if is_folder else stat.S_IROTH):
        return ANYONE
    # With an ACL, the group's bits are a ceiling for those whom it names, and not the group's own.
    if found.st_mode & (stat.S_IXGRP if is_folder else stat.S_IRGRP) and not _has_acl(path):
        return Readers(False, frozenset([found.st_gid]))
    return OWNER


def readers(paths: Iterable[str], store: str) -> Readers:
    """Of all these files. A folder that holds the store too guards both alike."""
    inside = f"{os.path.realpath(store)}/"

    @functools.cache
    def through(folder: str) -> Readers:
        if inside.startswith(f"{folder.rstrip('/')}/"):
            return ANYONE
        return _readers_of(folder) & through(os.path.dirname(folder))

    found, real_folder = ANYONE, functools.cache(os.path.realpath)
    for path in paths:
        with contextlib.suppress(OSError):  # it has expired, or is a pattern
            own = os.path.realpath(path) if os.path.islink(path) else path
            found &= _readers_of(own) & through(real_folder(os.path.dirname(own)))
    return found


def _everything_in(root: str) -> Iterator[str]:
    for folder, folders, names in os.walk(root):
        yield from (os.path.join(folder, name) for name in (*folders, *names))


def _set(path: str, mode: int, group: int) -> None:
    """`mode` is that of a folder. Whatever is made in one inherits it, if the disk has ACLs."""
    found = os.lstat(path)
    if stat.S_ISLNK(found.st_mode):
        return
    if found.st_gid != group:
        os.chown(path, -1, group)
    if not stat.S_ISDIR(found.st_mode):
        os.chmod(path, mode & 0o666)
        return
    os.chmod(path, mode)
    rights = ((tag, mode >> shift & 0o7, _NO_ID) for tag, shift in _ACL_TAGS_AND_SHIFTS)
    acl = struct.pack("<I", _ACL_VERSION) + b"".join(struct.pack("<HHI", *e) for e in rights)
    with contextlib.suppress(OSError, AttributeError):  # the top folder still guards it all
        os.setxattr(path, "system.posix_acl_default", acl)


def _apply(root: str, mode: int, group: int) -> bool:
    found = os.stat(root)
    if (found.st_mode & 0o777, found.st_gid) == (mode & 0o777, group):
        return False
    mode |= stat.S_ISGID if mode & _GROUP else 0
    _set(root, mode, group)
    if os.stat(root).st_mode & 0o777 != mode & 0o777:
        raise PermissionError(errno.EPERM, "its disk keeps no permissions", root)
    for path in _everything_in(root):
        with contextlib.suppress(OSError):  # a teammate's, or removed meanwhile
            _set(path, mode, group)
    return True


def close(root: str, allowed: Readers) -> bool:
    """Shut out all but `allowed`. It opens nothing. True if anyone was shut out."""
    if allowed.others:
        return False
    os.makedirs(root, exist_ok=True)
    found = os.stat(root)
    mode = found.st_mode & 0o777 & ~_OTHERS
    if allowed.groups is not None and allowed.groups <= {found.st_gid}:
        return _apply(root, mode, found.st_gid)
    if allowed.groups is not None and len(allowed.groups) == 1 and found.st_mode & stat.S_IXOTH:
        # The source's group could read the store among the others, and goes on doing so.
        with contextlib.suppress(PermissionError):  # we are not in that group
            return _apply(root, mode & ~_GROUP | (found.st_mode & _OTHERS) << 3, *allowed.groups)
    return _apply(root, mode & ~_GROUP, found.st_gid)


def share(root: str, group: int) -> bool:
    """Let this group read and write, and nobody else. True if that is a change."""
    os.makedirs(root, exist_ok=True)
    return _apply(root, stat.S_IRWXU | _GROUP, group)

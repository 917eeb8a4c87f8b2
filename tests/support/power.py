"""Simulates power cuts. As a script, it stands in for `python -P -m`, and reports each sync.

A run is recorded once: before each of its syncs, what the folder holds and what of that has been
synced. Any such moment can then be laid out as a disk might have it after a cut. Only what POSIX
promises is sure to last: a file's bytes once it was synced, and a name once its folder was.
"""

import contextlib
import os
import resource
import runpy
import shlex
import stat
import sys
import threading
from dataclasses import dataclass
from multiprocessing.connection import Client, Listener
from pathlib import Path

from pipeline_runtime.store import disk

# The chance that a name, and that a file's bytes, last although they were not synced.
LUCK = {"nothing": (0, 0), "names alone": (1, 0), "some of each": (0.5, 0.5)}


@dataclass(frozen=True)
class Moment:
    """By inode: a file's bytes, or a folder's inodes by name."""

    root: int
    written: dict
    synced: dict
    path: str | None  # what was about to be synced; None once the command has ended

    def lay_out(self, target, rng, luck, inode=None):
        inode = inode or self.root
        written, synced = self.written[inode], self.synced.get(inode)
        if isinstance(written, bytes):
            if written != synced and rng.random() >= luck[1]:
                written = synced or written[: int(len(written) * luck[1] * rng.random())]
            Path(target).write_bytes(written)
            return
        os.mkdir(target)
        for name in sorted({*written, *(synced or {})}):
            if found := (written if rng.random() < luck[0] else synced or {}).get(name):
                self.lay_out(os.path.join(target, name), rng, luck, found)


class Recorder:
    """All that the folder holds at the start counts as synced."""

    def __init__(self, folder):
        _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 10_000), most))
        self._folder, self._lock = str(folder), threading.Lock()
        self._open, self._stamps, self._written = {}, {}, {}
        self._look(self._folder)
        self._synced, self.moments = dict(self._written), []

    def _look(self, path):
        descriptor = os.open(path, os.O_RDONLY)
        found = os.fstat(descriptor)
        inode, stamp = found.st_ino, (found.st_size, found.st_mtime_ns)
        # An inode that is held open can't be given to another file.
        if self._open.setdefault(inode, descriptor) != descriptor:
            os.close(descriptor)
        if stat.S_ISDIR(found.st_mode):
            names = {}
            for name in os.listdir(self._open[inode]):
                with contextlib.suppress(FileNotFoundError):
                    names[name] = self._look(os.path.join(path, name))
            self._written[inode] = names
        elif self._stamps.get(inode) != stamp:
            self._written[inode] = os.pread(self._open[inode], found.st_size, 0)
            self._stamps[inode] = stamp
        return inode

    def fsync(self, path):
        """A replacement for `disk.fsync`."""
        if path is None or f"{path}/".startswith(f"{self._folder}/"):
            with self._lock:
                root = self._look(self._folder)
                if path:
                    inode = self._look(path)
                    if self._synced.get(inode) == self._written[inode]:
                        return
                self.moments.append(Moment(root, dict(self._written), dict(self._synced), path))
                if path:
                    self._synced[inode] = self._written[inode]

    def finish(self):
        """Every moment, of which the last is the end."""
        self.fsync(None)
        for descriptor in self._open.values():
            os.close(descriptor)
        return self.moments

    @contextlib.contextmanager
    def listening(self, script):
        """Writes `script`: a Python whose syncs are recorded."""

        def answer():
            while path := (caller := listener.accept()).recv():
                with caller:
                    with contextlib.suppress(FileNotFoundError):
                        self.fsync(path)
                    caller.send(None)

        with Listener(family="AF_UNIX") as listener:
            command = shlex.join([sys.executable, "-P", __file__, listener.address])
            Path(script).write_text(f'#!/bin/sh\nexec {command} "$@"\n')
            Path(script).chmod(0o755)
            thread = threading.Thread(target=answer, daemon=True)
            thread.start()
            yield
            Client(listener.address).send(None)
            thread.join()


if __name__ == "__main__":
    _, address, _, _, *sys.argv = sys.argv

    def report(path):
        with Client(address) as recorder:
            recorder.send(os.path.abspath(path))
            recorder.recv()

    disk.fsync = report
    runpy.run_module(sys.argv[0], run_name="__main__")

"""Makes each kind of write to a store fail once. As a script, it stands in for `python -P -m`."""

import contextlib
import errno
import hashlib
import os
import re
import runpy
import sys

from pipeline_runtime.store import files


def failing_write(store, ledger):
    """A replacement for `files._local_write`. `ledger` is a folder of the failed writes."""
    real = files._local_write

    @contextlib.contextmanager
    def write(path, place, sync):
        # Without ids, dates and counters, a retry's write is known for the same one.
        kind = re.sub(r"[0-9a-f]{6,}|\d+", "#", os.path.relpath(path, store))
        mark = os.path.join(ledger, hashlib.sha256(kind.encode()).hexdigest())
        with real(path, place, sync) as file:
            yield file
            if path.startswith(store) and not os.path.exists(mark):
                with open(mark, "w") as note:
                    note.write(kind)
                file.truncate(file.tell() // 2)
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), path)

    return write


if __name__ == "__main__":
    files._local_write = failing_write(*sys.argv[1:3])
    runpy.run_module(sys.argv[-1], run_name="__main__")

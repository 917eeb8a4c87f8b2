"""Work on other machines, which killing a child process would leave running."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator

# How long a child gets to cancel such work before it is killed.
GRACE_SECONDS = 30.0
_pending: list[Callable[[], None]] = []


@contextlib.contextmanager
def cancellable(cancel: Callable[[], None]) -> Iterator[None]:
    """`cancel` is called if this block fails, or the process is told to end inside it."""
    _pending.append(cancel)
    try:
        yield
    except BaseException:
        with contextlib.suppress(Exception):  # the first error is the one to report
            cancel()
        raise
    finally:
        _pending.remove(cancel)


def cancel_all() -> None:
    threads = [threading.Thread(target=cancel, daemon=True) for cancel in _pending[:]]
    deadline = time.monotonic() + GRACE_SECONDS
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(max(deadline - time.monotonic(), 0))

"""TensorFlow's servers listen on every interface, take no password, and have no setting for it."""

import contextlib
import os
import socket


def confine_to_loopback(port: int) -> bool:
    """Tie this process's listeners on `port` to the loopback device. Only Linux can."""
    if not hasattr(socket, "SO_BINDTODEVICE") or not os.path.isdir("/proc/self/fd"):
        return False
    results = []
    for name in os.listdir("/proc/self/fd"):
        with contextlib.suppress(OSError):  # most are not sockets, and some have closed
            results.append(_confine(int(name), port))
    return True in results and False not in results


def _confine(descriptor: int, port: int) -> bool | None:
    """None if this is not a listener on the port."""
    found = socket.socket(fileno=descriptor)
    try:
        internet = found.family in (socket.AF_INET, socket.AF_INET6)
        listens = internet and found.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN)
        if not listens or found.getsockname()[1] != port:
            return None
        try:
            found.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"lo")
        except OSError:
            return False
        return True
    finally:
        found.detach()

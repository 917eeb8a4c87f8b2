"""How history's cost grows with its events and keys, with the store on an S3 server.

    python -m benchmarks.history_on_s3 [--events 2000000]

It runs that many events, with a tenth as many keys, and then ten times both. Ingest is done
beforehand, and what a run of next to no events costs is taken off.
"""

import argparse
import os
import socket
import socketserver
import tempfile
import threading
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

from benchmarks.history import DAYS, run, write_day, write_spec
from tests.support.services import LOOPBACK, S3Server


class Counter(socketserver.BaseRequestHandler):
    """Passes a connection on to the server, and counts the bytes that come back."""

    port = 0
    received: list[int]

    def handle(self) -> None:
        def carry(source: socket.socket, target: socket.socket, sizes: list[int]) -> None:
            with suppress(OSError):
                while data := source.recv(1 << 20):
                    sizes.append(len(data))
                    target.sendall(data)
                target.shutdown(socket.SHUT_WR)

        with socket.create_connection((LOOPBACK, self.port)) as server:
            threading.Thread(target=carry, args=(self.request, server, []), daemon=True).start()
            carry(server, self.request, self.received)


def cost(folder: Path, events: int) -> tuple[float, float]:
    spec = write_spec(folder, store=f"{S3Server.bucket}/{events}")
    for day in DAYS[:-1]:
        write_day(folder, day, events // (len(DAYS) - 1), events // 10)
    run(spec, DAYS[-2], "check")
    Counter.received = []
    found, read = run(spec, DAYS[-2]), sum(Counter.received) / 1e6
    print(f"{events:>11,} {found} {read:7.0f} MB read, {found.largest_gb:.2f} GB in one process")
    return found.cpu, read


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=2_000_000)
    events = parser.parse_args().events
    with tempfile.TemporaryDirectory() as folder:
        server, proxy = S3Server(folder), socketserver.ThreadingTCPServer((LOOPBACK, 0), Counter)
        Counter.port = urlsplit(server.environment["AWS_ENDPOINT_URL"]).port
        proxy.daemon_threads, Counter.received = True, []
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        os.environ.update(server.environment)
        os.environ["AWS_ENDPOINT_URL"] = f"http://{LOOPBACK}:{proxy.server_address[1]}"
        try:
            server.start()
            costs = [cost(Path(folder, str(n)), n) for n in (3100, events, 10 * events)]
        finally:
            server.kill()
    for name, least, small, large in zip(("CPU", "bytes"), *costs, strict=True):
        print(f"{name}: {(large - least) / (small - least):.1f} times")


if __name__ == "__main__":
    main()

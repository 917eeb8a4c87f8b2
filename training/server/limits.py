"""What a server refuses, so that no client can hold it up or use up its memory."""

from dataclasses import dataclass

HEADER_BYTES = 64 << 10
REQUEST_ROWS = 10_000
ANSWER_SCORES = 1_000_000  # a request's rows, times the model's classes
EXPLAINED_ROWS = 100
EXPLAINING_REQUESTS = 16  # at once, so that they can't fill the queue
EXPLAINING_COST = 100_000  # a request to explain may take as long as scoring this many rows
# A request must arrive in this time, plus a second for each SLOWEST_RATE bytes that it has sent.
ARRIVAL_SECONDS = 5
SLOWEST_RATE = 128 << 10
UNREAD_SECONDS = 30  # for a client to take an answer that has filled its socket
UNREAD_BYTES = 256 << 20  # of all such answers
DRAIN_SECONDS = 25  # Kubernetes kills a container 30 seconds after SIGTERM


@dataclass(frozen=True)
class Limits:
    body_bytes: int
    queue: int  # requests that wait for their scores
    idle_seconds: int  # between a connection's requests

    @property
    def held_bytes(self) -> int:
        """Of all the bodies that are arriving or waiting."""
        return max(128 << 20, 2 * self.body_bytes)

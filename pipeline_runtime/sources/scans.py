"""Passes over raw data that come before ingest: hashing, cutting, and finding each day's rows."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, TypeVar

from pipeline_runtime.cpus import cores

T = TypeVar("T")
U = TypeVar("U")


class Scan(NamedTuple):
    """`function` and `arguments` must pickle, and the result must be JSON or `Frozen` values."""

    function: Callable[..., Any]
    arguments: tuple[Any, ...]
    size: int  # about how many bytes it reads

    def __call__(self) -> Any:
        return self.function(*self.arguments)


def in_threads(function: Callable[[U], T], items: Iterable[U]) -> list[T]:
    with ThreadPoolExecutor(cores()) as pool:
        return list(pool.map(function, items))


class Scanner:
    """Runs scans in this process. A run on a cluster has one that sends them to its workers."""

    def run(self, scans: Sequence[Scan], returns: type[T]) -> list[T]:
        return in_threads(Scan.__call__, scans)

    def run_groups(self, groups: Sequence[Sequence[Scan]], returns: type[T]) -> list[list[T]]:
        """All at once, since each job on a cluster has a cost of its own."""
        results = iter(self.run([scan for group in groups for scan in group], returns))
        return [[next(results) for _ in group] for group in groups]

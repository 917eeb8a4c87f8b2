"""Holds shards to their manifest, and divides them among workers."""

import os
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from pipeline_runtime.artifacts.dataset import Dataset, Shard
from pipeline_runtime.artifacts.records import RECORDS
from pipeline_runtime.errors import DataError
from pipeline_runtime.runner.processes.context import Reporter
from pipeline_runtime.spec.split import SplitName
from pipeline_runtime.store import files
from pipeline_runtime.store.store import Store, checksum

# Above this, a pass for checksums delays training too long. Every record has its own checksum,
# so damage that keeps a shard's size then stops training when it is reached.
_CHECKSUM_BYTES = 4 << 30


class Slice(Shard):
    """A shard of which a dataset holds only the rows from `start` up to `stop`."""

    start: int
    stop: int


@dataclass(frozen=True)
class Part:
    """The rows of a shard from `start` up to `stop`."""

    shard: Shard
    start: int
    stop: int

    @property
    def rows(self) -> int:
        return self.stop - self.start


def share(shards: Sequence[Shard], worker: int = 0, workers: int = 1) -> list[Part]:
    """One worker's rows. Shares differ by one row at most, however uneven or few the shards."""
    held = [
        Part(s, s.start, s.stop) if isinstance(s, Slice) else Part(s, 0, s.rows) for s in shards
    ]
    total = sum(each.rows for each in held)
    first, end = total * worker // workers, total * (worker + 1) // workers
    parts, passed = [], 0
    for each in held:
        start, stop = max(first - passed, 0), min(end - passed, each.rows)
        part = Part(each.shard, each.start + start, each.start + stop)
        if part.rows > 0:
            parts.append(part)
        passed += each.rows
    return parts


def damaged(store: Store, faults: Sequence[tuple[Shard, str]]) -> DataError:
    """The error for shards that differ from their manifest."""
    named = [f"{store.path(shard.path)} {fault}." for shard, fault in faults[:5]]
    more = [f"So do {len(faults) - 5} more."] if len(faults) > 5 else []
    fix = "Run the pipeline for this date again, from its first step, to remake the records."
    return DataError(" ".join(["A shard differs from its manifest:", *named, *more, fix]))


def _fault(path: str, shard: Shard, size: int | None, thorough: bool) -> str | None:
    if size is None:
        return "is missing"
    if size != shard.size:
        how = "is cut off" if size < shard.size else "has grown"
        return f"{how}: it has {size:,} bytes, not {shard.size:,}"
    return "has another checksum" if thorough and checksum(path) != shard.crc32 else None


def check_shards(
    store: Store, dataset: Dataset, splits: Iterable[SplitName], reporter: Reporter
) -> None:
    """Refuse shards that are missing or changed, and name files that no manifest lists.

    Shards on an object store have their checksums compared as they are copied.
    """
    shards = [shard for split in splits for shard in dataset.shards[split]]
    folders = {os.path.dirname(shard.path): shard for shard in shards}
    thorough = files.is_local(store.root) and sum(s.size for s in shards) <= _CHECKSUM_BYTES

    def listing(folder: str) -> tuple[dict[str, int], set[str]]:
        found = {
            folder + entry.path.rpartition(folder)[2]: entry.size
            for entry in files.walk(store.path(folder))
        }
        records = store.find(RECORDS, dataset.partition_of(folders[folder]).records)
        listed = {f"{folder}/{file.name}" for file in records.manifest.files} if records else found
        return found, set(found).difference(listed)

    with ThreadPoolExecutor(8) as threads:
        listings = list(threads.map(listing, folders))
        sizes = {path: size for found, _ in listings for path, size in found.items()}
        faults = list(
            threads.map(
                lambda s: _fault(store.path(s.path), s, sizes.get(s.path), thorough), shards
            )
        )
    if any(faults):
        raise damaged(store, [(s, fault) for s, fault in zip(shards, faults, strict=True) if fault])
    strays = sorted(
        store.path(path)
        for _, unlisted in listings
        for path in unlisted
        if not os.path.basename(path).startswith(".")
    )
    if strays:
        more = f" and {len(strays) - 5} more" if len(strays) > 5 else ""
        reporter.warn(f"No manifest lists {', '.join(strays[:5])}{more}. Strays are never read.")

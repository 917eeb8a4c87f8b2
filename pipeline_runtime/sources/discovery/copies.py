"""Finds files that were delivered twice, under another name or on another day."""

from collections.abc import Sequence

from pipeline_runtime.artifacts.partitions import InputFile, Partition
from pipeline_runtime.errors import DataError
from pipeline_runtime.spec.read_options import ReadOptions

Copy = tuple[Partition, InputFile]
_SHOWN = 3
_GLANCE_BYTES = 1 << 16


def _has_rows(read_options: ReadOptions, file: InputFile) -> bool:
    """Files that hold only a header or a schema are all alike, and do no harm."""
    # Planning need not load Arrow unless there are copies.
    from pipeline_runtime.sources.formats import readers
    from pipeline_runtime.sources.pieces import Span

    try:
        for each, kind in readers.of_files(read_options, [file]):
            raws = readers.module(kind).read(read_options, Span(each, chunk_bytes=_GLANCE_BYTES))
            return any(len(raw.lines) for raw in raws)
    except DataError:  # ingest will say what is wrong
        pass
    return False


def _message(copies: Sequence[Copy], others: int) -> str:
    is_one_day = len({partition.key for partition, _ in copies}) == 1
    shown = [file.name if is_one_day else f"{file.name} of {each.key}" for each, file in copies[:2]]
    more = f" and {len(copies) - 2} more" if len(copies) > 2 else ""
    rest = f" So are {others:,} more sets of files." if others else ""
    return (
        f"{' and '.join(shown)}{more} are identical, so their rows are read more than once.{rest} "
        "If that is a repeated delivery, remove the copy."
    )


def with_warnings(read_options: ReadOptions, partitions: Sequence[Partition]) -> list[Partition]:
    """The same partitions, with a note on each that has a copy in it."""
    alike: dict[object, list[Copy]] = {}
    for partition in partitions:
        for file in partition.files:
            if file.size and not file.is_referenced_image:
                alike.setdefault(file.digest, []).append((partition, file))
    sets = [each for each in alike.values() if len({file.path for _, file in each}) > 1]
    notes: dict[str, list[str]] = {}
    # Report the newest copies first, since earlier runs have reported the older ones.
    sets.sort(key=lambda copies: max(partition.key for partition, _ in copies), reverse=True)
    told = 0
    for at, copies in enumerate(sets):
        if told < _SHOWN and _has_rows(read_options, copies[0][1]):
            told += 1
            message = _message(copies, len(sets) - at - 1 if told == _SHOWN else 0)
            for key in {partition.key for partition, _ in copies}:
                notes.setdefault(key, []).append(message)
    return [
        each.model_copy(update={"notes": (*each.notes, *notes.get(each.key, ()))})
        for each in partitions
    ]

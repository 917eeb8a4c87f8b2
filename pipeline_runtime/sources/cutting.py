"""Cuts a partition into pieces. They depend on the data alone, never on the workers."""

import math
from collections.abc import Iterator, Sequence
from itertools import zip_longest

from pipeline_runtime.artifacts.partitions import InputFile, Partition
from pipeline_runtime.errors import DataError
from pipeline_runtime.sources.formats import readers
from pipeline_runtime.sources.pieces import PIECE_BYTES, Piece, Span
from pipeline_runtime.sources.scans import Scan, Scanner
from pipeline_runtime.spec.read_options import ReadOptions
from pipeline_runtime.spec.source import FILES

_FILES_PER_PIECE = 2000
_COLUMNS_PER_PIECE = 100  # each column of each piece has a fixed cost, so wider rows get more bytes
# A file under 1/16 of a piece's size shares a piece with its neighbours.
_SMALL = 16
_IMAGE_TO_ROW = 256  # an image is at least so many times larger than the row that names it


def _whole_files(read_options: ReadOptions, partition: Partition, piece_bytes: int) -> list[Piece]:
    if partition.stored:
        size = sum(file.size for file in partition.files)
        return [Piece(format="arrow", files=(), size=size, stored=partition.stored)]
    piece_bytes *= min(max(len(read_options.wanted) // _COLUMNS_PER_PIECE, 1), 3)
    pieces: list[Piece] = []
    group: list[InputFile] = []
    grouped, room, is_files = "", 0, read_options.source.kind == FILES

    def close_group() -> None:
        if group:
            total = sum(file.size for file in group)
            pieces.append(Piece(format=grouped, files=tuple(group), size=total))
            group.clear()

    for file, kind in readers.of_files(read_options, partition.files):
        points_to_images = read_options.has_images and kind in ("csv", "jsonl")
        size = max(1, piece_bytes // _IMAGE_TO_ROW) if points_to_images else piece_bytes
        is_small = kind == "images" or (is_files and file.size * _SMALL <= size)
        if not is_small or kind != grouped or room < file.size or len(group) == _FILES_PER_PIECE:
            close_group()
            grouped, room = kind, size
        if is_small:
            group.append(file)
            room -= file.size
            continue
        cut_bytes = size if file.size > size and hasattr(readers.module(kind), "cut") else 0
        pieces.append(Piece(format=kind, files=(file,), size=file.size, cut_bytes=cut_bytes))
    close_group()
    return pieces


def _cut_file(read_options: ReadOptions, whole: Piece) -> list[Piece] | str:
    """In one pass over it. Text says why it is refused."""
    try:
        span = Span(whole.files[0], chunk_bytes=whole.cut_bytes)
        spans = readers.module(whole.format).cut(read_options, span)
    except DataError as error:
        return str(error)
    pieces = []
    for span in spans:
        share = 1 if span.end is None else (span.end - span.start) / (spans[-1].end or 1)
        size = round(whole.size * share)
        pieces.append(
            Piece(
                format=whole.format,
                files=(),
                size=size,
                start=span.start,
                end=span.end,
                line=span.line,
            )
        )
    return pieces


def _selected(file: InputFile, pieces: Sequence[Piece]) -> Iterator[Piece]:
    """Those of a file's pieces that may hold rows of the day that it stands for."""
    first, last = (file.selection and file.selection.lines) or (0, math.inf)
    for piece, following in zip_longest(pieces, pieces[1:]):
        if piece.line <= last and not (following and following.line <= first):
            yield piece.model_copy(update={"files": (file,)})


def cut_each(
    partitions: Sequence[tuple[ReadOptions, Partition]],
    scanner: Scanner,
    piece_bytes: int = PIECE_BYTES,
) -> list[list[Piece] | str]:
    """Each one's pieces in order, or why it is refused. A file of many days is cut once."""
    results: list[list[Piece] | str] = []
    scans = {}
    for read_options, partition in partitions:
        try:
            results.append(wholes := _whole_files(read_options, partition, piece_bytes))
        except DataError as error:
            results.append(str(error))
            continue
        for whole in (each for each in wholes if each.cut_bytes):
            scan = Scan(_cut_file, (read_options, whole), whole.size)
            scans[partition.table, whole.files[0].path] = scan
    cuts = dict(zip(scans, scanner.run([*scans.values()], list[Piece] | str), strict=True))  # type: ignore[arg-type]

    def pieces_of(wholes: list[Piece], table: str | None) -> list[Piece] | str:
        pieces: list[Piece] = []
        for whole in wholes:
            if not whole.cut_bytes:
                pieces.append(whole)
            elif isinstance(found := cuts[table, whole.files[0].path], str):
                return found
            else:
                pieces += _selected(whole.files[0], found)
        return pieces

    return [
        each if isinstance(each, str) else pieces_of(each, partition.table)
        for each, (_, partition) in zip(results, partitions, strict=True)
    ]


def cut(
    read_options: ReadOptions,
    partition: Partition,
    piece_bytes: int = PIECE_BYTES,
    scanner: Scanner | None = None,
) -> list[Piece]:
    (pieces,) = cut_each([(read_options, partition)], scanner or Scanner(), piece_bytes)
    if isinstance(pieces, str):
        raise DataError(pieces)
    return pieces

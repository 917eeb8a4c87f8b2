"""Reads a piece or a file as batches of typed rows."""

import functools
import os
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from pipeline_runtime.artifacts.partitions import InputFile
from pipeline_runtime.errors import SpecError
from pipeline_runtime.sources import days, stored_rows
from pipeline_runtime.sources.cutting import cut
from pipeline_runtime.sources.discovery import not_data, patterns
from pipeline_runtime.sources.formats import readers
from pipeline_runtime.sources.parsing.conventions import Conventions
from pipeline_runtime.sources.parsing.rows import typed
from pipeline_runtime.sources.pieces import PIECE_BYTES, Batch, Piece, RawBatch, Span
from pipeline_runtime.spec.read_options import ReadOptions
from pipeline_runtime.spec.source import FILES
from pipeline_runtime.store import files

__all__ = ["PIECE_BYTES", "Batch", "Piece", "ReadOptions", "cut", "read", "read_file"]

_EVIDENCE_BYTES = 1 << 20


def conventions_of(read_options: ReadOptions, file: InputFile, kind: str) -> Conventions:
    def scan(as_text: ReadOptions) -> Iterator[RawBatch]:
        return readers.module(kind).read(as_text, Span(file, chunk_bytes=_EVIDENCE_BYTES))

    return Conventions(read_options, scan)


@functools.lru_cache(16)
def _shared_conventions(read_options: str, file: InputFile, kind: str) -> Conventions:
    """A worker consults a large file once, however many of its pieces it reads."""
    return conventions_of(ReadOptions.model_validate_json(read_options), file, kind)


def span_conventions(read_options: ReadOptions, span: Span, kind: str) -> Conventions:
    if span.end is None:
        return conventions_of(read_options, span.file, kind)
    return _shared_conventions(read_options.model_dump_json(), span.file, kind)


def _raws(read_options: ReadOptions, span: Span, kind: str) -> Iterator[RawBatch]:
    """The span's rows, or those of them that are of the day that the file stands for."""
    rows = span.file.selection
    if not (rows and rows.day and rows.lines):
        yield from readers.module(kind).read(read_options, span)
        return
    own = [day.toordinal() for day in (rows.day, *rows.other_days)]
    conventions = span_conventions(days.dates_alone(read_options), span, kind)
    for raw in readers.module(kind).read(days.with_dates(read_options), span):
        if len(raw.lines) and raw.lines[0] > rows.lines[1]:
            return
        ordinals, _ = days.days_of(read_options, conventions, raw, span.file)
        yield days.rows_where(raw, np.isin(ordinals, own))


def typed_parts(
    read_options: ReadOptions, conventions: Conventions, raw: RawBatch, file: InputFile
) -> Iterator[Batch]:
    has_images = any(read_options.columns[name].type == "image" for name in read_options.wanted)
    for part in readers.module("images").load(read_options, raw, file) if has_images else [raw]:
        batch = typed(read_options, conventions, part, file)
        if len(batch.lines) or batch.rejects:
            yield batch


def read_span(read_options: ReadOptions, span: Span, kind: str) -> Iterator[Batch]:
    conventions = span_conventions(read_options, span, kind)
    for raw in _raws(read_options, span, kind):
        yield from typed_parts(read_options, conventions, raw, span.file)


def read(read_options: ReadOptions, piece: Piece) -> Iterator[Batch]:
    """The piece's rows, in the source's order. No batch has rows of two files."""
    if piece.stored:
        yield from stored_rows.read(read_options, piece.stored)
    for span in spans_of(piece):
        yield from read_span(read_options, span, piece.format)


def spans_of(piece: Piece) -> Iterator[Span]:
    size = PIECE_BYTES
    if piece.end is not None and piece.format != "parquet":
        size = max(size, piece.end - piece.start)
    for file in piece.files:
        yield Span(file, piece.start, piece.end, piece.line, size, piece.segments)


def input_files(path: str) -> list[InputFile]:
    """The files that a path, folder or pattern names, without hashing them."""
    whole = files.resolve(path, os.getcwd())
    if not (entries := (matches := patterns.match(whole)).found):
        raise SpecError(f"Nothing {matches.nothing(path)}. Check the path.")
    not_data.refuse_tables((entry.path for entry in entries), set())
    return [
        InputFile(
            path=entry.path,
            name=os.path.basename(whole)
            if entry.path == whole
            else entry.path.removeprefix(f"{whole}/"),
            size=entry.size,
            digest="",
            stamp=entry.stamp,
        )
        for entry in entries
    ]


def for_files(read_options: ReadOptions, found: Sequence[InputFile]) -> ReadOptions:
    """The reading of files that need not have the format of the spec's source."""
    source, named = read_options.source, {readers.by_name(file.path) for file in found} - {None}
    if source.kind == FILES and (not named or source.format in named):
        return read_options
    return read_options.at(found[0].path, format=None)


def read_file(
    read_options: ReadOptions, path: str | os.PathLike[str], chunk_bytes: int = PIECE_BYTES
) -> Iterator[Batch]:
    """Read a file, or a folder of them, in any format."""
    found = input_files(os.fspath(path))
    notes = patterns.match(files.resolve(os.fspath(path), os.getcwd())).notes
    read_options = for_files(read_options, found)
    for file, kind in readers.of_files(read_options, found):
        for batch in read_span(read_options, Span(file, chunk_bytes=chunk_bytes), kind):
            yield replace(batch, warnings=[*notes, *batch.warnings])
            notes = []

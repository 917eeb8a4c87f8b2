"""Reads a TFRecord file's framing, checks its checksums, and gives its features as columns."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from pipeline_runtime.artifacts.tfrecords.example_decoder import Examples
from pipeline_runtime.artifacts.tfrecords.framing import (
    FOOTER_BYTES,
    HEADER_BYTES,
    checksum,
    header,
)
from pipeline_runtime.errors import DataError
from pipeline_runtime.sources import limits
from pipeline_runtime.sources.formats import streams
from pipeline_runtime.sources.parsing import names
from pipeline_runtime.sources.parsing.lists import lengths_of, sole_items
from pipeline_runtime.sources.pieces import RawBatch, Span, numbered
from pipeline_runtime.spec.read_options import ReadOptions

_CHUNK_BYTES = 4 << 20  # decoding takes several times a chunk's size


def _chunks(span: Span) -> Iterator[tuple[Examples, int]]:
    """Whole records, with the number of the first."""
    held, number = b"", 1

    def refuse(offset: int, cause: str) -> DataError:
        return DataError(
            f"{span.file.name}, record {number + offset}: {cause}. Copy or export the file again, "
            "or set `source.format`."
        )

    try:
        for chunk in streams.chunks(span.file, min(span.chunk_bytes, _CHUNK_BYTES)):
            held += chunk
            bounds: list[tuple[int, int]] = []
            at = 0
            while at + HEADER_BYTES <= len(held):
                size = int.from_bytes(held[at : at + 8], "little")
                if not held.startswith(header(size), at):
                    raise refuse(len(bounds), "the data is damaged, or not TFRecords")
                if size > limits.RECORD_BYTES:
                    raise refuse(len(bounds), f"it is over the limit of {limits.RECORD_LIMIT}")
                start, end = at + HEADER_BYTES, at + HEADER_BYTES + size
                if end + FOOTER_BYTES > len(held):
                    break
                if not held.startswith(checksum(held[start:end]), end):
                    raise refuse(len(bounds), "its checksum is wrong")
                bounds.append((start, end))
                at = end + FOOTER_BYTES
            if bounds:
                yield Examples(held[:at], *np.array(bounds, np.int64).T), number
            held, number = held[at:], number + len(bounds)
    except streams.BrokenStream as error:
        raise error.at(span.file, f"record {number}") from None
    if held:
        raise refuse(0, "the file is cut off")


def column_names(read_options: ReadOptions, span: Span) -> list[str]:
    return next((sorted(examples.keys) for examples, _ in _chunks(span)), [])


def _single(lists: Any, name: str, raw: RawBatch) -> Any:
    lengths = lengths_of(lists)
    for line, length in zip(raw.lines[lengths > 1].tolist(), lengths[lengths > 1], strict=True):
        raw.rejects.append((line, name, f"it has {length} values; declare the column a list"))
    return sole_items(lists)


def read(read_options: ReadOptions, span: Span) -> Iterator[RawBatch]:
    in_path, seen = names.from_path(read_options, span.file), set()
    for examples, number in _chunks(span):
        names.hold_to_limit(len(examples.keys), span.file)
        seen.update(examples.keys)
        places = names.candidates(read_options.columns, examples.keys)
        raw = RawBatch({}, numbered(number, examples.count))
        for name in read_options.wanted:
            column = read_options.columns[name]
            if name in places:
                lists = examples.column(places[name][0])
                is_single = column.type == column.element
                raw.columns[name] = _single(lists, name, raw) if is_single else lists
            elif name not in in_path:
                raw.columns[name] = pa.nulls(examples.count)
        damaged = raw.lines[examples.damaged].tolist()
        raw.rejects[:0] = [(line, None, "the record is not a tf.train.Example") for line in damaged]
        yield raw
    names.refuse_absent(read_options, names.suspects(read_options, seen), sorted(seen), span.file)

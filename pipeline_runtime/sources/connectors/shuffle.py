"""Sorts a table's rows by their hashes, through temporary files, on any number of workers.

Each worker spills its share of the table's files, in ranges of the hash. Each range is then one
piece. The pieces depend on the rows alone, and not on how the table stores them.
"""

import uuid
from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
import pyarrow as pa

from pipeline_runtime.artifacts.partitions import InputFile, Selection
from pipeline_runtime.artifacts.row_hashes import Hashes
from pipeline_runtime.errors import HeadraceError
from pipeline_runtime.frozen import Frozen
from pipeline_runtime.sources.days import Tally, row_hashes
from pipeline_runtime.sources.formats.columnar import MOST_CELLS
from pipeline_runtime.sources.parsing.outcome import whole
from pipeline_runtime.sources.pieces import Piece, RawBatch, Segment, numbered
from pipeline_runtime.store import files

RANGE_BYTES = 32 << 20
_SPILL_BYTES = 128 << 20  # of rows that a worker holds before it writes them out
_HASH = "\0hash"


class Spill(Frozen):
    path: str
    tally: Tally
    offsets: tuple[int, ...]  # where each range starts in the file, and the last one ends
    rows: tuple[int, ...]  # in each range


def ranges(file: InputFile) -> int:
    return file.size // RANGE_BYTES + 1


def hashes_of(raw: RawBatch, rows: Selection) -> Hashes:
    return row_hashes(raw.columns[name] for name in rows.columns)


def _write(rows: pa.Table, count: int, folder: str) -> Spill:
    hashes, path = rows[_HASH].to_numpy(), files.join(folder, uuid.uuid4().hex)
    places = ((hashes >> np.uint64(32)) * np.uint64(count) >> np.uint64(32)).astype(np.int64)
    counts, offsets = np.bincount(places, minlength=count).tolist(), [0]
    rows = rows.take(np.argsort(places, kind="stable")) if count > 1 else rows
    with files.open_write(path) as file:
        for start, end in pairwise(np.cumsum([0, *counts])):
            with pa.ipc.new_stream(file, rows.schema) as stream:
                stream.write_table(rows[start:end])
            offsets.append(file.tell())
    return Spill(path=path, tally=Tally.of(hashes), offsets=tuple(offsets), rows=tuple(counts))


def spill(raws: Iterator[RawBatch], file: InputFile, folder: str) -> Iterator[Spill]:
    assert file.selection
    held, size = [], 0
    for raw in raws:
        held.append(pa.table({**raw.columns, _HASH: hashes_of(raw, file.selection)}))
        if (size := size + held[-1].nbytes) >= _SPILL_BYTES:
            yield _write(pa.concat_tables(held), ranges(file), folder)
            held, size = [], 0
    if held:
        yield _write(pa.concat_tables(held), ranges(file), folder)


def pieces(spills: Sequence[Spill], file: InputFile, kind: str) -> list[Piece]:
    if sum((each.tally for each in spills), Tally()).digest != file.digest:
        raise HeadraceError(f"The {file.name} was replaced during the run. Run again.")
    found, line, size = [], 1, file.size // ranges(file)
    for at in range(ranges(file)):
        if segments := tuple(
            Segment(path=each.path, start=each.offsets[at], end=each.offsets[at + 1])
            for each in spills
            if each.rows[at]
        ):
            found.append(Piece(format=kind, files=(file,), size=size, line=line, segments=segments))
            line += sum(each.rows[at] for each in spills)
    return found


def read(segments: Sequence[Segment], line: int) -> Iterator[RawBatch]:
    parts = (files.read_range(each.path, each.start, each.end) for each in segments)
    rows = pa.concat_tables(pa.ipc.open_stream(part).read_all() for part in parts)
    order, step = np.argsort(rows[_HASH].to_numpy()), MOST_CELLS // 4 // max(rows.num_columns, 16)
    for at in range(0, len(order), step):
        part = rows.take(order[at : at + step]).drop_columns(_HASH)
        columns = dict(zip(part.column_names, map(whole, part.columns), strict=True))
        yield RawBatch(columns, numbered(line + at, part.num_rows))

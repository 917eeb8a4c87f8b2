"""Reads files the way ingest does, and gathers what comes out."""

from dataclasses import dataclass

import pyarrow as pa

from pipeline_runtime.artifacts.partitions import Partition
from pipeline_runtime.sources.parsing.columns import arrow_type
from pipeline_runtime.sources.reader import PIECE_BYTES, Piece, ReadOptions, cut, input_files, read
from pipeline_runtime.spec.source import Source


@dataclass
class Result:
    rows: list
    lines: list
    rejects: list
    warnings: set
    pieces: int = 1

    def column(self, name):
        return [row[name] for row in self.rows]

    @property
    def reasons(self):
        return {reject["line"]: reject["reason"] for reject in self.rejects}


def gather(read_options, batches, pieces=1):
    batches = list(batches)
    schema = pa.schema(
        [(name, arrow_type(read_options.columns[name])) for name in read_options.wanted]
    )
    for batch in batches:
        assert batch.table.schema == schema
        assert batch.table.num_rows == len(batch.lines)
        batch.table.validate(full=True)
    return Result(
        [row for batch in batches for row in batch.table.to_pylist()],
        [line for batch in batches for line in batch.lines.tolist()],
        [reject for batch in batches for reject in batch.rejects],
        {warning for batch in batches for warning in batch.warnings},
        pieces,
    )


def read_partition(read_options, partition, piece_bytes=PIECE_BYTES):
    sent = [
        Piece.model_validate_json(p.model_dump_json())
        for p in cut(read_options, partition, piece_bytes)
    ]
    return gather(
        read_options, (batch for piece in sent for batch in read(read_options, piece)), len(sent)
    )


def read_path(path, columns, *, piece_bytes=PIECE_BYTES, wanted=(), timezone="UTC", **source):
    source = Source(path=str(path), **source)
    read_options = ReadOptions(source=source, columns=columns, timezone=timezone, wanted=wanted)
    return read_partition(
        read_options, Partition(key="all", files=input_files(str(path))), piece_bytes
    )

"""Raw partitions to `rows` artifacts: files of typed rows, and the rows that were rejected."""

import functools
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from beam_jobs.execution.chain import Result, Task, commit_each, run_tasks, unique
from beam_jobs.execution.forks import spread
from pipeline_runtime.artifacts.partitions import Partition
from pipeline_runtime.artifacts.rows import FIRST_REJECTS, ROWS, RowFile, RowsFacts, RowsRecipe
from pipeline_runtime.errors import DataError
from pipeline_runtime.jobs.context import JobContext
from pipeline_runtime.rows.tables import FILE, LINE, column, write_table
from pipeline_runtime.sources.connectors import connect
from pipeline_runtime.sources.reading import PIECE_BYTES, Batch, Piece, Reading, cut, read
from pipeline_runtime.steps.ingest import ReadRows
from pipeline_runtime.store.store import Draft, Outbox, StoredFile

_REJECT_BYTES = 300


def reject_lines(rejects: Sequence[Mapping[str, Any]]) -> bytes:
    return "".join(f"{json.dumps(reject)}\n" for reject in rejects).encode()


def _gathered(batches: Iterable[Batch]) -> Iterator[list[Batch]]:
    """Runs of batches that are worth a file. Each small file is a batch of its own."""
    held, size = [], 0
    for batch in batches:
        held.append(batch)
        size += batch.table.get_total_buffer_size() + _REJECT_BYTES * len(batch.rejects)
        if size >= PIECE_BYTES // 2:
            yield held
            held, size = [], 0
    if held:
        yield held


def _joined(batches: Sequence[Batch]) -> pa.Table:
    """With strings as dictionaries, later steps hash and count each distinct value once."""
    table = pa.concat_tables(batch.table for batch in batches)
    arrays = {name: column(table, name) for name in table.column_names}
    coded = {n: a.dictionary_encode() if a.type == pa.string() else a for n, a in arrays.items()}
    names = pa.array([batch.file for batch in batches]).dictionary_encode()
    file = names.take(np.repeat(np.arange(len(batches)), [len(batch.lines) for batch in batches]))
    return pa.table({**coded, FILE: file, LINE: np.concatenate([b.lines for b in batches])})


def read_piece(reading: Reading, piece: Piece, outbox: Outbox, key: str) -> Iterator[Result]:
    stem = unique(key.rsplit("/", 1)[-1])
    found: dict[str, Any] = {"rejected": 0}
    found |= {name: [] for name in ("files", "row_files", "rejects", "first_rejects", "warnings")}
    try:
        for number, batches in enumerate(_gathered(read(reading, piece))):
            found["warnings"] += dict.fromkeys(w for batch in batches for w in batch.warnings)
            if any(len(batch.lines) for batch in batches):
                table = _joined(batches)
                stored = write_table(outbox, f"{stem}-{number}.arrow", table)
                found["files"].append(stored.model_dump())
                found["row_files"].append(
                    RowFile(name=stored.name, rows=table.num_rows).model_dump()
                )
            if rejects := [reject for batch in batches for reject in batch.rejects]:
                stored = outbox.write(f"{stem}-{number}.jsonl", reject_lines(rejects))
                found["files"].append(stored.model_dump())
                found["rejects"].append(stored.name)
                found["rejected"] += len(rejects)
                found["first_rejects"] = [*found["first_rejects"], *rejects][:FIRST_REJECTS]
    except DataError as error:
        found = {"refused": str(error)}
    yield key, found


def _commit(draft: Draft[RowsRecipe, RowsFacts], pieces: Sequence[dict[str, Any]]) -> None:
    def gathered(name: str) -> list[Any]:
        return [each for piece in pieces for each in piece[name]]

    facts = RowsFacts(
        row_files=tuple(gathered("row_files")),
        rejected=sum(piece["rejected"] for piece in pieces),
        rejects=tuple(gathered("rejects")),
        first_rejects=tuple(gathered("first_rejects")[:FIRST_REJECTS]),
        warnings=tuple(dict.fromkeys(gathered("warnings"))),
    )
    draft.commit([StoredFile(**each) for each in gathered("files")], facts)


def _require_unchanged(reading: Reading, partition: Partition) -> None:
    """The artifact is named by these digests, so it must not hold other contents."""
    if changed := connect(reading).changed(partition.files):
        raise DataError(
            f"{changed[0]} changed during the run. Run again when it is complete; "
            "`source.ready_marker` makes a run wait for that."
        )


def _cut(readings: Mapping[Any, Reading], partition: Partition) -> Iterator[Sequence[Piece] | str]:
    """Its pieces, or why it is refused."""
    try:
        yield cut(readings[partition.table], partition)
    except DataError as error:
        yield str(error)


def read_rows(context: JobContext, job: ReadRows) -> dict[str, str]:
    """Commits each partition that can be read."""
    tables = {partition.table for partition in job.partitions}
    readings = {table: Reading.of_partition(context.spec, table) for table in tables}
    tasks, refused = [], {}
    planned: list[tuple[Partition, Draft, list[str]]] = []
    cuts = spread(functools.partial(_cut, readings), job.partitions, context.spec.beam.workers)
    for work, partition, (pieces,) in zip(job.works, job.partitions, cuts, strict=True):
        draft, reading = context.store.draft(ROWS, work), readings[partition.table]
        if isinstance(pieces, str):
            refused[partition.key] = f"Partition {partition.key}: {pieces}"
            continue
        keys = [f"{partition.key}/{number}" for number in range(len(pieces))]
        planned.append((partition, draft, keys))
        tasks += [
            Task(functools.partial(read_piece, reading, piece, draft.outbox, key), piece.size)
            for piece, key in zip(pieces, keys, strict=True)
        ]
    results, whole = run_tasks(context, "read", tasks), []
    for partition, draft, keys in planned:
        try:
            _require_unchanged(readings[partition.table], partition)
            for key in keys:
                if "refused" in results[key]:
                    raise DataError(results[key]["refused"])
        except DataError as error:
            refused[partition.key] = f"Partition {partition.key}: {error}"
            draft.discard()
        else:
            whole.append((draft, [results[key] for key in keys]))
    commit_each(lambda each: _commit(*each), whole)
    return refused

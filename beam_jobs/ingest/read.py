"""Raw partitions to `rows` artifacts: files of typed rows, and the rows that were rejected."""

import functools
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from beam_jobs.execution.chain import Result, Task, are_enough, commit_each, run_tasks, unique
from beam_jobs.execution.forks import spread
from pipeline_runtime.artifacts.partitions import Partition
from pipeline_runtime.artifacts.row_files import FILE, LINE, column, write_table
from pipeline_runtime.artifacts.rows import (
    FIRST_REJECTS,
    ROWS,
    Guess,
    RejectedRow,
    RowFile,
    RowsFacts,
    RowsRecipe,
)
from pipeline_runtime.errors import DataError
from pipeline_runtime.frozen import Frozen
from pipeline_runtime.runner.processes.context import JobContext
from pipeline_runtime.runner.steps.ingest import ReadRows
from pipeline_runtime.sources.connectors import connect
from pipeline_runtime.sources.reader import PIECE_BYTES, Batch, Piece, ReadOptions, cut, read
from pipeline_runtime.store.store import Draft, OutputFolder, StoredFile

_REJECT_BYTES = 300  # about what a rejected row takes in memory
# A partition within both limits may be one task, which the worker cuts into pieces.
_SMALL_BYTES = 8 * PIECE_BYTES
_FEW_FILES = 1000


class PieceResult(Frozen):
    """What was stored of one piece, or else why its partition is refused."""

    files: tuple[StoredFile, ...] = ()
    row_files: tuple[RowFile, ...] = ()
    reject_files: tuple[str, ...] = ()
    rejected: int = 0
    first_rejects: tuple[RejectedRow, ...] = ()
    warnings: tuple[str, ...] = ()
    guesses: frozenset[Guess] = frozenset()
    refusal: str | None = None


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


def _store_piece(
    read_options: ReadOptions, piece: Piece, output_folder: OutputFolder, place: int
) -> PieceResult:
    stem, rejected = unique(str(place)), 0
    files, row_files, reject_files = [], [], []
    first_rejects: list[RejectedRow] = []
    warnings: list[str] = []
    guesses: set[Guess] = set()
    try:
        for number, batches in enumerate(_gathered(read(read_options, piece))):
            warnings += dict.fromkeys(w for batch in batches for w in batch.warnings)
            guesses.update(*(batch.guesses for batch in batches))
            if any(len(batch.lines) for batch in batches):
                table = _joined(batches)
                files.append(write_table(output_folder, f"{stem}-{number}.arrow", table))
                row_files.append(RowFile(name=files[-1].name, rows=table.num_rows))
            if rejects := [reject for batch in batches for reject in batch.rejects]:
                files.append(output_folder.write(f"{stem}-{number}.jsonl", reject_lines(rejects)))
                reject_files.append(files[-1].name)
                rejected += len(rejects)
                room = FIRST_REJECTS - len(first_rejects)
                first_rejects += map(RejectedRow.model_validate, rejects[:room])
    except DataError as error:
        return PieceResult(refusal=str(error))
    return PieceResult(
        files=tuple(files),
        row_files=tuple(row_files),
        reject_files=tuple(reject_files),
        rejected=rejected,
        first_rejects=tuple(first_rejects),
        warnings=tuple(warnings),
        guesses=frozenset(guesses),
    )


def _cut(read_options: ReadOptions, partition: Partition) -> Sequence[Piece] | str:
    """Its pieces, or why it is refused."""
    try:
        return cut(read_options, partition)
    except DataError as error:
        return str(error)


def read_piece(
    read_options: ReadOptions, piece: Piece, output_folder: OutputFolder, key: str, place: int
) -> Iterator[Result[list[PieceResult]]]:
    yield key, [_store_piece(read_options, piece, output_folder, place)]


def read_partition(
    read_options: ReadOptions, partition: Partition, output_folder: OutputFolder
) -> Iterator[Result[list[PieceResult]]]:
    """The same pieces as tasks of their own would read, cut by the worker and not the driver."""
    if isinstance(pieces := _cut(read_options, partition), str):
        yield partition.key, [PieceResult(refusal=pieces)]
    else:
        yield (
            partition.key,
            [_store_piece(read_options, p, output_folder, n) for n, p in enumerate(pieces)],
        )


def _commit(draft: Draft[RowsRecipe, RowsFacts], pieces: Sequence[PieceResult]) -> None:
    facts = RowsFacts(
        row_files=tuple(file for piece in pieces for file in piece.row_files),
        rejected=sum(piece.rejected for piece in pieces),
        rejects=tuple(name for piece in pieces for name in piece.reject_files),
        first_rejects=tuple(row for piece in pieces for row in piece.first_rejects)[:FIRST_REJECTS],
        warnings=tuple(dict.fromkeys(warning for piece in pieces for warning in piece.warnings)),
        guesses=tuple(sorted({each for piece in pieces for each in piece.guesses}, key=str)),
    )
    draft.commit([file for piece in pieces for file in piece.files], facts)


def _require_unchanged(read_options: ReadOptions, partition: Partition) -> None:
    """The artifact is named by these digests, so it must not hold other contents."""
    if not partition.stored and (changed := connect(read_options).changed(partition.files)):
        raise DataError(
            f"{changed[0]} changed during the run. Run again when it is complete; "
            "`source.ready_marker` makes a run wait for that."
        )


def _size(partition: Partition) -> int:
    return sum(file.size for file in partition.files)


def _is_small(read_options: ReadOptions, partition: Partition) -> bool:
    is_quick = len(partition.files) <= _FEW_FILES and not read_options.has_images
    return is_quick and _size(partition) <= _SMALL_BYTES


def _cut_here(
    read_options_by_table: Mapping[Any, ReadOptions], partition: Partition
) -> Iterator[tuple[str, Sequence[Piece] | str]]:
    yield partition.key, _cut(read_options_by_table[partition.table], partition)


def read_rows(context: JobContext, job: ReadRows) -> dict[str, str]:
    """Commits each partition that can be read."""
    tables = {partition.table for partition in job.partitions}
    read_options_by_table = {
        table: ReadOptions.of_partition(context.spec, table) for table in tables
    }
    has_many = are_enough(context, len(job.partitions))
    to_cut = [
        p for p in job.partitions if not (has_many and _is_small(read_options_by_table[p.table], p))
    ]
    cutting = spread(
        functools.partial(_cut_here, read_options_by_table), to_cut, context.spec.beam.workers
    )
    cuts = dict(each for (each,) in cutting)
    tasks: dict[str, Task] = {}
    refused: dict[str, str] = {}
    planned: list[tuple[Partition, Draft, list[str]]] = []
    for ref, partition in zip(job.refs, job.partitions, strict=True):
        draft, read_options = context.store.draft(ROWS, ref), read_options_by_table[partition.table]
        pieces, own = cuts.get(partition.key), {}
        if isinstance(pieces, str):
            refused[partition.key] = f"Partition {partition.key}: {pieces}"
            continue
        if pieces is None:
            whole = functools.partial(read_partition, read_options, partition, draft.output_folder)
            own[partition.key] = Task(whole, _size(partition))
        for place, piece in enumerate(pieces or ()):
            key = f"{partition.key}/{place}"
            part = functools.partial(
                read_piece, read_options, piece, draft.output_folder, key, place
            )
            own[key] = Task(part, piece.size)
        planned.append((partition, draft, list(own)))
        tasks |= own
    results = run_tasks(context, "read", list(tasks.values()), returns=list[PieceResult])
    accepted = []
    for partition, draft, keys in planned:
        piece_results = [piece for key in keys for piece in results[key]]
        try:
            _require_unchanged(read_options_by_table[partition.table], partition)
            for each in piece_results:
                if each.refusal is not None:
                    raise DataError(each.refusal)
        except DataError as error:
            refused[partition.key] = f"Partition {partition.key}: {error}"
            draft.discard()
        else:
            accepted.append((draft, piece_results))
    commit_each(lambda each: _commit(*each), accepted)
    return refused

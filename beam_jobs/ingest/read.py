"""Raw partitions to `rows` artifacts: files of typed rows, and the rows that were rejected."""

import functools
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from beam_jobs.execution.chain import Result, Task, commit_each, run_tasks, scratch, unique
from beam_jobs.execution.runners import Runner
from beam_jobs.ingest.scans import BeamScanner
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
from pipeline_runtime.sources.connectors import connect, shuffle
from pipeline_runtime.sources.cutting import cut_each
from pipeline_runtime.sources.reader import PIECE_BYTES, Batch, Piece, ReadOptions, cut, read
from pipeline_runtime.spec.source import FILES
from pipeline_runtime.store.store import Draft, OutputFolder, StoredFile

_REJECT_BYTES = 300  # about what a rejected row takes in memory
# A partition within both limits may be one task, which the worker cuts into pieces.
_SMALL_BYTES = 8 * PIECE_BYTES
_FEW_FILES = 1000
_TASKS_PER_WORKER = 4  # with so many partitions, none needs to be cut to keep the workers busy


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


def read_piece(
    read_options: ReadOptions, piece: Piece, output_folder: OutputFolder, key: str, place: int
) -> Iterator[Result[list[PieceResult]]]:
    yield key, [_store_piece(read_options, piece, output_folder, place)]


def read_partition(
    read_options: ReadOptions, partition: Partition, output_folder: OutputFolder
) -> Iterator[Result[list[PieceResult]]]:
    """The same pieces as tasks of their own would read, cut by the worker and not the driver."""
    try:
        pieces = enumerate(cut(read_options, partition))
        yield partition.key, [_store_piece(read_options, p, output_folder, n) for n, p in pieces]
    except DataError as error:
        yield partition.key, [PieceResult(refusal=str(error))]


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
    most = _SMALL_BYTES if read_options.source.kind == FILES else shuffle.RANGE_BYTES - 1
    return is_quick and _size(partition) <= most


def _cut_all(
    context: JobContext, partitions: Sequence[tuple[ReadOptions, Partition]], folder: str
) -> dict[str, list[Piece] | str]:
    """Each one's pieces, or why it is refused. Those of a table's large day lie in `folder`."""
    scanner = BeamScanner(context)
    cuts = dict(zip((p.key for _, p in partitions), cut_each(partitions, scanner), strict=True))
    scans = {
        (partition.key, partition.files[0], read_options.source.kind): own
        for read_options, partition in partitions
        if not partition.stored
        and (own := connect(read_options).spills(partition.files[0], folder))
    }
    results = scanner.run_groups([*scans.values()], list[shuffle.Spill])
    for (key, file, kind), shares in zip(scans, results, strict=True):
        cuts[key] = shuffle.pieces([spill for share in shares for spill in share], file, kind)
    return cuts


def read_rows(context: JobContext, job: ReadRows) -> dict[str, str]:
    """Commits each partition that can be read."""
    tables = {partition.table for partition in job.partitions}
    options = {table: ReadOptions.of_partition(context.spec, table) for table in tables}
    has_many = len(job.partitions) >= _TASKS_PER_WORKER * Runner.of(context).threads
    each = [(options[partition.table], partition) for partition in job.partitions]
    tasks: dict[str, Task] = {}
    refused: dict[str, str] = {}
    planned: list[tuple[Partition, Draft, list[str]]] = []
    with scratch(context) as folder:
        cuts = _cut_all(context, [e for e in each if not (has_many and _is_small(*e))], folder)
        for ref, (read_options, partition) in zip(job.refs, each, strict=True):
            draft, pieces, own = context.store.draft(ROWS, ref), cuts.get(partition.key), {}
            if isinstance(pieces, str):
                refused[partition.key] = f"Partition {partition.key}: {pieces}"
                continue
            output = draft.output_folder
            if pieces is None:
                whole = functools.partial(read_partition, read_options, partition, output)
                own[partition.key] = Task(whole, _size(partition))
            for place, piece in enumerate(pieces or ()):
                key = f"{partition.key}/{place}"
                part = functools.partial(read_piece, read_options, piece, output, key, place)
                own[key] = Task(part, piece.size)
            planned.append((partition, draft, list(own)))
            tasks |= own
        results = run_tasks(context, "read", list(tasks.values()), returns=list[PieceResult])
    accepted = []
    for partition, draft, keys in planned:
        piece_results = [piece for key in keys for piece in results[key]]
        try:
            _require_unchanged(options[partition.table], partition)
            for result in piece_results:
                if result.refusal is not None:
                    raise DataError(result.refusal)
        except DataError as error:
            refused[partition.key] = f"Partition {partition.key}: {error}"
            draft.discard()
        else:
            accepted.append((draft, piece_results))
    commit_each(lambda each: _commit(*each), accepted)
    return refused

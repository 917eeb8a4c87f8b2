"""Scores a large input on the Beam runner, and writes a folder of Parquet files."""

import datetime as dt
import functools
from collections.abc import Iterator, Mapping

from beam_jobs.execution.chain import Result, Task, run_tasks
from beam_jobs.execution.graph_cache import load_once
from beam_jobs.ingest.scans import BeamScanner
from pipeline_runtime.artifacts.partitions import UNDATED, Partition
from pipeline_runtime.errors import SpecError
from pipeline_runtime.runner.processes.commands import PredictOnBeam, Scored
from pipeline_runtime.runner.processes.context import JobContext
from pipeline_runtime.sources.parsing.key_types import with_key_types
from pipeline_runtime.sources.pieces import Piece
from pipeline_runtime.sources.reader import cut, for_files, input_files, read
from pipeline_runtime.spec.read_options import ReadOptions
from pipeline_runtime.store import files
from pipeline_runtime.store.store import Store
from training.export.card import Card
from training.export.exported import open_export
from training.scoring.answers import require_other_keys
from training.scoring.outputs import write_parquet
from training.scoring.scorer import Scorer, read_options_for, source_days

_DONE = "_SUCCESS"


class PieceScored(Scored):
    warnings: tuple[str, ...]


def score_piece(
    model: str,
    read_options: ReadOptions,
    piece: Piece,
    named: str | None,
    store: Store,
    days: Mapping[str, dt.date],
    path: str,
    explain: bool,
) -> Iterator[Result[PieceScored]]:
    stamp = files.stat(files.join(model, "saved_model.pb")).stamp
    export = load_once(f"{model} {stamp}", lambda: open_export(model))
    scorer = Scorer(export.explaining if explain else export, read_options, named, store, days)
    with files.open_write(path) as file:
        write_parquet(scorer.tables(read(read_options, piece)), file)
    warnings = tuple(scorer.warnings)
    yield path, PieceScored(scored=scorer.scored, rejected=scorer.rejected, warnings=warnings)


def predict(context: JobContext, job: PredictOnBeam) -> Scored:
    """The folder is whole once it holds `_SUCCESS`."""
    model, output = job.model, job.output
    card, found = Card.read(model), input_files(job.path)
    read_options = for_files(read_options_for(context, card, job.keys), found)
    require_other_keys(job.keys if job.explain else ())
    if files.walk(output):
        raise SpecError(f"{output} is not empty. Remove it, or give --output a new folder.")
    read_options = with_key_types(read_options, found, card.declared(context.spec))
    named, tasks = card.short_id if job.with_model else None, []
    days = source_days(context.spec, card, found)
    whole = Partition(key=UNDATED, files=tuple(found))
    for number, piece in enumerate(cut(read_options, whole, scanner=BeamScanner(context))):
        part = files.join(output, f"part-{number:05}.parquet")
        function = functools.partial(
            score_piece, model, read_options, piece, named, context.store, days, part, job.explain
        )
        tasks.append(Task(function, piece.size, loads_much=True))
    results = run_tasks(context, "score", tasks, returns=PieceScored).values()
    for warning in sorted({warning for each in results for warning in each.warnings}):
        context.reporter.warn(warning)
    files.write_bytes(files.join(output, _DONE), b"")
    return Scored(
        scored=sum(each.scored for each in results), rejected=sum(each.rejected for each in results)
    )

"""The jobs that score rows in one process: `headrace predict`, and the score step."""

import os
from collections.abc import Iterator

from pipeline_runtime.artifacts.row_files import plain_table
from pipeline_runtime.errors import DataError
from pipeline_runtime.features.stored import typed_rows
from pipeline_runtime.runner.processes.commands import Predict, Scored
from pipeline_runtime.runner.processes.context import JobContext
from pipeline_runtime.runner.steps.score import ScoreDay
from pipeline_runtime.sources.parsing.key_types import with_key_types
from pipeline_runtime.sources.pieces import Batch, numbered
from pipeline_runtime.sources.reader import cut, for_files, input_files, read, read_file
from pipeline_runtime.spec.columns import Column
from pipeline_runtime.store import files
from training.export.exported import Exported, open_export
from training.scoring import outputs
from training.scoring.answers import require_other_keys
from training.scoring.scorer import Scorer, read_options_for, source_days

_CHUNK_BYTES = 2 << 20


def predict(context: JobContext, job: Predict) -> Scored:
    """Rows from a folder or a pattern name their `file`. Parquet always has `file` and `line`."""
    found, reporter = input_files(job.path), context.reporter
    is_one_file = [each.name for each in found] == [os.path.basename(job.path)]
    left_out = [] if job.format == "parquet" else ["line", "file"] if is_one_file else ["line"]
    with open_export(job.model, reporter.warn) as export:
        read_options = for_files(read_options_for(context, export.card, job.keys), found)
        read_options = with_key_types(read_options, found, export.card.declared(context.spec))
        model = export.card.short_id if job.with_model else None
        days = source_days(context.spec, export.card, found)
        if job.explain:
            require_other_keys(job.keys)
            export = export.explaining
        scorer = Scorer(export, read_options, model, context.store, days)
        scored = scorer.tables(read_file(read_options, job.path, _CHUNK_BYTES))
        tables = (table.drop_columns(left_out) for table in scored)
        if job.output is None:
            outputs.TEXT_WRITERS[job.format](tables, lambda data: reporter.output(data.decode()))
        else:
            with files.open_write(job.output) as file:
                outputs.write_file(tables, job.format, file)
    for message in scorer.messages():
        reporter.warn(message)
    return Scored(scored=scorer.scored, rejected=scorer.rejected)


def _of_files(
    context: JobContext, job: ScoreDay, export: Exported
) -> tuple[Scorer, Iterator[Batch]]:
    spec, found = context.spec, job.partition.files
    assert spec.score
    read_options = read_options_for(context, export.card, spec.keys, spec.score.source)
    read_options = with_key_types(read_options, found, export.card.declared(spec))
    days = source_days(spec, export.card, found, job.partition.date)
    if job.partition.date and not spec.time:  # as in training, the partition gives the day
        days = {each.name: job.partition.date for each in found}
    scorer = Scorer(export, read_options, export.card.short_id, context.store, days)
    pieces = cut(read_options, job.partition)
    return scorer, (batch for piece in pieces for batch in read(read_options, piece))


def _of_entities(
    context: JobContext, job: ScoreDay, export: Exported
) -> tuple[Scorer, Iterator[Batch]]:
    key, day, rules = job.partition.key, job.partition.date, export.schema.enrichment
    assert day and rules and job.entities
    given = rules.entity_columns
    types = {name: Column(type=rules.all_types[name]) for name in given}
    update = {"columns": types, "wanted": given, "keys": given}
    read_options = export.card.read_options().model_copy(update=update)
    scorer = Scorer(export, read_options, export.card.short_id, context.store, {key: day})
    tables = (plain_table(each.select(given)) for each in typed_rows(context.store, job.entities))
    return scorer, (Batch(key, each, numbered(1, each.num_rows)) for each in tables)


def score_day(context: JobContext, job: ScoreDay) -> Scored:
    """The output appears whole, and only if few enough rows were rejected."""
    spec = context.spec
    assert spec.score
    with open_export(job.model, context.reporter.warn) as export:
        scorer, batches = (_of_entities if job.entities else _of_files)(context, job, export)
        left_out = ["file", "line"] if job.entities else []
        with files.open_write(job.output, sync=True) as file:
            tables = (table.drop_columns(left_out) for table in scorer.tables(batches))
            outputs.write_file(tables, job.format, file)
            total = scorer.scored + scorer.rejected
            if scorer.rejected > (
                allowed := (spec.score.source or spec.source).allowed_rejects(total)
            ):
                raise DataError(
                    f"{scorer.rejected:,} of the {total:,} rows to score were rejected, and "
                    f"{allowed:,} are allowed. The first: {scorer.first_error}. Fix the data, or "
                    "raise `score.source.max_rejected`."
                )
    for message in scorer.messages():
        context.reporter.warn(message)
    return Scored(scored=scorer.scored, rejected=scorer.rejected)

"""The score step: the day's new rows, scored with whichever model is now live."""

import datetime as dt
from typing import Any, NamedTuple

from pipeline_runtime.artifacts.export import EXPORT
from pipeline_runtime.artifacts.partitions import Partition
from pipeline_runtime.artifacts.run_record import Outcome, StepFacts
from pipeline_runtime.errors import DataError
from pipeline_runtime.frozen import Frozen
from pipeline_runtime.planning.overrides import data_digest
from pipeline_runtime.registry import releases
from pipeline_runtime.registry.live import live_model_path
from pipeline_runtime.registry.releases import Change
from pipeline_runtime.runner.processes.commands import Scored
from pipeline_runtime.runner.processes.context import JobContext
from pipeline_runtime.runner.processes.job import Job
from pipeline_runtime.runner.processes.scans import ClusterScanner
from pipeline_runtime.runner.run import Run, StepResult
from pipeline_runtime.runner.steps import lookups
from pipeline_runtime.runner.steps.step import Step
from pipeline_runtime.sources.connectors import connect
from pipeline_runtime.sources.discovery import patterns
from pipeline_runtime.sources.discovery.source_cache import SourceCache
from pipeline_runtime.spec.read_options import ReadOptions
from pipeline_runtime.spec.score import Score, format_of, laid_out_as
from pipeline_runtime.spec.source import NOT_PARSING
from pipeline_runtime.store import files
from pipeline_runtime.store.documents import encode_document, read_cached
from pipeline_runtime.store.fingerprint import digest, settings

_FILE = "scores.parquet"


class ScoreDay(Job[Scored]):
    child = "verify"
    function = "training.scoring.prediction:score_day"

    model: str  # an export's folder
    partition: Partition
    entities: str | None  # a cut-off's `rows`, which are scored in place of the partition's files
    output: str
    format: str


class ScoreFacts(StepFacts):
    step = "score"

    output: str
    rows: Scored | None  # None for scores that were kept, if their receipt is lost


class _Receipt(Frozen):
    """What an output was made from. The output is the user's, and lies outside the store."""

    recipe: str
    data: str | None = None  # the digest of the rows
    stamp: str
    rows: Scored


class _Rows(NamedTuple):
    partition: Partition
    digest: str  # equal for the same rows
    entities: str | None = None  # the fingerprint of the active entities' rows, if they are scored


def _active_entities(run: Run, model: str) -> _Rows | None:
    """By the live model's own spec, since today's may have other keys or another time zone."""
    with lookups.columns_of(model, run) as maker:
        if not maker.spec.entities:
            raise DataError(
                "The live model was trained without `entities`, so it can't score them. "
                "`headrace promote` serves one that was trained with them."
            )
        found = maker.plan.to_score
    if not found:
        run.reporter.warn("Nothing was scored, as no entity is active.")
        return None
    from pipeline_runtime.features.entities import digest_of  # parsing a DAG loads no Arrow

    rows = found.rows.fingerprint
    return _Rows(found.partition, digest_of(run.store, rows), rows)


def _new_rows(run: Run, asked: Score) -> _Rows | None:
    spec, date = run.spec, run.options.date
    assert asked.source
    source = laid_out_as(asked.source, spec.source)
    read_options = ReadOptions.of(spec, sorted(set(spec.columns).intersection(spec.input_columns)))
    context = JobContext(spec, run.store, run.reporter, run.options.beam_flags)
    source_cache = SourceCache(run.store, scanner=ClusterScanner(context, run.children))
    connector = connect(read_options.model_copy(update={"source": source}), source_cache)
    if found := connector.partitions([date]):
        return _Rows(found[date], data_digest(found[date]))
    lack = f"No rows to score for {date}: {connector.lacks(date)}."
    if source.missing_days == "fail" or connector.is_unfinished(date):
        raise DataError(
            f"{lack} Run again when they have arrived, or set `score.source.missing_days: skip` "
            "if some days have none."
        )
    run.reporter.warn(lack)
    return None


def _newest_date(run: Run, last: Change) -> dt.date:
    """Of the data behind what is served: the weights or, if they are newer, the lookups."""
    export = run.store.find(EXPORT, last.export)
    return max(last.live.date, (export and export.facts.date) or last.live.date)


def _inputs(run: Run, asked: Score, data: str, output: str) -> str:
    """Equal for two runs that are asked to score the same rows into the same place."""
    without = NOT_PARSING - {"max_rejected"}
    source = asked.source and settings(laid_out_as(asked.source, run.spec.source), without=without)
    columns = [(name, column.type) for name, column in run.spec.columns.items()]
    return digest([data, source, columns, run.spec.keys, output])


def score(run: Run) -> StepResult:
    asked, date, last = run.spec.score, run.options.date, releases.latest(run.store)
    assert asked
    if last is None:
        run.reporter.warn("Nothing was scored, as no model is live.")
        return
    is_old = run.is_of_the_past(newest := _newest_date(run, last))
    if is_old and run.options.backfill and not run.options.rescore:
        run.reporter.info(
            f"The live model is for a later date, {newest}, so this backfill scores nothing."
        )
        return
    if not (export := live_model_path(run.store)):
        raise DataError("The live model's files are gone. `headrace promote` serves another.")
    found = _new_rows(run, asked) if asked.source else _active_entities(run, last.live.model)
    if not found:
        return
    partition, data, entities = found
    output = patterns.fill(asked.output, date)
    output = output if format_of(output) else files.join(output, _FILE)
    recipe = digest([export, _inputs(run, asked, data, output)])
    place = run.store.path("scored", f"{date}.json")
    receipt = _Receipt.model_validate(body) if (body := read_cached(place)) else None
    stamp = files.stat(output).stamp if files.exists(output) else None
    has_new_rows = receipt is not None and receipt.data not in (None, data)
    if is_old and stamp and not (has_new_rows or run.options.rescore):
        run.reporter.info(
            f"The scores that were delivered for {date} are kept. To replace them with those of "
            "today's model, run with --rescore."
        )
        yield Outcome(step=STEP.name, action="reused")
    elif receipt and (receipt.recipe, receipt.stamp) == (recipe, stamp):
        yield Outcome(step=STEP.name, action="reused")
    elif is_old and run.spec.label.task == "recommend":
        run.reporter.warn(f"Nothing was scored, as the live model has only the lists of {newest}.")
        return
    else:
        if run.is_of_the_past(last.live.date):
            run.reporter.warn(
                f"The live model is for a later date, {last.live.date}, so it may have been "
                "trained on the rows that it scores."
            )
        kind = str(format_of(output))
        rows = run.call(
            ScoreDay(
                model=export, partition=partition, entities=entities, output=output, format=kind
            )
        )
        receipt = _Receipt(recipe=recipe, data=data, stamp=files.stat(output).stamp, rows=rows)
        files.write_bytes(place, encode_document(receipt))
        yield Outcome(step=STEP.name, action="ran")
    yield ScoreFacts(output=output, rows=receipt.rows if receipt else None)


def _result_fields(run: Run) -> dict[str, Any]:
    facts = run.record.facts(ScoreFacts)
    return {"scores": facts.output} if facts else {}


STEP = Step(
    "score",
    "Scores the day's new rows with the live model, also when tonight's model was held.",
    score,
    ScoreDay,
    applies=lambda spec: spec.score is not None,
    result_fields=_result_fields,
)

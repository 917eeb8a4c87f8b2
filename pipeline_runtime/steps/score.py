"""The score step: the day's new rows, scored with whichever model is now live."""

from pipeline_runtime.artifacts.partitions import Partition
from pipeline_runtime.errors import DataError
from pipeline_runtime.frozen import Frozen
from pipeline_runtime.jobs.commands import Scored
from pipeline_runtime.jobs.job import Job
from pipeline_runtime.registry import history
from pipeline_runtime.registry.live import live_model_path
from pipeline_runtime.runs.record import Outcome, StepFacts
from pipeline_runtime.runs.run import Run
from pipeline_runtime.sources import patterns
from pipeline_runtime.sources.connectors import connect
from pipeline_runtime.sources.memo import Memo
from pipeline_runtime.spec.reading import Reading
from pipeline_runtime.spec.score import Score, format_of, laid_out_as
from pipeline_runtime.spec.source import NOT_PARSING
from pipeline_runtime.steps.step import Step
from pipeline_runtime.store import files
from pipeline_runtime.store.documents import encode_document, read_cached
from pipeline_runtime.store.fingerprint import digest, settings

_FILE = "scores.parquet"


class ScoreDay(Job[Scored]):
    child = "verify"
    function = "training.serving.prediction:score_day"

    model: str  # an export's folder
    partition: Partition
    output: str
    format: str


class ScoreFacts(StepFacts):
    step = "score"

    output: str
    rows: Scored


class _Receipt(Frozen):
    """What an output was made from. The output is the user's, and lies outside the store."""

    recipe: str
    stamp: str
    rows: Scored


def _rows_to_score(run: Run, asked: Score) -> Partition | None:
    spec, date = run.spec, run.options.date
    source = laid_out_as(asked.source, spec.source)
    reading = Reading.of(spec, sorted(set(spec.columns).intersection(spec.input_columns)))
    connector = connect(reading.model_copy(update={"source": source}), Memo(run.store, True))
    if found := connector.partitions([date]):
        return found[date]
    lack = f"No rows to score for {date}: {connector.lacks(date)}."
    if source.missing_days == "fail" or connector.is_unfinished(date):
        raise DataError(
            f"{lack} Run again when they have arrived, or set `score.source.missing_days: skip` "
            "if some days have none."
        )
    run.reporter.warn(lack)
    return None


def _live_export(run: Run) -> str | None:
    last, date = history.latest(run.store), run.options.date
    if last is None:
        run.reporter.warn("Nothing was scored, as no model is live.")
        return None
    if run.spec.source.is_dated and last.live.date > date:
        later = f"The live model is for a later date, {last.live.date}"
        if run.options.backfill:  # it must not replace the scores that were given at the time
            run.reporter.info(f"{later}, so this backfill scores nothing.")
            return None
        run.reporter.warn(f"{later}, so it may have been trained on the rows that it scores.")
    if not (export := live_model_path(run.store)):
        raise DataError("The live model's files are gone. `headrace promote` serves another.")
    return export


def score(run: Run) -> None:
    spec, asked, date = run.spec, run.spec.score, run.options.date
    assert asked
    if not (export := _live_export(run)) or not (partition := _rows_to_score(run, asked)):
        return
    output = patterns.fill(asked.output, date)
    output = output if format_of(output) else files.join(output, _FILE)
    source = settings(
        laid_out_as(asked.source, spec.source), without=NOT_PARSING - {"max_rejected"}
    )
    inputs = {file.name: file.digest for file in partition.files}
    columns = [(name, column.type) for name, column in spec.columns.items()]
    recipe = digest([export, inputs, source, columns, spec.keys, output])
    place = run.store.path("scored", f"{date}.json")
    receipt = _Receipt.model_validate(body) if (body := read_cached(place)) else None
    stamp = files.stat(output).stamp if files.exists(output) else None
    if receipt and (receipt.recipe, receipt.stamp) == (recipe, stamp):
        run.outcomes.append(Outcome(step="score", action="reused"))
    else:
        kind = str(format_of(output))
        rows = run.call(ScoreDay(model=export, partition=partition, output=output, format=kind))
        receipt = _Receipt(recipe=recipe, stamp=files.stat(output).stamp, rows=rows)
        files.write_bytes(place, encode_document(receipt), sync=False)
        run.outcomes.append(Outcome(step="score", action="ran"))
    run.facts = ScoreFacts(output=output, rows=receipt.rows)


STEP = Step(
    "score",
    "Scores the day's new rows with the live model, also when tonight's model was held.",
    score,
    ScoreDay,
    applies=lambda spec: spec.score is not None,
)

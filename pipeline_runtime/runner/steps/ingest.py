"""The ingest step: typed rows and a summary for each partition, held to `max_rejected`."""

import json
from collections.abc import Sequence
from typing import NamedTuple

from pipeline_runtime.artifacts.partitions import Partition
from pipeline_runtime.artifacts.rows import ROWS, RowsFacts
from pipeline_runtime.artifacts.run_record import Outcome
from pipeline_runtime.artifacts.summary import REJECTS, SUMMARY, SummaryFacts
from pipeline_runtime.errors import DataError
from pipeline_runtime.planning import reasons
from pipeline_runtime.planning.ingests import Ingest, PlannedRows
from pipeline_runtime.planning.plan import Plan
from pipeline_runtime.runner.processes.job import Job
from pipeline_runtime.runner.run import Run, StepResult
from pipeline_runtime.runner.steps.step import Step
from pipeline_runtime.store.fingerprint import ArtifactRef

_REJECTS_SHOWN = 5
_PARTITIONS_SHOWN = 3  # of those with rejected rows


class ReadRows(Job[dict[str, str]]):
    """Gives the reason why each partition that could not be read was refused."""

    child = "ingest"
    function = "beam_jobs.ingest.read:read_rows"

    refs: list[ArtifactRef]
    partitions: list[Partition]


class Summarize(Job[None]):
    child = "ingest"
    function = "beam_jobs.ingest.summarize:summarize"

    refs: list[ArtifactRef]


def _planned(plan: Plan) -> list[PlannedRows]:
    return [*plan.ingests, *plan.tables]


def ingest(run: Run) -> StepResult:
    return _ingest(run, [e for e in _planned(run.plan) if run.share is None or e.key in run.share])


def complete(run: Run) -> StepResult:
    """Ingest the older days that late rows look back on, and hold all to `max_rejected`.

    Under Airflow, a partition that was ingested on an earlier night has no task of its own.
    """
    while keys := {key for key, is_done in STEP.partitions(run) if not is_done}:
        yield from _ingest(run, [each for each in _planned(run.plan) if each.key in keys])
    hold_to_limit(run, _planned(run.plan))
    _require_one_reading(run, _planned(run.plan))


def _ingest(run: Run, chosen: Sequence[PlannedRows]) -> StepResult:
    _warn_of_new_key(run, run.plan.enriched or [e for e in chosen if isinstance(e, Ingest)])
    outcomes, refused = produce(run, chosen)
    for outcome in outcomes:
        if outcome.partition not in refused:
            yield outcome.model_copy(update={"step": STEP.name})
    if refused:
        others = f" ({len(refused) - 1} more partitions were refused.)" if len(refused) > 1 else ""
        raise DataError(f"{refused[min(refused)]}{others}")
    fresh = {outcome.partition for outcome in outcomes if outcome.action == "ran"}
    hold_to_limit(run, chosen)
    _require_one_reading(run, chosen)
    _tell(run, chosen, fresh)


def _warn_of_new_key(run: Run, ingests: Sequence[Ingest]) -> None:
    for ref in (each.summary for each in ingests if not run.store.has(each.summary)):
        last = reasons.last_recipe(run.store, ref)
        before = SUMMARY.recipe.model_validate(last).split.key if last else ()
        after = SUMMARY.recipe_of(ref).split.key
        if before and after and before != after:
            run.reporter.warn(
                f"The split key has changed from {', '.join(before)} to {', '.join(after)}, so "
                "rows move between training, validation and test. To keep them where they were, "
                f"set `split.key: {json.dumps(before, ensure_ascii=False)}`."
            )


def produce(run: Run, ingests: Sequence[PlannedRows]) -> tuple[list[Outcome], dict[str, str]]:
    """Make what the store lacks. Returns an outcome per partition, and why any was refused."""
    by_key = {each.key: each for each in ingests}
    refused: dict[str, str] = {}

    def read(refs: list[ArtifactRef]) -> None:
        partitions = [by_key[str(ref.partition)].partition for ref in refs]
        refused.update(run.call(ReadRows(refs=refs, partitions=partitions)))

    outcomes = {o.partition: o for o in run.ensure([each.rows for each in ingests], read)}
    summaries = [
        each.summary for each in ingests if isinstance(each, Ingest) and each.key not in refused
    ]
    for second in run.ensure(summaries, lambda refs: run.call(Summarize(refs=refs))):
        if second.action == "ran":
            seconds = round(outcomes[second.partition].seconds + second.seconds, 3)
            outcomes[second.partition] = second.model_copy(update={"seconds": seconds})
    return list(outcomes.values()), refused


class _ReadResult(NamedTuple):
    """How the reading of a partition went."""

    read: int
    rejected: int
    examples: str
    warnings: Sequence[str]


def _read_result(run: Run, each: PlannedRows) -> _ReadResult:
    facts: SummaryFacts | RowsFacts
    if isinstance(each, Ingest):
        summary = run.store.get(SUMMARY, each.summary.fingerprint)
        facts, path = summary.facts, summary.path(REJECTS)
        read, rejected = facts.counts.read, facts.counts.rejected
    else:
        rows = run.store.get(ROWS, each.rows.fingerprint)
        facts, path = rows.facts, rows.path("*.jsonl")
        read, rejected = facts.typed + facts.rejected, facts.rejected
    lines = []
    for reject in facts.first_rejects[:_REJECTS_SHOWN]:
        column = f", column {reject.column}" if reject.column else ""
        lines.append(f"  {reject.file}, line {reject.line}{column}: {reject.reason}")
    return _ReadResult(
        read, rejected, "\n".join([*lines, f"  All of them: {path}"]), facts.warnings
    )


def hold_to_limit(run: Run, ingests: Sequence[PlannedRows]) -> None:
    """Stop the run if a partition has too many rejected rows, however long ago it was read."""
    for each in ingests:
        found, table = _read_result(run, each), each.partition.table
        allowed = (run.spec.tables[table] if table else run.spec).source.allowed_rejects(found.read)
        if found.rejected > allowed:
            key = f"tables.{table}.source" if table else "source"
            raise DataError(
                f"Partition {each.key}: {found.rejected:,} of {found.read:,} rows were rejected, "
                f"and {allowed:,} are allowed.\n{found.examples}\n"
                f"Fix the data or the column's type, or raise `{key}.max_rejected`."
            )


def _require_one_reading(run: Run, ingests: Sequence[PlannedRows]) -> None:
    """One stray cell can turn a file's dates round, or split its items at their own commas.

    A delimiter or a decimal mark may differ from file to file, since each row or number that needs
    one shows it.
    """
    first: dict[tuple[str | None, str | None, str], tuple[str, str]] = {}
    for each in ingests:
        table, rows = each.partition.table, run.store.find(ROWS, each.rows.fingerprint)
        for guess in rows.facts.guesses if rows else ():
            value, key = first.setdefault(
                (table, guess.column, guess.topic), (guess.value, each.key)
            )
            if value != guess.value and guess.topic in ("date order", "list separator"):
                setting = (
                    "source.date_format"
                    if guess.topic == "date order"
                    else f"columns.{guess.column}.separator"
                )
                raise DataError(
                    f"The {guess.topic} of column {guess.column!r} looks like {value!r} in "
                    f"{key}, and like {guess.value!r} in {each.key}. Set "
                    f"`{f'tables.{table}.' if table else ''}{setting}`, so that all are read alike."
                )


def _tell(run: Run, ingests: Sequence[PlannedRows], fresh: set[str | None]) -> None:
    """Pass on what ingest noticed, once for all the partitions that it concerns."""
    concerned: dict[str, list[str]] = {}
    rejected = []
    for each in ingests:
        # A newly skipped file changes no fingerprint, so warn of tonight's even if it is reused.
        if each.key in fresh or each.partition.date in (None, run.plan.date):
            for note in each.partition.notes:
                concerned.setdefault(note, []).append(each.key)
        if each.key not in fresh:
            continue
        found = _read_result(run, each)
        for warning in found.warnings:
            concerned.setdefault(warning, []).append(each.key)
        if count := found.rejected:
            rows = "1 row was" if count == 1 else f"{count:,} rows were"
            rejected.append((each, f"Partition {each.key}: {rows} rejected.\n{found.examples}"))
    for warning, keys in concerned.items():
        more = f" and {len(keys) - 1} more" if len(keys) > 1 else ""
        run.reporter.warn(f"Partition {keys[0]}{more}: {warning}")
    for each, message in rejected[:_PARTITIONS_SHOWN]:
        run.reporter.warn(message, "other" if each.partition.table else "rejects")
    if (others := len(rejected) - _PARTITIONS_SHOWN) > 0:
        message = f"{others} more partitions have rejected rows; see the report."
        run.reporter.warn(message, "rejects")


STEP = Step(
    "ingest",
    "Reads the partitions that are new or changed into typed rows and summaries. Skipped when "
    "there are none.",
    ingest,
    ReadRows,
    makes=lambda plan: [each.refs for each in _planned(plan)],
    precedes_lookups=True,
    partly_reused="raw data is not read again",
)

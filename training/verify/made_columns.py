"""Verify's proof of made columns: training's and the export's must both equal brute force."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline_runtime.artifacts.enriched import ENRICHED, EnrichedFacts, EnrichedRecipe
from pipeline_runtime.artifacts.lookups import LookupsRecipe
from pipeline_runtime.artifacts.row_files import FILE, LINE, plain_table, read_rows
from pipeline_runtime.artifacts.rows import ROWS
from pipeline_runtime.artifacts.tfrecords.schema import Schema
from pipeline_runtime.features.brute_force.rows import Question, work_out
from pipeline_runtime.features.enrich import with_columns, with_derived
from pipeline_runtime.objectives import objective_of
from pipeline_runtime.planning.point_in_time import ONE_DAY, Day, midnight
from pipeline_runtime.spec.enrichment import DAYS_AHEAD, Enrichment
from pipeline_runtime.store.store import Artifact, Store
from pipeline_runtime.version import __version__
from training.export.examples import encode_examples
from training.export.exported import Exported
from training.verify.comparing import TOLERANCE, Mismatch, compare

_ROWS = 12  # of each day

Enriched = Artifact[EnrichedRecipe, EnrichedFacts]


def _sample(store: Store, enriched: Enriched) -> pa.Table | None:
    """Rows from across the day's last file, with their made columns as they are stored."""
    rows = store.get(ROWS, enriched.recipe.rows)
    if not rows.facts.typed:
        return None
    paths = rows.path(rows.facts.row_files[-1].name), enriched.path(enriched.facts.row_files[-1])
    table = read_rows(paths)
    return plain_table(table.take(np.unique(np.linspace(0, len(table) - 1, _ROWS).astype(int))))


def _agree(found: Any, expected: Any) -> bool:
    if isinstance(found, list) or isinstance(expected, list):
        left, right = (
            [each for each in side or () if each is not None] for side in (found, expected)
        )
        return len(left) == len(right) and all(map(_agree, left, right))
    if isinstance(found, float) and isinstance(expected, float):
        return math.isclose(found, expected, rel_tol=TOLERANCE, abs_tol=TOLERANCE)
    return bool(found == expected)


def _require_equal(
    how: str, found: pa.Table, expected: pa.Table, names: Iterable[str], origins: Sequence[str]
) -> None:
    for name in names:
        for got, wanted, origin in zip(
            found[name].to_pylist(), expected[name].to_pylist(), origins, strict=True
        ):
            if not _agree(got, wanted):
                raise Mismatch(
                    f"the column {name!r} is {got} {how}, but is {wanted} when worked out again, "
                    f"for {origin}"
                )


def _origins(rows: pa.Table) -> list[str]:
    places = zip(rows[FILE].to_pylist(), rows[LINE].to_pylist(), strict=True)
    return [f"line {line} of {file}" if file else "a row without values" for file, line in places]


def _in_training(enriched: Enriched, rows: pa.Table) -> Question:
    rules = enriched.recipe.rules
    drawn = [DAYS_AHEAD] if rules.horizon > ONE_DAY else []
    return Question(enriched.recipe, enriched.recipe.states, rows.select([*rules.given, *drawn]))


def _requests(
    rules: Enrichment, rows: pa.Table, day: Day, lookups: LookupsRecipe | None
) -> pa.Table:
    """The rows as if they came again after the export's date, and one with nothing in it.

    They are spread over the days of the horizon.
    """
    rows = rows.take(pa.array([*range(len(rows)), None], pa.int64()))
    if not (rules.time and lookups and lookups.day):
        return rows
    times, tomorrow = rows[rules.time], lookups.day + ONE_DAY
    if rules.entities:
        later = pa.repeat(pa.scalar(midnight(rules, tomorrow), times.type), len(rows))
    elif rules.horizon > ONE_DAY:
        ahead = [n % rules.horizon.days for n in range(len(rows) - 1)]
        starts = [midnight(rules, tomorrow + n * ONE_DAY) for n in ahead]
        rows = with_columns(rows, pa.table({DAYS_AHEAD: np.add([*ahead, 0], 1)}))
        later = pa.array([*starts, None], times.type)
    else:
        later = pc.add(times, tomorrow - day) if day else times
    return with_columns(rows, pa.table({rules.time: later}))


def _when_served(schema: Schema, rows: pa.Table, lookups: LookupsRecipe) -> Question:
    rules, looked_up = schema.enrichment, {each.name for each in schema.lookups}
    assert rules
    kept = [
        name
        for name, made in rules.row_made.items()
        if made.section in ("tables", "horizon") and made.owner not in looked_up
    ]
    recipe, day = lookups.model_copy(update={"rules": rules}), lookups.day and lookups.day + ONE_DAY
    return Question(recipe, lookups.states, rows.select([*rules.given, *kept]), day, is_served=True)


def _check_serving(
    export: Exported, rows: pa.Table, expected: pa.Table, looked_up: Iterable[str]
) -> None:
    schema, rules = export.schema, export.schema.enrichment
    assert rules
    origins, served = _origins(rows), export.made_columns(rows)
    drawn = {DAYS_AHEAD} & set(served.column_names) if rules.horizon > ONE_DAY else ()
    _require_equal("when served", served, expected, [*looked_up, *drawn], origins)
    whole = with_columns(rows, served)
    # New lookups may go into an older release's graph, which derives as it was trained to.
    if export.card.versions.get("headrace") == __version__:
        derived = rules.derive.keys() & served.schema.names
        again = with_derived(rules, whole.drop_columns(list(derived)))
        _require_equal("when served", served, again, derived, origins)
    score, unit = objective_of(schema.label).scores_in, max(schema.label.deviation, 1.0)
    trained = score(export.predict_as_of(whole))
    if schema.recommend:  # its lists are held to these scores
        compare("the score (rank)", export.rank(rows), trained, origins)
        return
    examples = encode_examples(rows, schema.request_columns)
    compare("the score (serving_default)", score(export.predict(rows)), trained, origins, unit)
    by_example = score(export.predict_examples(examples))
    compare("the score (serve_examples)", by_example, trained, origins, unit)


def check_made_columns(
    store: Store, export: Exported, enriched: Iterable[str], lookups: LookupsRecipe | None
) -> int:
    """On rows drawn from these `enriched` artifacts. Gives their number, or raises Mismatch."""
    schema, rules = export.schema, export.schema.enrichment
    assert rules
    artifacts = (store.get(ENRICHED, each) for each in enriched)
    samples = [(each, rows) for each in artifacts if (rows := _sample(store, each)) is not None]
    requests = [_requests(rules, rows, each.recipe.day, lookups) for each, rows in samples]
    questions = [_in_training(each, rows) for each, rows in samples]
    questions += [_when_served(schema, rows, lookups) for rows in requests] if lookups else []
    answers = work_out(store, questions)
    for (artifact, rows), expected in zip(samples, answers, strict=False):
        names = expected.column_names & artifact.recipe.rules.row_made.keys()
        names -= artifact.recipe.rules.derive.keys()
        _require_equal("in training", rows, expected, sorted(names), _origins(rows))
    for rows, expected in zip(requests, answers[len(samples) :] or requests, strict=True):
        _check_serving(export, rows, expected, lookups.inputs if lookups else ())
    return sum(len(rows) for _, rows in samples)

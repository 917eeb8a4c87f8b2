"""Verify's proof of made columns: training's and the export's must both equal brute force."""

import datetime as dt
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
from pipeline_runtime.features.brute_force import BruteForce
from pipeline_runtime.features.enrich import with_derived
from pipeline_runtime.features.stored import joiner_for
from pipeline_runtime.objectives import objective_of
from pipeline_runtime.planning.point_in_time import MOST_DAYS_LATE, ONE_DAY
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
    if not rows.facts.row_files:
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


def _check_training(store: Store, enriched: Enriched, rows: pa.Table) -> None:
    recipe, rules = enriched.recipe, enriched.recipe.rules
    brute = BruteForce(store, joiner_for(store, recipe), recipe.states)
    days = [brute.day_of(row, recipe.day) for row in rows.select(list(rules.types)).to_pylist()]
    if recipe.day:  # a row that is later still was rejected
        days = [max(day or recipe.day, recipe.day - MOST_DAYS_LATE * ONE_DAY) for day in days]
    expected = brute.enrich(rows.select(list(rules.types)), days, recipe.day)
    names = [name for name, made in rules.made.items() if made.section in ("tables", "history")]
    _require_equal("in training", rows, expected, names, _origins(rows))


def _tomorrows(rows: pa.Table, time: str | None, days: int) -> pa.Table:
    """The rows as if they came again after the export's date, and one with nothing in it."""
    if time:
        later = pc.add(rows[time], pa.scalar(dt.timedelta(days=days)))
        rows = rows.set_column(rows.column_names.index(time), time, later)
    return rows.take(pa.array([*range(len(rows)), None], pa.int64()))


def _check_serving(
    store: Store,
    export: Exported,
    rows: pa.Table,
    day: dt.date | None,
    lookups: LookupsRecipe | None,
) -> None:
    schema, rules = export.schema, export.schema.enrichment
    assert rules
    tomorrow = lookups.day + ONE_DAY if lookups and lookups.day else None
    rows = _tomorrows(rows, rules.time, (tomorrow - day).days if tomorrow and day else 0)
    origins, served = _origins(rows), export.made_columns(rows)
    if lookups:
        looked_up = {each.name for each in schema.lookups}
        kept = [
            n for n, m in rules.made.items() if m.section == "tables" and m.owner not in looked_up
        ]
        joiner = joiner_for(store, lookups.model_copy(update={"rules": rules}))
        given = rows.select([*rules.types, *kept])
        expected = BruteForce(store, joiner, lookups.states).enrich(
            given, [tomorrow] * len(rows), None
        )
        _require_equal("when served", served, expected, lookups.inputs, origins)
    whole = pa.table(
        {n: (served if n in served.schema.names else rows)[n] for n in rows.schema.names}
    )
    # New lookups may go into an older release's graph, which derives as it was trained to.
    if export.card.versions.get("headrace") == __version__:
        again = with_derived(rules, whole.drop_columns(list(rules.derive)))
        derived = rules.derive.keys() & served.schema.names
        _require_equal("when served", served, again, derived, origins)
    score, unit = objective_of(schema.label).scores_in, max(schema.label.deviation, 1.0)
    trained = score(export.predict_as_of(whole))
    examples = encode_examples(rows, schema.request_columns)
    compare("the score (serving_default)", score(export.predict(rows)), trained, origins, unit)
    by_example = score(export.predict_examples(examples))
    compare("the score (serve_examples)", by_example, trained, origins, unit)


def check_made_columns(
    store: Store, export: Exported, enriched: Iterable[str], lookups: LookupsRecipe | None
) -> int:
    """On rows drawn from these `enriched` artifacts. Gives their number, or raises Mismatch."""
    count = 0
    for artifact in (store.get(ENRICHED, each) for each in enriched):
        if (rows := _sample(store, artifact)) is not None:
            _check_training(store, artifact, rows)
            _check_serving(store, export, rows, artifact.recipe.day, lookups)
            count += len(rows)
    return count

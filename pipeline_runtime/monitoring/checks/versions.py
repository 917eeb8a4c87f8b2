"""Compares an undated source with the version of it that the live model learned from."""

import datetime as dt
import math
from collections.abc import Iterator

import numpy as np

from pipeline_runtime.artifacts.check import Finding
from pipeline_runtime.artifacts.column_summaries import ColumnSummary
from pipeline_runtime.artifacts.dataset import DATASET
from pipeline_runtime.artifacts.model import MODEL
from pipeline_runtime.artifacts.number_summaries import SKETCH_POINTS, Numbers
from pipeline_runtime.artifacts.partitions import UNDATED
from pipeline_runtime.artifacts.rows import ROWS
from pipeline_runtime.artifacts.summary import SUMMARY, SummaryArtifact
from pipeline_runtime.monitoring.checks import compare
from pipeline_runtime.monitoring.checks.baseline import Departure
from pipeline_runtime.monitoring.checks.day import Day
from pipeline_runtime.monitoring.checks.measures import Measurement, number
from pipeline_runtime.planning.ingests import Ingest
from pipeline_runtime.spec import Spec
from pipeline_runtime.store.store import Store

# An export counts as the old one with rows added if this share of the old values is still there.
_KEPT = 0.9
# The size of the added rows' values is checked only if they are this share of all, and this many.
_ADDED = 0.02
_FEWEST_ADDED = 20
# The old values are cut into this many ranges, to count how many of each range are still there.
_RANGES = 8


def _learned_version(store: Store, model: str) -> SummaryArtifact | None:
    """The summary of the undated source that the model was trained on. gc keeps it."""
    found = store.find(MODEL, model)
    dataset = store.find(DATASET, found.facts.dataset) if found else None
    own = [each for each in dataset.facts.partitions if each.key == UNDATED] if dataset else []
    summary = store.find(SUMMARY, own[0].summary) if own else None
    return summary and (store.find(SUMMARY, summary.recipe.checked) or summary)


def since_learned(
    spec: Spec, store: Store, ingest: Ingest, model: str, date: dt.date
) -> list[Finding]:
    """What has changed in the source since the model was trained on it."""
    old, new = _learned_version(store, model), store.get(SUMMARY, ingest.summary.fingerprint)
    rows = store.find(ROWS, old.recipe.rows) if old else None
    digests = {file.digest for file in ingest.partition.files}
    if not (old and rows) or {*rows.recipe.files.values(), *rows.recipe.images.values()} == digests:
        return []
    with_label = new.recipe.label is not None and old.recipe.label == new.recipe.label
    return compare_versions(spec, Day.read(date, new), Day.read(date, old), with_label=with_label)


def compare_versions(spec: Spec, new: Day, old: Day, *, with_label: bool) -> list[Finding]:
    found = list(_volume(spec, new.counts.read, old.counts.read))
    pairs = {n: (each, old.table.columns.get(n)) for n, each in new.table.columns.items()}
    if with_label:
        pairs[spec.label.column] = new.table.label, old.table.label
    for name, (own, before) in pairs.items():
        if name in spec.columns and before and before.rows and own.rows:
            found += compare.findings(spec, name, _readings(spec, name, new, old, own, before))
    return sorted(found, key=lambda finding: finding.level != "stop")


def _volume(spec: Spec, rows: int, before: int) -> Iterator[Finding]:
    lost = Departure(before, 1 - rows / before, (before - rows) / math.sqrt(before))
    if level := lost.level(*spec.checks.limits("volume")):
        message = f"The volume is {rows:,} rows, {rows / before:.0%} of the earlier {before:,}."
        yield Finding(check="volume", column=None, level=level, message=message)


def _readings(
    spec: Spec, name: str, new: Day, old: Day, own: ColumnSummary, before: ColumnSummary
) -> Iterator[Measurement]:
    if name == spec.label.column:
        every = compare.of_label(spec, new, [old])
    else:
        every = compare.of_rows(spec, name, own, {old.date: before}, new.date)
    has_grown = own.rows > before.rows and _holds_all_of(own, before)
    for measurement in every:
        # New rows bring new ids and later months, and the newest may have no label yet.
        is_expected = has_grown or compare.is_calendar(name)
        if not is_expected or (measurement.check == "missing" and name != spec.label.column):
            yield measurement
    if has_grown and own.numbers and before.numbers and spec.columns[name].type != "timestamp":
        yield from _scale_of_added(own.numbers, before.numbers)


def _holds_all_of(own: ColumnSummary, before: ColumnSummary) -> bool:
    if own.numbers and before.numbers:
        if not (own.numbers.moments.count and before.numbers.moments.count):
            return False
        edges = np.unique(before.numbers.sketch.quantiles(np.linspace(0, 1, _RANGES + 1)))
        # Each range begins just under the least old value, so that smaller new ones are in none.
        edges = np.append(np.nextafter(edges[:1], -np.inf), edges)
        new, old = (
            np.diff(each.sketch.shares_up_to(edges)) * each.moments.count
            for each in (own.numbers, before.numbers)
        )
        new += own.numbers.moments.count / SKETCH_POINTS  # which a sketch may have moved
    elif own.categories and before.categories:
        tokens, slack = before.categories.counts, own.categories.slack
        new = np.array([own.categories.counts.get(token, 0) + slack for token in tokens])
        old = np.array(list(tokens.values()))
    else:
        return False
    return bool(np.minimum(new, old).sum() >= _KEPT * old.sum())


def _scale_of_added(own: Numbers, before: Numbers) -> Iterator[Measurement]:
    """The rows that were added may be in another unit than those that stayed."""
    whole, old = own.sketch.magnitude, before.sketch.magnitude
    rows, kept = own.moments.count - own.zeros, before.moments.count - before.zeros
    if not (whole and old) or rows - kept < max(_FEWEST_ADDED, _ADDED * rows):
        return
    added = (rows * whole[0] - kept * old[0]) / (rows - kept)
    factor = math.exp(min(abs(added - old[0]), 100))
    words = (
        f"has values {factor:,.0f} times {'larger' if added > old[0] else 'smaller'} in the rows "
        f"that were added than in the others, where they are typically "
        f"{number(math.exp(old[0]), 4)}"
    )
    # A counter's new values are e times its old ones, and more as the export grows.
    size = factor / (math.e * rows / kept) if added > old[0] else factor
    error = old[1] * math.sqrt(kept / (rows - kept) + 1)
    yield Measurement("scale", Departure(old[0], size, math.log(factor) / error), words)

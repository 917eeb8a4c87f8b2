"""Gives joined rows the rest of their made columns: history, and what is derived from it."""

from collections.abc import Iterable

import pyarrow as pa

from pipeline_runtime.sources.parsing.columns import arrow_type
from pipeline_runtime.spec.columns import Column
from pipeline_runtime.spec.enrichment import Enrichment
from pipeline_runtime.spec.expressions.evaluate import evaluate


def with_columns(rows: pa.Table, more: pa.Table) -> pa.Table:
    """They replace any of the same name."""
    return pa.table({name: each[name] for each in (rows, more) for name in each.column_names})


def with_derived(rules: Enrichment, rows: pa.Table) -> pa.Table:
    """With each derived column that the rows lack, and have the columns for."""
    for name, made in rules.made.items():
        present = set(rows.column_names)
        if made.section == "derive" and name not in present and present.issuperset(made.reads):
            rows = rows.append_column(name, evaluate(rules.derived(name), rows))
    return rows


def with_history(rules: Enrichment, rows: pa.Table, groups: Iterable[pa.Table]) -> pa.Table:
    """An entity's label is missing, unless one of the groups has it."""
    if rules.label and rules.label.next:
        kind = arrow_type(Column(type=rules.all_types[rules.label.column]))
        rows = rows.append_column(rules.label.column, pa.nulls(rows.num_rows, kind))
    for columns in groups:
        rows = with_columns(rows, columns)
    return with_derived(rules, rows)

"""Gives rows all their made columns: joins, then history, then `derive`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from pipeline_runtime.features.history.windows import Windows
from pipeline_runtime.features.joins.joiner import Joiner, Matches
from pipeline_runtime.features.keys import hash_keys, row_days
from pipeline_runtime.planning.point_in_time import Day
from pipeline_runtime.spec.enrichment import Enrichment
from pipeline_runtime.spec.expressions.evaluate import evaluate


@dataclass(frozen=True)
class Rows:
    table: pa.Table
    partition: Day
    is_mature: bool = True


def with_derived(rules: Enrichment, table: pa.Table) -> pa.Table:
    for name, expression in rules.derived.items():
        table = table.append_column(name, evaluate(expression, table))
    return table


def enrich(
    joiner: Joiner, states: Mapping[str, Sequence[pa.Table]], batches: Sequence[Rows]
) -> list[tuple[pa.Table, dict[str, Matches]]]:
    """Each batch with its made columns, and which of its rows matched in each table.

    Batches of neighbouring days share most of their history, which is merged once for them all.
    """
    rules = joiner.rules
    joined = [joiner.join(each.table, each.partition, is_mature=each.is_mature) for each in batches]
    tables = [table for table, _ in joined]
    if rules.history:
        days = np.concatenate([row_days(rules, each.table, each.partition) for each in batches])
    for name, history in rules.history.items():
        keys = [hash_keys(table, rules.keys_of(history).values()) for table in tables]
        hashes, whole = (np.concatenate(each) for each in zip(*keys, strict=True))
        found = Windows(rules, name, states[name]).of_rows(hashes, whole, days)
        for at, table in enumerate(tables):
            for made in found.column_names:
                tables[at] = tables[at].append_column(made, found[made][: table.num_rows])
            found = found[table.num_rows :]
    return [(with_derived(rules, t), found) for t, (_, found) in zip(tables, joined, strict=True)]

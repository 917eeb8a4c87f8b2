"""Tables' typed rows to `table_profile` artifacts."""

import functools
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_jobs.execution.chain import Result, Task, run_tasks
from pipeline_runtime.artifacts.column_summaries import COMMON_SHARE
from pipeline_runtime.artifacts.row_files import column, plain_table
from pipeline_runtime.artifacts.row_hashes import hash_rows, hash_values
from pipeline_runtime.artifacts.rows import ROWS
from pipeline_runtime.artifacts.table_profile import (
    TABLE_PROFILE,
    ColumnProfile,
    ProfileRecipe,
    TableProfile,
)
from pipeline_runtime.features.keys import NO_DAY, day_of, hash_keys, local_days
from pipeline_runtime.features.stored import typed_rows
from pipeline_runtime.runner.processes.context import JobContext
from pipeline_runtime.runner.steps.enrich import ProfileTables
from pipeline_runtime.store.store import Store


def _of_column(values: pa.Array) -> ColumnProfile:
    present = values.drop_null()
    hashes, counts = np.unique(hash_values(present), return_counts=True)
    profile = ColumnProfile(missing=values.null_count, commonest=int(counts.max(initial=0)))
    if values.type == pa.string():
        is_common = counts >= max(COMMON_SHARE * len(present), 2)
        common = zip(map(str, hashes[is_common]), counts[is_common].tolist(), strict=True)
        return profile.model_copy(update={"common": dict(common)})
    if pa.types.is_integer(values.type) or pa.types.is_floating(values.type):
        sizes = pc.abs(present.cast(pa.float64(), safe=False)).to_numpy()
        if len(sizes := sizes[sizes > 0]):
            return profile.model_copy(
                update={"nonzero": len(sizes), "size": float(np.median(sizes))}
            )
    return profile


def _matched(store: Store, recipe: ProfileRecipe, table: pa.Table) -> int | None:
    ours = list(recipe.join.key.values())
    if not recipe.source_rows or recipe.join.time:
        return None
    if not set(ours) <= store.get(ROWS, recipe.source_rows).recipe.columns.keys():
        return None
    keys = hash_keys(table, recipe.join.key)[0]
    asked = (hash_keys(rows, ours) for rows in typed_rows(store, recipe.source_rows))
    return sum(int((np.isin(hashes, keys) & whole).sum()) for hashes, whole in asked)


def _profile(store: Store, recipe: ProfileRecipe, key: str) -> Iterator[Result[TableProfile]]:
    join, parts = recipe.join, [plain_table(each) for each in typed_rows(store, recipe.rows)]
    asked = store.get(ROWS, recipe.source_rows).facts.typed if recipe.source_rows else 0
    if not parts:
        yield key, TableProfile(rows=0, columns={}, source_rows=asked)
        return
    table, by_day = pa.concat_tables(parts), {}
    if join.time:
        days = local_days(column(table, join.time), recipe.timezone, NO_DAY)
        distinct, counts = np.unique(days[days > NO_DAY], return_counts=True)
        by_day = dict(zip(map(day_of, distinct), counts.tolist(), strict=True))
    profile = TableProfile(
        rows=table.num_rows,
        columns={name: _of_column(column(table, name)) for name in join.columns},
        contents=int(hash_rows([column(table, name) for name in join.columns]).sum()),
        source_rows=asked,
        matched=_matched(store, recipe, table),
        rows_by_day=by_day,
    )
    yield key, profile


def profile_tables(context: JobContext, job: ProfileTables) -> None:
    store = context.store
    drafts = {ref.fingerprint: store.draft(TABLE_PROFILE, ref) for ref in job.refs}
    tasks = [Task(functools.partial(_profile, store, d.recipe, key)) for key, d in drafts.items()]
    for key, profile in run_tasks(context, "profile", tasks, returns=TableProfile).items():
        drafts[key].commit([], profile)

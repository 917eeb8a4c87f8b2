"""Compares two deliveries of an undated table."""

import numpy as np

from pipeline_runtime.artifacts.rows import ROWS
from pipeline_runtime.enrichment.keys import hash_keys
from pipeline_runtime.enrichment.stored import typed_rows
from pipeline_runtime.jobs.context import JobContext
from pipeline_runtime.rows.hashing import Hashes
from pipeline_runtime.steps.enrich import CountChanges


def count_changes(context: JobContext, job: CountChanges) -> int:
    store = context.store
    old, new = store.find(ROWS, job.old), store.get(ROWS, job.new)
    if old is None:
        return 0
    before, after = old.recipe.columns, new.recipe.columns
    names = [name for name in after if before.get(name) == after[name]]

    def hashes(fingerprint: str) -> Hashes:
        parts = [hash_keys(table, names)[0] for table in typed_rows(store, fingerprint)]
        return np.concatenate([np.zeros(0, np.uint64), *parts])

    return len(np.setdiff1d(hashes(job.old), hashes(job.new)))

"""The gate and `monitor` read only as many held-out files as their sample needs."""

import pyarrow as pa
import pytest

from pipeline_runtime.artifacts.dataset import Dataset
from pipeline_runtime.artifacts.model import MODEL
from pipeline_runtime.artifacts.row_files import read_split
from training.evaluation import sampling

pytestmark = pytest.mark.slow


def test_a_small_sample_reads_few_files_and_a_large_one_has_every_row(project, monkeypatch):
    store = project.store
    model = store.get(MODEL, project.fingerprint(project.second.model))
    days = Dataset.open(store, model.facts.dataset).partitions
    whole = pa.concat_tables(table for day in days for table in read_split(store, day, "train"))

    def sample(partitions, most):
        return pa.concat_tables(
            e for _, e in sampling.sampled_rows(store, partitions, "train", most)
        )

    assert sample(days, len(whole)).to_pylist() == whole.to_pylist()
    opened, read_rows = [], sampling.read_rows
    monkeypatch.setattr(
        sampling, "read_rows", lambda paths: opened.append(paths) or read_rows(paths)
    )
    assert 250 < len(sample(days * 500, 500)) <= 500
    assert 64 <= len(opened) < 128

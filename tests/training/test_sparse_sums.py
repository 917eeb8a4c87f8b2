"""The quick way that a CPU takes gives what the plain one does."""

import numpy as np
import pytest

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("on_cpu", [True, False])
@pytest.mark.parametrize("rows", [0, 300])
def test_a_sparse_gradient_is_summed_by_row(on_cpu, rows, monkeypatch):
    import tensorflow as tf

    from training.models import sparse_sums

    monkeypatch.setattr(sparse_sums, "is_on_cpu", lambda: on_cpu)
    rng, expected, found = np.random.default_rng(0), *np.zeros((2, 40, 3))
    ids, values = rng.integers(0, 40, rows), np.float32(rng.normal(size=(rows, 3)))
    np.add.at(expected, ids, values)
    distinct, sums = sparse_sums.summed(tf.IndexedSlices(tf.constant(values), tf.constant(ids)))
    found[distinct.numpy()] = sums
    assert len(distinct) == len(set(ids))
    np.testing.assert_allclose(found, expected, atol=1e-5)

"""The quick ways that a CPU takes give what the plain ones do."""

import numpy as np
import pytest

pytestmark = pytest.mark.slow


def awkward_numbers(rng, rows):
    """Smooth, few-valued, constant, mostly zero, and with bins narrower than a step may be."""
    return np.float32(
        [
            rng.normal(size=rows),
            rng.integers(0, 3, rows),
            np.full(rows, 7),
            rng.lognormal(0, 3, rows) * (rng.random(rows) < 0.2),
            rng.integers(0, 2, rows) + rng.normal(0, 1e-4, rows),
        ]
    ).T


@pytest.mark.parametrize("sampled", [60, 5000])
def test_interpolated_numbers_have_the_same_values_and_gradients(sampled):
    import tensorflow as tf

    from training.models.numbers import NumberEmbedding

    rng = np.random.default_rng(sampled)
    layer = NumberEmbedding(list("abcde"), awkward_numbers(rng, sampled), 48, 8)
    layer.steps.assign(rng.normal(0, 0.3, layer.steps.shape))
    layer.cover(awkward_numbers(rng, 100) * 3)  # as after a warm start: wider than its bins
    values = np.concatenate([awkward_numbers(rng, 600), awkward_numbers(rng, 50) * -1e6])
    upstream = tf.constant(rng.normal(size=(650, 40)), tf.float32)

    @tf.function(autograph=False)
    def run(interpolate):
        with tf.GradientTape() as tape:
            embedded = layer(tf.constant(values), interpolate=interpolate)
        return [embedded, *tape.gradient(embedded, layer.trainable_variables, upstream)]

    ops = {each.type for each in run.get_concrete_function(True).graph.get_operations()}
    assert "SparseTensorDenseMatMul" in ops or tf.config.get_visible_devices("GPU")
    for quick, plain in zip(run(True), run(False), strict=True):
        np.testing.assert_allclose(quick, plain, atol=1e-3 * np.abs(plain).max())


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

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline_runtime.artifacts.number_summaries import Numbers
from pipeline_runtime.artifacts.row_hashes import hash_values, unit_interval

SHAPES = {
    "smooth": lambda rng, n: rng.lognormal(0, 2, n),
    "sorted": lambda rng, n: np.sort(rng.normal(1.7e15, 1e6, n)),
    "spiked": lambda rng, n: rng.normal(size=n) * (rng.random(n) < 0.3),
    "few": lambda rng, n: rng.integers(0, 5, n).astype(float),
}


@given(
    st.sampled_from(sorted(SHAPES)), st.integers(1, 30_000), st.integers(1, 12), st.integers(0, 99)
)
def test_merged_summaries_describe_the_whole(shape, size, pieces, seed):
    values = SHAPES[shape](np.random.default_rng(seed), size)
    stored = [Numbers.of(piece).to_json() for piece in np.array_split(values, pieces)]
    merged = Numbers.from_json(Numbers.merge([Numbers.from_json(s) for s in stored]).to_json())
    assert (merged.moments.count, merged.low, merged.high) == (size, values.min(), values.max())
    assert merged.moments.mean == pytest.approx(values.mean(), rel=1e-12, abs=1e-12)
    assert merged.moments.deviation == pytest.approx((values - values[0]).std(), rel=1e-6)
    shares, ordered = np.linspace(0.01, 0.99, 50), np.sort(values)
    found = merged.sketch.quantiles(shares)
    assert (np.searchsorted(ordered, found, "left") / size <= shares + 0.01).all()
    assert (np.searchsorted(ordered, found, "right") / size >= shares - 0.01).all()


def test_the_split_hash_is_pinned():
    columns = [
        pa.array([1, None, 2**62]),
        pa.array(["a", "é", None]),
        pa.array([0.5, -0.0, None], pa.float32()),
        pa.array([["x", "y"], [], None]),
    ]
    assert unit_interval(columns).tolist() == [
        0.003517578771855323,
        0.5573963480274053,
        0.3444655396602796,
    ]


@given(st.lists(st.none() | st.text(max_size=30), max_size=40), st.integers(0, 5))
def test_a_hash_depends_on_the_value_alone(values, skipped):
    array = pa.array(values, pa.string())
    alone = [hash_values(pa.array([value], pa.string()))[0] for value in values[skipped:]]
    assert hash_values(array[skipped:]).tolist() == alone
    assert hash_values(array.dictionary_encode()[skipped:]).tolist() == alone


@pytest.mark.parametrize("kind", [pa.int64(), pa.string(), pa.float32()])
def test_consecutive_keys_spread_evenly(kind):
    places = unit_interval([pa.array(range(100_000)).cast(kind)])
    np.testing.assert_allclose(np.histogram(places, 10, (0, 1))[0], 10_000, rtol=0.04)

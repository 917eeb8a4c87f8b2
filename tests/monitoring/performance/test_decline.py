import datetime as dt
import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline_runtime.artifacts.column_summaries import Categories
from pipeline_runtime.artifacts.number_summaries import Numbers
from pipeline_runtime.monitoring.performance import decline, drift
from tests.support.history import monitored

FIRST = dt.date(2024, 1, 1)


def assessed(skills, shifts=None):
    """Each day's decline or None, as nights in a row would find them."""
    earlier = []
    for n, skill in enumerate(skills):
        day = monitored(FIRST + dt.timedelta(days=n), skill, shift=shifts[n] if shifts else 0.02)
        earlier.insert(0, day.model_copy(update={"decline": decline.assess(day, earlier[:91])}))
    return [each.decline for each in reversed(earlier)]


@pytest.mark.parametrize("memory", [0, 0.3])
@pytest.mark.parametrize("deviation", [0.01, 0.08])
def test_a_steady_model_is_seldom_degraded(deviation, memory):
    rng, noise, skills = random.Random(1), 0, []
    for _ in range(1000):
        noise = memory * noise + rng.gauss(0, deviation)
        skills.append(0.4 + noise)
    assert sum(map(bool, assessed(skills))) <= 20


@pytest.mark.parametrize("seed", range(5))
def test_a_slow_decline_is_one_spell_that_names_the_column_that_moved(seed):
    rng, lost = random.Random(seed), [0] * 40 + [0.008 * n for n in range(30)]
    skills = [0.4 - each + rng.gauss(0, 0.03) for each in lost]
    found = assessed(skills, [0.02 + each for each in lost])[40:]
    first = next(n for n, each in enumerate(found) if each)
    assert first <= 20
    assert {each.since for each in found if each} == {FIRST + dt.timedelta(days=40 + first)}
    assert "price has shifted" in found[20].words


@pytest.mark.parametrize("healthy", [7, 40])
@pytest.mark.parametrize("seed", range(3))
def test_a_slide_that_halves_the_skill_does_not_take_its_reference_along(healthy, seed):
    rng, lost = random.Random(seed), [0] * healthy + [0.25 * n / 84 for n in range(84)]
    assert any(assessed([0.5 - each + rng.gauss(0, 0.05) for each in lost])[-5:])


def test_in_noisy_data_five_days_with_half_the_skill_are_a_decline_if_an_input_has_moved():
    skills = [0.5, 0.62, 0.55, 0.38, 0.43] * 8 + [0.25] * 5
    assert not any(assessed(skills))
    found = assessed(skills, [0.02] * 40 + [0.25] * 5)
    assert not any(found[:40])
    assert "used to save 50%" in found[-1].words and "price has shifted" in found[-1].words


def test_one_bad_day_is_degraded_alone_and_blames_no_input():
    found = assessed([0.4, 0.42, 0.38] * 10 + [-3.0] + [0.39, 0.41] * 5)
    assert [n for n, each in enumerate(found) if each] == [30]
    assert "No input that it relies on has moved" in found[30].words


def test_the_first_day_is_held_to_the_models_test_score():
    assert decline.fall([-0.1], 0.02, expected=0.4) == 1
    assert decline.fall([0.33], 0.02, expected=0.4) is None
    assert decline.fall([-0.1], 0.2, expected=0.4) is None, "a small day proves little"
    assert decline.fall([0.0], 0.02, expected=None) is None


@given(st.lists(st.floats(-1, 1), min_size=1, max_size=80), st.floats(0, 1))
def test_the_best_day_so_far_is_never_degraded(earlier, error):
    assert decline.fall([max(earlier), *earlier], error, expected=min(earlier)) is None


@given(*[st.lists(st.integers(-20, 20), min_size=1, max_size=60)] * 2)
def test_distances_equal_their_definitions(one, other):
    values = np.arange(-20, 21)
    shares = [(np.array(each)[:, None] == values).mean(axis=0) for each in (one, other)]
    sketches = [Numbers.of(np.array(each)).sketch for each in (one, other)]
    tokens = [Categories({str(v): e.count(v) for v in set(e)}, len(e)) for e in (one, other)]
    gaps = shares[0] - shares[1]
    assert drift.between_numbers(*sketches) == pytest.approx(np.abs(gaps.cumsum()).max(), abs=1e-9)
    assert drift.between_categories(*tokens) == pytest.approx(np.abs(gaps).sum() / 2, abs=1e-9)

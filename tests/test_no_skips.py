"""In CI, a missing service or data set fails the run."""

from pathlib import Path

import pytest

from tests.support import no_skips

LACKING = """
import pytest

@pytest.fixture
def server():
    pytest.skip("no server")

def test_in_a_fixture(server): ...

@pytest.mark.skipif(True, reason="no program")
def test_by_a_mark(): ...

@pytest.mark.gpu
def test_on_a_gpu():
    pytest.skip("no GPU")
"""


@pytest.mark.parametrize(
    ("flags", "outcomes"), [((), {"skipped": 4}), (("--no-skips",), {"errors": 3, "skipped": 1})]
)
def test_only_a_test_that_needs_a_gpu_may_be_skipped(pytester, monkeypatch, flags, outcomes):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    pytester.makeini("[pytest]\nmarkers = gpu")
    pytester.makepyfile(test_a=LACKING, test_b="import pytest; pytest.importorskip('absent')")
    result = pytester.runpytest(*flags, "--continue-on-collection-errors", plugins=[no_skips])
    result.assert_outcomes(**outcomes)


def test_ci_forbids_skips():
    assert "--no-skips" in (Path(__file__).parents[1] / ".ci" / "run").read_text()

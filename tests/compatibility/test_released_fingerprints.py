"""A spec gives the fingerprints that it gave in release 5f1860b, so no data is read again.

The archive's folders are named by those fingerprints: a plan reuses only what it names alike.
"""

import pytest

pytestmark = pytest.mark.parametrize(
    ("spec", "date"),
    [
        ("clicks-rows.yaml", "2024-06-04"),
        ("clicks.yaml", "2024-06-06"),
        ("categories.yaml", "2024-06-02"),
    ],
)


def actions(released, spec, date, *steps):
    plan = released.json("plan", spec, "--date", date)
    return {(s["step"], s["action"], s["reason"]) for s in plan["steps"] if s["step"] in steps}


def test_rows_summaries_transforms_and_records_keep_their_fingerprints(released, spec, date):
    steps = ("ingest", "analyze", "materialize")
    assert actions(released, spec, date, *steps) == {(step, "reuse", None) for step in steps}


def test_models_are_trained_again_since_their_defaults_changed(released, spec, date):
    assert {found[:2] for found in actions(released, spec, date, "train")} == {("train", "run")}

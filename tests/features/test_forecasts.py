"""A `horizon` of several days: each row has the history of its own distance, trained or served."""

import random
import statistics

import pyarrow as pa
import pytest

from pipeline_runtime import SpecError
from pipeline_runtime.artifacts.judgement import JUDGEMENT
from pipeline_runtime.spec import load_spec
from tests.features import worlds
from tests.features.events import DAY, DAYS
from tests.support.pipelines import write_csv, write_spec

HORIZON = 3
SPEC = {
    "timezone": worlds.ZONE.key,
    "source": {"path": "sales.csv"},
    "columns": {"shop": "int", "date": "timestamp", "sold": "int"},
    "time": "date",
    "horizon": f"{HORIZON}d",
    "window": None,
    "split": None,
    "derive": {"weekday": "EXTRACT(DOW FROM date)"},
    "history": {
        "level": {"by": ["shop"], "of": "label", "stats": ["mean"], "over": ["4d"]},
        "season": {"by": ["shop", "weekday"], "of": "label", "stats": ["last"], "over": ["14d"]},
    },
    "features": {name: {"op": "zscore"} for name in ("level_*", "season_*", "days_ahead")},
    "label": {"column": "sold", "task": "regression"},
    "training": {"epochs": 1},
    "model": {"hidden": [4], "ensemble": 1},
    "gate": "off",
}
_rng = random.Random(0)
SALES = [
    (shop, day, _rng.randrange(50)) for day in DAYS for shop in range(8) if _rng.random() < 0.9
]


def expected(shop, day, ahead):
    known = [(day - ahead * DAY - when, when, sold) for own, when, sold in SALES if own == shop]
    level = [sold for age, _, sold in known if 0 <= age.days < 4]
    season = [
        sold for age, when, sold in known if 0 <= age.days < 14 and (day - when).days % 7 == 0
    ]
    return {
        "days_ahead": ahead,
        "weekday": day.isoweekday() % 7,
        "level_mean_4d": statistics.fmean(level) if level else None,
        "season_last_14d": season[-1] if season else None,
    }


def write(folder, sales, name="sales.csv"):
    write_csv(
        folder / name, {n: [row[at] for row in sales] for at, n in enumerate(SPEC["columns"])}
    )


def assert_trained_as_expected(spec, result):
    rows = [row for own in worlds.enriched_rows(spec, result).values() for row in own]
    assert {row["days_ahead"] for row in rows} == set(range(1, HORIZON + 1))
    for row in rows:
        wanted = expected(row["shop"], worlds.day_of(row["date"]), row["days_ahead"])
        assert {name: row[name] for name in wanted} == worlds.close(wanted), row


@pytest.mark.slow
def test_what_is_served_equals_what_training_gives_at_each_distance(tmp_path, run_pipeline):
    from training.export.exported import Exported

    write(tmp_path, SALES)
    spec, date = write_spec(tmp_path, **SPEC), DAYS[15]  # clocks go forward within its horizon
    result = run_pipeline(spec, date)
    assert_trained_as_expected(spec, result)
    export = Exported(result.live)
    assert set(export.card.inputs) == {"shop", "date"}
    for ahead in range(1, HORIZON + 1):
        day = date + ahead * DAY
        for time in (worlds.midnight(day), worlds.midnight(day + DAY) - worlds.INSTANT):
            served = export.made_columns(pa.table({"shop": range(9), "date": [time] * 9}))
            assert served.to_pylist() == [worlds.close(expected(n, day, ahead)) for n in range(9)]


@pytest.mark.slow
def test_a_dated_source_gives_the_same_rows(tmp_path, run_pipeline):
    for day in DAYS:
        write(tmp_path, [row for row in SALES if row[1] == day], f"{day}.csv")
    keys = {"source": {"path": "{date}.csv"}, "window": 10, "checks": "off"}
    spec = write_spec(tmp_path, **SPEC | keys)
    assert_trained_as_expected(spec, run_pipeline(spec, DAYS[-1], until="enrich"))
    assert load_spec(spec).split.test.days == HORIZON


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"horizon": "36h"}, "whole days"),
        ({"features": {"days_ahead": {"op": "zscore"}}}, "made from `history`"),
        ({"time": None, "source": {"path": "{date}.csv"}, "window": 20}, "needs `time`"),
    ],
)
def test_unsound_specs_are_refused(tmp_path, keys, message):
    with pytest.raises(SpecError, match=message):
        load_spec(write_spec(tmp_path, **SPEC | keys))


@pytest.mark.slow
def test_after_an_edit_of_the_horizon_the_gate_compares_equal_distances(tmp_path, run_pipeline):
    """Distances that are drawn from 3 days and from 2 are equal for a third of the rows."""
    write(tmp_path, [(shop, d, 10 * n) for n, d in enumerate(DAYS) for shop in range(60)])
    keys = SPEC | {"model": {"kind": "trees", "ensemble": 1, "params": {"num_iterations": 2}}}
    first = run_pipeline(write_spec(tmp_path, **keys), DAYS[-2])
    spec = write_spec(tmp_path, **keys | {"horizon": "2d", "gate": None})
    second, store = run_pipeline(spec, DAYS[-1]), load_spec(spec).open_store()
    (judged,) = (each.facts for each in store.artifacts(JUDGEMENT) if each.recipe.live)
    assert first.status == "published" and 0.2 < judged.comparison.rows / judged.rows < 0.5
    assert any("make the same prediction for only" in each for each in second.warnings)


@pytest.mark.slow
def test_the_final_fit_leaves_a_splits_own_file_alone(tmp_path, run_pipeline):
    from pipeline_runtime.artifacts.dataset import DATASET
    from training.fit.final_fit import _all_for_training

    write(tmp_path, [row for row in SALES if row[1] < DAYS[-3]])
    write(tmp_path, [row for row in SALES if row[1] >= DAYS[-3]], "test.csv")
    spec = write_spec(tmp_path, **SPEC | {"split": {"test": {"path": "test.csv"}}})
    rows = run_pipeline(spec, DAYS[-1], until="materialize").rows
    (dataset,) = load_spec(spec).open_store().artifacts(DATASET)
    assert (
        rows.test and _all_for_training(dataset.facts).counts.train == rows.train + rows.validation
    )

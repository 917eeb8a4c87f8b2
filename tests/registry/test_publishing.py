"""The gate and the publish step in real runs."""

import datetime as dt
import shutil
from pathlib import Path

import numpy as np
import pytest

from pipeline_runtime.artifacts.dataset import DATASET
from pipeline_runtime.artifacts.model import MODEL
from pipeline_runtime.artifacts.run_record import RunRecord
from pipeline_runtime.errors import HeadraceError
from pipeline_runtime.registry import entries, promotion, releases, serving_folder
from pipeline_runtime.runner.processes.children import Children
from tests.support.pipelines import CLICKS, click_rows, write_csv

pytestmark = pytest.mark.slow

FOURTH, FIFTH, SIXTH = "2024-06-04", "2024-06-05", "2024-06-06"
WHO = {"actor": "tester", "reason": ""}


def failed_rules(project, result):
    return [r.name for r in project.facts(result).verdict.rules if not r.passed]


def test_good_models_go_live_and_the_gate_scores_what_training_scored(project):
    first, second = project.first, project.second
    assert (first.status, second.status, second.live) == ("published", "published", second.model)
    judgement = project.judgement(second)
    assert judgement.comparison.rows == judgement.rows == second.rows.test
    assert judgement.metrics == pytest.approx(second.metrics["test"], abs=1e-3)
    assert sum(each.rows for each in judgement.slices) == judgement.rows
    newest = Path(serving_folder.version_path(project.store, 2), "saved_model.pb")
    assert newest.read_bytes() == Path(second.model, "saved_model.pb").read_bytes()
    assert project.facts(second).newly_live


def test_an_unchanged_rerun_starts_no_child_and_mends_the_serving_folder(
    project, run_pipeline, monkeypatch
):
    monkeypatch.setattr(Children, "_child", lambda *_: pytest.fail("a child was started"))
    again = run_pipeline(project.spec(), FIFTH)
    assert (again.status, project.facts(again).newly_live) == ("published", False)
    assert {each.action for each in again.steps} == {"reused"}
    assert "Candidate against live" in Path(again.report).read_text()
    shutil.rmtree(serving_folder.version_path(project.store, 2))
    run_pipeline(project.spec(), FIFTH)
    assert serving_folder.versions(project.store) == [1, 2]
    assert len(releases.changes(project.store)) == 2


def test_an_old_date_and_a_run_that_is_not_offered_are_only_registered(project, run_pipeline):
    spec = project.spec(training={"seed": 1})
    late, unoffered = run_pipeline(spec, FOURTH), run_pipeline(spec, FIFTH, publish=False)
    assert (late.status, unoffered.status) == ("registered", "registered")
    assert "later date" in late.reason
    assert project.fingerprint(unoffered.live) == project.fingerprint(project.second.model)
    assert len(entries.every(project.store)) == 4


def test_a_run_that_loses_a_race_is_judged_against_the_winner(project, run_pipeline, monkeypatch):
    switch, first = serving_folder.switch, project.fingerprint(project.first.model)

    def after_a_rival(store, *change):
        monkeypatch.setattr(serving_folder, "switch", switch)
        promotion.rollback(store, None, **WHO)
        return switch(store, *change)

    monkeypatch.setattr(serving_folder, "switch", after_a_rival)
    result = run_pipeline(project.spec(training={"seed": 1}), FIFTH)
    assert (result.status, project.facts(result).verdict.against) == ("published", first)
    assert [c.action for c in releases.changes(project.store)][2:] == ["rollback", "publish"]


def test_a_rolled_back_model_is_neither_live_again_nor_a_warm_start(project, run_pipeline):
    good = project.fingerprint(project.first.model)
    promotion.rollback(project.store, None, **WHO)
    again = run_pipeline(project.spec(), FIFTH)
    assert (again.status, project.fingerprint(again.live)) == ("held", good)
    night = run_pipeline(project.spec(training={"warm_start": True}), SIXTH)
    assert RunRecord(project.store, night.run).request().warm_start == good
    assert night.status == "published"


def test_a_rerun_does_not_undo_a_promotion(project, run_pipeline):
    promotion.promote(project.store, FOURTH, **WHO)
    again = run_pipeline(project.spec(), FIFTH)
    assert again.status == "registered"
    assert project.fingerprint(again.live) == project.fingerprint(project.first.model)


def test_ten_retrainings_with_other_seeds_are_held_at_most_once(project, run_pipeline):
    results = [run_pipeline(project.spec(training={"seed": n}), FIFTH) for n in range(1, 11)]
    assert len({each.model for each in results}) == 10
    assert [each.status for each in results].count("published") >= 9


def test_a_model_of_shuffled_labels_is_held_with_no_live_model_to_beat(project, run_pipeline):
    rng, data = np.random.default_rng(0), project.folder / "shuffled"
    for day in (dt.date(2024, 6, n) for n in range(1, 5)):
        columns = click_rows(day)
        write_csv(data / f"{day}.csv", columns | {"click": rng.permutation(columns["click"])})
    spec = project.spec(name="shuffled", source={"path": f"{data}/{{date}}.csv"})
    result = run_pipeline(spec, FOURTH)
    assert (result.status, result.live) == ("held", None)
    assert failed_rules(project, result) == ["Beats a constant"]
    assert serving_folder.versions(project.store) == []


def test_a_loss_that_becomes_nan_is_never_published(project, run_pipeline):
    with pytest.raises(HeadraceError, match="learning_rate"):
        run_pipeline(project.spec(training={"learning_rate": 1e30}, gate="off"), FIFTH)
    assert len(entries.every(project.store)) == len(releases.changes(project.store)) == 2


def test_each_model_is_scored_through_its_own_transform_and_columns(project, run_pipeline):
    """The live model lacks `user`. The candidate's spec drops `price` and retypes `ts`."""
    columns = {"user": "int", "category": "string", "ts": "string", "click": "int"}
    features = {"user": {"op": "hash", "buckets": 8}, "category": {"op": "vocabulary"}}
    gate = {"slices": ["category"], "slice_floors": {"auc": 0.8}, "floors": {"accuracy": 0.5}}
    spec = project.spec(columns=columns, features=features, gate=gate)
    result = run_pipeline(spec, FIFTH)
    live = project.judgement(result).comparison.live
    assert live == pytest.approx(project.judgement(project.second).metrics)
    assert failed_rules(project, result) == [
        "Floor on AUC by slice",
        "No worse than the live model",
    ]
    assert result.status == "held"
    assert {each.action for each in run_pipeline(spec, FIFTH).steps} == {"reused"}
    # The advice in the reason works.
    promotion.promote(project.store, result.reason.split()[-1], **WHO)
    assert run_pipeline(spec, FIFTH).live == result.model


def test_the_live_model_is_never_scored_on_rows_that_it_trained_on(project, run_pipeline):
    """It trained on 85% of 4 June, which is now a test day."""
    split = {"validation": {"fraction": 0.15}, "test": {"days": 2}}
    result = run_pipeline(project.spec(split=split), FIFTH)
    model = project.store.get(MODEL, project.fingerprint(project.second.model))
    partitions = project.store.get(DATASET, model.facts.dataset).facts.partitions
    trained = next(each.counts.train for each in partitions if each.key == FOURTH)
    assert project.judgement(result).comparison.rows == result.rows.test - trained
    assert f"trained on {trained} of the 1,200 test rows" in result.warnings[0]


def test_another_task_is_held_and_no_test_split_falls_back_on_validation(project, run_pipeline):
    features = {"click": {"op": "identity"}, "price": CLICKS["features"]["price"]}
    split = {"validation": {"fraction": 0.3}, "test": {"fraction": 0}}
    label = {"column": "category", "task": "multiclass"}
    result = run_pipeline(project.spec(features=features, label=label, split=split), FIFTH)
    assert failed_rules(project, result) == ["No worse than the live model"]
    assert "task is binary" in result.reason
    judgement = project.judgement(result)
    assert (judgement.split, judgement.rows) == ("validation", result.rows.validation)
    assert "Recall" in Path(result.report).read_text()


def test_new_slices_reach_the_report_of_a_model_that_is_live_already(project, run_pipeline):
    result = run_pipeline(project.spec(gate={"slices": ["ts", "price"]}), FIFTH)
    slices = project.judgement(result).slices
    assert (slices[0].value, slices[-1].value, len(slices)) == (FIFTH, "(missing)", 7)
    assert all(each.comparison.rows == each.rows for each in slices)
    assert (result.status, len(releases.changes(project.store))) == ("published", 2)

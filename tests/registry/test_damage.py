"""Damaged exports and registry files, in a store that real runs made."""

import shutil
from pathlib import Path

import pytest

from pipeline_runtime.errors import HeadraceError
from pipeline_runtime.registry import promotion, releases
from pipeline_runtime.runner.processes.commands import Predict
from pipeline_runtime.runner.processes.context import JobContext
from pipeline_runtime.spec import load_spec
from tests.support.audit import assert_live_is_served
from tests.support.datasets import Heard
from tests.support.pipelines import headrace, ran

pytestmark = pytest.mark.slow

FIFTH, SIXTH = "2024-06-05", "2024-06-06"
SMALL = {"ensemble": 1, "hidden": [16]}
VOCABULARY = "assets/category"


def copies(project):
    """Of the live model's export: in its artifact, and in the serving folder."""
    below = Path(*Path(project.second.model).parts[-4:])
    return Path(project.store.root, below), Path(project.store.path("serving", "2"))


def cut_short_everywhere(project):
    """The first model has the same vocabulary, so its served copy would do too."""
    cut_short(*copies(project), Path(project.store.path("serving", "1")))


def cut_short(*folders):
    for folder in folders:
        (folder / VOCABULARY).write_text("books\n")


@pytest.fixture
def predict(project, children):
    def scores(export):
        context, lines = JobContext(load_spec(project.spec()), project.store, Heard()), []
        context.reporter.output = lines.append
        children.call(context, Predict(model=str(export), path=f"{project.data}/{SIXTH}.csv"))
        return lines, context.reporter.warnings

    return scores


def test_a_vocabulary_that_is_cut_short_is_restored_or_named_and_never_used(project, predict):
    stored, served = copies(project)
    moved = shutil.copytree(stored, project.folder / "moved")
    expected, _ = predict(moved)
    cut_short(stored, moved)
    scores, (warning,) = predict(stored)
    assert scores == expected
    assert f"{stored / VOCABULARY} has 6 bytes" in warning and "restored" in warning
    cut_short_everywhere(project)
    for export, remedy in ((served, "run the model's date again"), (moved, "Copy it again")):
        with pytest.raises(HeadraceError, match=f"{VOCABULARY} has 6 bytes.*{remedy}"):
            predict(export)


@pytest.mark.parametrize("command", ["run", "promote"])
def test_an_emptied_graph_in_the_serving_folder_is_restored(project, run_pipeline, command):
    graph = copies(project)[1] / "saved_model.pb"
    graph.write_bytes(b"")
    if command == "run":
        said = " ".join(run_pipeline(project.spec(), FIFTH).warnings)
    else:
        said = headrace("promote", project.spec(), "live").stderr
    assert f"{graph} has 0 bytes" in said
    assert_live_is_served(project.store)


def test_a_rollback_outlasts_the_loss_of_its_entry(project, run_pipeline):
    promotion.rollback(project.store, None, actor="tester", reason="")
    entry = Path(project.store.path("registry", "history", "00000003.json"))
    entry.write_text('{"format": 1, "num')
    with pytest.raises(HeadraceError, match=f"{entry} is damaged.*elete it"):
        run_pipeline(project.spec(), FIFTH)
    entry.unlink()
    again = run_pipeline(project.spec(), FIFTH)
    assert (again.status, again.reason) == ("held", "This model was rolled back.")
    assert "had lost entry 3" in again.warnings[0]
    assert_live_is_served(project.store)


def test_a_live_model_that_is_lost_is_trained_verified_and_judged_again(project, run_pipeline):
    cut_short_everywhere(project)
    other = run_pipeline(project.spec(model=SMALL), FIFTH)
    assert other.status == "held" and f"{VOCABULARY} has 6 bytes" in other.reason
    again = run_pipeline(project.spec(), FIFTH)
    assert (ran(again, "train"), ran(again, "verify")) == ([None], [None])
    assert (again.status, releases.latest(project.store).number) == ("published", 3)
    assert project.facts(again).verdict.rules
    assert_live_is_served(project.store)


def test_a_passing_failure_to_load_the_live_model_is_no_verdict(project, run_pipeline):
    live = project.fingerprint(project.second.model)
    lineage = Path(project.store.path("registry", "lineage", f"{live}.json"))
    away, spec = lineage.rename(project.folder / "away"), project.spec(model=SMALL)
    with pytest.raises(HeadraceError, match=r"(?s)live model can't be compared.*headrace promote"):
        run_pipeline(spec, SIXTH)
    away.rename(lineage)
    assert run_pipeline(spec, SIXTH).status == "published"

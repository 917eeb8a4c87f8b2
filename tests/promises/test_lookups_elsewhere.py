"""Lookups keep to the rule of time under Airflow's tasks, and in a bucket."""

import pytest

from pipeline_runtime.artifacts.run_record import RunOptions
from pipeline_runtime.artifacts.timeline import TIMELINE
from pipeline_runtime.orchestration import tasks
from pipeline_runtime.registry import releases
from pipeline_runtime.runner.execute import perform
from pipeline_runtime.runner.processes.children import Children
from pipeline_runtime.runner.processes.context import Reporter
from pipeline_runtime.runner.steps.table import steps_of
from pipeline_runtime.spec import load_spec
from tests.promises.machine_in_time import MachineInTime
from tests.promises.quick_trainer import QuickTrainer
from tests.promises.world_in_time import DAY, World

pytestmark = pytest.mark.slow


def test_the_report_task_refreshes_the_lookups_when_the_train_task_was_killed(tmp_path, children):
    world, workers = World(tmp_path, 2), QuickTrainer(children)
    machine = MachineInTime(world, workers)
    machine.rerun()
    world.deliver(world.today + DAY)
    spec = load_spec(world.spec)
    options = tasks.with_default_date(spec, RunOptions(date=world.today + 30 * DAY))
    assert options.date == world.today

    tasks.start(spec, options, "manual__1", "tester", Reporter())
    for step in steps_of(spec, "materialize"):
        perform(tasks.resume(spec, "manual__1", Reporter(), workers), step)
    result = tasks.conclude(tasks.resume(spec, "manual__1", Reporter(), workers), "train")
    assert result.status == "failed" and "train task was stopped" in result.reason
    assert (
        releases.served_by(machine.store, releases.latest(machine.store)).facts.date == world.today
    )


def test_table_versions_and_timelines_live_in_a_bucket_and_survive_gc(tmp_path, s3, monkeypatch):
    monkeypatch.setenv("HEADRACE_STORE", f"{s3.bucket}/store")
    world = World(tmp_path, 4)
    with Children(keep=True) as children:
        machine = MachineInTime(world, QuickTrainer(children))
        machine.rerun()
        for _ in range(2):
            world.plans = {user: fee + 1 for user, fee in world.plans.items()}
            world.deliver(world.today + DAY)
            machine.rerun()
            machine.gc()
    assert len({tuple(each.values()) for each in world.served_plans.values()}) == 3
    assert world.today in [each.recipe.day for each in machine.store.artifacts(TIMELINE)]


def test_a_run_that_a_later_night_overtook_does_not_replace_its_model(tmp_path, children):
    world, workers = World(tmp_path, 2), QuickTrainer(children)
    machine = MachineInTime(world, workers)
    spec = load_spec(world.spec)
    tasks.start(spec, RunOptions(date=world.today), "slow", "tester", Reporter())
    *before, publish = steps_of(spec)
    for step in before:
        perform(tasks.resume(spec, "slow", Reporter(), workers), step)
    world.tonight_passed()
    world.deliver(world.today + DAY)  # the one file grows
    machine.rerun()

    perform(run := tasks.resume(spec, "slow", Reporter(), workers), publish)
    assert tasks.conclude(run, None).status == "registered"
    assert releases.latest(machine.store).live.date == world.today

"""The six promises hold after any sequence of nights, bad files, edits, rollbacks, gc and damage.

HEADRACE_SEEDS=10:30 runs other sequences, HEADRACE_STEPS=100 longer ones, and HEADRACE_TRAIN=1
trains their models for real.
"""

import os

import pytest

from tests.promises import world_in_time
from tests.promises.machine import Machine
from tests.promises.machine_in_time import MachineInTime
from tests.promises.quick_trainer import QuickTrainer
from tests.promises.world import World

pytestmark = pytest.mark.slow


def seeds(default):
    return range(*map(int, os.getenv("HEADRACE_SEEDS", default).split(":")))


def follow(machine, steps):
    machine.rerun()
    for _ in range(int(os.getenv("HEADRACE_STEPS", steps))):
        machine.step()
    print(dict(machine.seen))
    assert machine.seen["went live"]
    return machine


@pytest.fixture
def workers(children):
    return children if os.getenv("HEADRACE_TRAIN") else QuickTrainer(children)


@pytest.mark.parametrize("seed", seeds("5:6"))
def test_the_promises_hold_after_every_step(tmp_path, workers, seed):
    follow(Machine(World(tmp_path, seed), workers), 50)


def test_a_model_that_beats_a_constant_but_not_the_live_one_is_held(tmp_path, children):
    machine = Machine(World(tmp_path, 0), QuickTrainer(children))
    machine.rerun()
    machine.world.edits.add("one hidden unit")
    machine.rerun()
    assert (machine.seen["went live"], machine.seen["held"]) == (1, 1)


@pytest.mark.xdist_group("sequences-in-time")
@pytest.mark.parametrize("seed", seeds("1:4"))
def test_what_was_served_for_a_row_is_what_training_gives_it(tmp_path, workers, seed):
    machine = follow(MachineInTime(world_in_time.World(tmp_path, seed), workers), 12)
    assert machine.seen["served rows that were trained on"]


@pytest.mark.xdist_group("sequences-in-time")
def test_the_same_holds_of_real_exports(tmp_path, children):
    machine = follow(MachineInTime(world_in_time.World(tmp_path, 7), children), 7)
    assert machine.seen["served rows that were trained on"]

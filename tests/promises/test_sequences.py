"""The six promises hold after any sequence of nights, bad files, edits, rollbacks, gc and damage.

HEADRACE_SEEDS=10:30 runs other sequences, and HEADRACE_TRAIN=1 trains their models for real.
"""

import os

import pytest

from tests.promises.machine import Machine
from tests.promises.quick_trainer import QuickTrainer
from tests.promises.world import World


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(*map(int, os.getenv("HEADRACE_SEEDS", "5:6").split(":"))))
def test_the_promises_hold_after_every_step(tmp_path, children, seed):
    workers = children if os.getenv("HEADRACE_TRAIN") else QuickTrainer(children)
    machine = Machine(World(tmp_path, seed), workers)
    machine.rerun()
    for _ in range(50):
        machine.step()
    print(dict(machine.seen))
    assert machine.seen["went live"]

"""Nights of a pipeline with lookups: what is served for a row is what training later gives it."""

import contextlib
from typing import ClassVar

import pyarrow as pa
import pytest

from pipeline_runtime.artifacts.lookups import LOOKUPS
from pipeline_runtime.artifacts.row_files import read_table
from pipeline_runtime.artifacts.run_record import RunOptions
from pipeline_runtime.errors import DataError, HeadraceError
from pipeline_runtime.registry import releases
from pipeline_runtime.registry.live import live_model_path
from pipeline_runtime.runner.gc.collector import collect
from pipeline_runtime.runner.processes.context import Reporter
from pipeline_runtime.runner.steps.lookups import catch_up
from pipeline_runtime.runner.steps.train import Train
from pipeline_runtime.sources.discovery.partitions import Finder
from pipeline_runtime.spec import load_spec
from tests.promises.machine import Machine
from tests.promises.quick_trainer import QuickTrainer
from tests.promises.world_in_time import DAY, USERS, WINDOW
from tests.support.pipelines import read_records


def close(values):
    return {n: v if v is None else pytest.approx(v, rel=1e-5) for n, v in values.items()}


class MachineInTime(Machine):
    weights: ClassVar = {
        "night": 9,
        "night_without_a_model": 3,
        "rerun": 1,
        "backfill": 1.5,
        "pause_a_run": 1,
        "resume_a_run": 2,
        "edit_the_spec": 2,
        "rollback": 2,
        "promote": 1,
        "gc": 2,
    }

    def __init__(self, world, children):
        super().__init__(world, children)
        self._served = {}  # by day and user, from the lookups of the night before
        self._lookups_date = None  # of the last night whose data passed

    def step(self):
        super().step()
        self._check_lookups()

    def _deliver(self):
        world, day = self.world, self.world.today + DAY
        if self._lookups_date == world.today:
            self._served[day] = self._looked_up()
        faults = ["cents", "snapshot", "plans"] if world.is_dated else ["plans"]
        is_calm = all((day - each).days > WINDOW for each in world.bad | world.bad_snapshots)
        is_bad = is_calm and self.random.random() < 0.3
        world.deliver(day, self.random.choice(faults) if is_bad else None)
        return day

    def night(self):
        self._run(self._deliver())

    def night_without_a_model(self):
        day = self._deliver()
        if self.world.fails(day) or self.random.random() < 0.5:
            self._run(day, until="monitor")
            return
        call = self._children.call

        def out_of_memory(context, job):
            if isinstance(job, Train):
                raise HeadraceError("Training ran out of memory.")
            return call(context, job)

        with pytest.MonkeyPatch.context() as patch, pytest.raises(HeadraceError, match="memory"):
            patch.setattr(self._children, "call", out_of_memory)
            self._execute(RunOptions(date=day))
        self._passed(day)

    def rerun(self):
        self.world.has_bad_plans = False
        self.world.write()
        self._run(self.world.today)

    def backfill(self):
        self._run(
            self.random.choice(sorted(self.world.days)[WINDOW:]), backfill=True, publish=False
        )

    def pause_a_run(self):
        if not self.world.fails(self.world.today):
            super().pause_a_run()

    def resume_a_run(self):
        with contextlib.suppress(DataError) if self._is_overtaken() else contextlib.nullcontext():
            super().resume_a_run()

    def _is_overtaken(self):
        """Its files have been rewritten since it started, so it may be refused."""
        return self._paused is not None and self._paused[2].today != self.world.today

    def edit_the_spec(self):
        undo = self.world.edits & {"useless features"}
        self.world.edits ^= undo or {self.random.choice(["visits", "useless features"])}

    def _went_live(self, model, how):
        super()._went_live(model, how)
        if how != "went live":  # as the commands do
            change = releases.latest(self.store)
            catch_up(load_spec(self.world.spec), self.store, change, Reporter(), self._children)

    def gc(self):
        spared = Finder(load_spec(self.world.spec), self.store, remember=False).only_copies()
        list(collect(self.store, older_than=0, keep=2, dry_run=False, spared=spared))

    def _passed(self, date):
        if date == self.world.today:
            self.world.tonight_passed()
            self._lookups_date = date

    def _run(self, date, **options):
        chosen, before = RunOptions(date=date, **options), releases.latest(self.store)
        if self.world.fails(date, chosen.backfill):
            with pytest.raises(DataError, match="failed its checks"):
                self._execute(chosen)
            self._note("stopped")
            return
        run, result = self._execute(chosen)
        self._note(result.status, result.reason or "")
        if not chosen.backfill:
            self._passed(date)
        if not chosen.until:
            self._check_training(result)
            self._check_verdict(self.world, run, result, before)

    def _looked_up(self):
        """By user, what the live model is given for a row of tomorrow."""
        if not isinstance(self._children, QuickTrainer):
            from training.export.exported import Exported

            export = Exported(live_model_path(self.store))
            numbers = pa.nulls(len(USERS), pa.float64())
            rows = pa.table({"user": USERS, "tag": numbers, "price": numbers})
            return dict(zip(USERS, export.made_columns(rows).to_pylist(), strict=True))
        export = releases.served_by(self.store, releases.latest(self.store))
        stored, found = self.store.get(LOOKUPS, export.recipe.lookups), {u: {} for u in USERS}
        for lookup in stored.facts.lookups.values():
            (default,) = read_table(stored.path(lookup.default)).to_pylist()
            rows = (
                row for name in lookup.files for row in read_table(stored.path(name)).to_pylist()
            )
            by_user = {row.pop("user"): row for row in rows}
            for user in USERS:
                found[user] |= by_user.get(user, default)
        return found

    def _check_lookups(self):
        """Whatever model is live, it has the lookups of the last night whose data passed."""
        last = releases.latest(self.store)
        assert releases.served_by(self.store, last).facts.date == self._lookups_date
        for user, served in self._looked_up().items():
            known = self.world.known(user, self._lookups_date + DAY)
            assert served == close({name: known[name] for name in served}), user

    def _check_training(self, result):
        rows = self.world.mature_rows(result.date)
        records = [row for paths in result.records.values() for row in read_records(paths)]
        assert sorted(record["tag"] for record in records) == sorted(rows)
        for record in records:
            row, names = rows[record["tag"]], self.world.columns
            trained = {n: None if record.get(f"{n}_missing") else record[n] for n in names}
            known = self.world.known(row["user"], row["ts"].date())
            assert trained == close({name: known[name] for name in names}), row
            assert record["label"] == row["click"]
            if served := self._served.get(row["ts"].date(), {}).get(row["user"]):
                both = served.keys() & trained.keys()
                assert {n: trained[n] for n in both} == close({n: served[n] for n in both}), row
                self.seen["served rows that were trained on"] += 1

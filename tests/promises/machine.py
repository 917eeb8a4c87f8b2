"""Things that happen to a pipeline, each with what it must and must not do."""

import collections
import contextlib
import copy
import datetime as dt
import shutil
from pathlib import Path

import numpy as np
import pytest

from pipeline_runtime.artifacts.run_record import RunOptions
from pipeline_runtime.artifacts.verification import VERIFICATION
from pipeline_runtime.errors import DataError, HeadraceError, SpecError
from pipeline_runtime.registry import entries, exports, promotion, releases, serving_folder
from pipeline_runtime.runner import results
from pipeline_runtime.runner.execute import execute, perform
from pipeline_runtime.runner.gc.collector import collect
from pipeline_runtime.runner.processes.context import Reporter
from pipeline_runtime.runner.run import Run
from pipeline_runtime.runner.start import start_run
from pipeline_runtime.runner.steps.table import steps_of
from pipeline_runtime.spec import load_spec
from tests.promises.quick_trainer import QuickTrainer
from tests.promises.world import EDITS, ROWS
from tests.support.audit import assert_live_is_served
from tests.support.pipelines import ran, read_records, record_sets

WHO = {"actor": "tester", "reason": ""}
# How often each of the Machine's methods is drawn.
WEIGHTS = {
    "night": 6,
    "rerun": 3,
    "backfill": 1,
    "pause_a_run": 1.5,
    "resume_a_run": 3,
    "late_file": 1,
    "bad_file": 1.5,
    "edit_the_spec": 2,
    "rollback": 2.5,
    "promote": 1.5,
    "gc": 2.5,
    "damage": 6,
}
TARGETS = (
    "rows summary transform records dataset check model verification judgement serving export "
    "history_state enriched lookups "
    "registry/history registry/models registry/lineage registry/verdicts runs latest digests"
)


class Machine:
    weights = WEIGHTS

    def __init__(self, world, children):
        self.world, self.random, self._children = world, world.random, children
        self.store = load_spec(world.spec).open_store()
        self.seen = collections.Counter()
        self._live, self._withdrawn = None, set()  # as the commands' own answers have it
        self._backups: dict[Path, bytes] = {}  # of the damaged files
        self._read: set[tuple] = set()  # the raw data whose rows the store must still hold
        self._dates: dict[str, dt.date] = {}  # of each model's first run
        self._losses: dict[str, float] = {}  # on the test rows, by model
        self._paused = None

    def step(self):
        (name,) = self.random.choices(list(self.weights), list(self.weights.values()))
        print(name, flush=True)  # pytest shows the sequence if it fails
        getattr(self, name)()
        self.seen[name] += 1
        self._obeying(self._check_registry)

    def _note(self, *words):
        print("   ", *words, flush=True)
        self.seen[words[0]] += 1

    def _obeying(self, command):
        """Damage may stop a command, if it names the file. Restoring that must then help."""
        while True:
            try:
                return command()
            except HeadraceError as error:
                named = [path for path in self._backups if self._names(str(error), path)]
                if not named:
                    raise
                self._note("damage was named", error)
                for path in named:
                    path.parent.mkdir(parents=True, exist_ok=True)
                    path.write_bytes(self._backups.pop(path))

    def _names(self, message, path):
        kind, name, *_ = path.relative_to(self.store.root).parts
        return str(path) in message or (kind == "serving" and f"serving/{name} " in message)

    def night(self):
        day = self.world.today + dt.timedelta(days=1)
        is_bad = self.random.random() < 0.15 and not self._recent_bad_days()
        self.world.deliver(day, "cents" if is_bad else None)
        self._run(day)

    def rerun(self):
        self._run(self.world.today)

    def backfill(self):
        days = sorted(self.world.files)[4:]
        self._run(self.random.choice(days), backfill=True, publish=self.random.random() < 0.3)

    def pause_a_run(self):
        """As between two Airflow tasks, or after a kill between two steps."""
        if self.world.today in self.world.bad:
            return
        done = self.random.randrange(1, len(steps_of(load_spec(self.world.spec))))

        def begin():
            run = self._start(RunOptions(date=self.world.today))
            for step in steps_of(run.spec)[:done]:
                perform(run, step)
            return run

        self._paused = self._obeying(begin), done, copy.deepcopy(self.world)

    def resume_a_run(self):
        if self._paused is None:
            return
        (first, done, then), self._paused = self._paused, None

        def resume():
            run = Run(first.spec, first.record, Reporter(), self._children)
            for step in steps_of(run.spec)[done:]:
                perform(run, step)
            return run, results.finish(run)

        before = self._obeying(lambda: releases.latest(self.store))
        try:
            run, result = self._obeying(resume)
        except HeadraceError as error:  # what it made was damaged, and has been discarded since
            assert self._backups and "again" in str(error)
            self._note("a paused run was refused", error)
            return
        self._note(f"resumed and {result.status}")
        self._check_verdict(then, run, result, before)

    def late_file(self):
        day = self.random.choice(self.world.window(self.world.today))
        if day in self.world.faults or len(self.world.files[day]) > 1:
            self.world.deliver(day)
        else:
            self.world.add_file(day, ROWS // 10)

    def _recent_bad_days(self):
        return [day for day in self.world.faults if (self.world.today - day).days < 8]

    def bad_file(self):
        if not self._recent_bad_days():
            day = self.random.choice(sorted(self.world.files)[4:][-3:])
            self.world.deliver(day, self.random.choice(["cents", "thin"]))

    def edit_the_spec(self):
        undo = self.world.edits & {"useless features"}
        self.world.edits ^= undo or {self.random.choice(sorted(EDITS))}
        print("   ", sorted(self.world.edits))

    def rollback(self):
        with contextlib.suppress(SpecError):  # there is nothing to go back to
            last = self._obeying(lambda: releases.latest(self.store))
            change = self._obeying(lambda: promotion.rollback(self.store, None, **WHO))
            assert change.number <= last.number + 1
            assert change.live.model not in self._withdrawn
            self._withdrawn |= {self._live} - {change.live.model}
            self._went_live(change.live.model, "rolled back")

    def promote(self):
        if known := self._obeying(lambda: entries.every(self.store)):
            model = self.random.choice(known[:4]).model
            with contextlib.suppress(SpecError):  # its files have been removed
                self._obeying(lambda: promotion.promote(self.store, model, **WHO))
                self._withdrawn.discard(model)
                self._went_live(model, "promoted")

    def gc(self):
        options = {"older_than": self.random.choice([0, 0, 30]), "keep": self.random.choice([1, 3])}
        had_live = self._obeying(self._live_model)
        self._obeying(lambda: list(collect(self.store, **options, dry_run=False)))
        assert self._live_model() or not had_live
        if not options["older_than"]:
            self._read.clear()

    def damage(self):
        """Mostly to recent files, since those are the ones that will be used."""
        target = self.random.choice(
            [*TARGETS.split(), *["serving", "model", "registry/history"] * 3]
        )
        found = [path for path in Path(self.store.path(target)).rglob("*") if path.is_file()]
        found = sorted(set(found) - set(self._backups), key=lambda path: -path.stat().st_mtime_ns)
        if not found:
            return
        path = self.random.choice(found[: 1 if target == "registry/history" else 12])
        data = self._backups[path] = path.read_bytes()
        how = self.random.choice(["delete", "empty", "cut"] + ["flip"] * (path.suffix != ".json"))
        print("   ", how, path.relative_to(self.store.root))
        flipped = bytes(byte ^ 1 for byte in data[-9:-8]).join([data[:-9], data[-8:]])
        path.write_bytes({"cut": data[: len(data) // 2], "flip": flipped}.get(how, b""))
        if how == "delete":
            path.unlink()
        if target in ("rows", "summary"):
            self._read.clear()

    def _start(self, options, store=None):
        spec = load_spec(self.world.spec)
        return start_run(spec, store or self.store, options, Reporter(), self._children)

    def _execute(self, options, store=None):
        run = self._start(options, store)
        return run, execute(run)

    def _run(self, date, **options):
        world, chosen = self.world, RunOptions(date=date, **options)
        before = self._obeying(lambda: releases.latest(self.store))
        if date in world.bad:
            with pytest.raises(DataError, match="failed its checks"):
                self._obeying(lambda: self._execute(chosen))
            self._note("stopped")
            return
        run, result = self._obeying(lambda: self._execute(chosen))
        self._note(result.status, result.reason or "")
        for warning in (w for w in result.warnings if "made again" in w or "restored" in w):
            self._note("repaired", warning)
        self._check_rows(run, result)
        self._check_reuse(chosen, result)
        self._check_verdict(world, run, result, before)

    def _check_rows(self, run, result):
        """Every row is accounted for, and nothing leaks."""
        world, counts = self.world, result.rows.model_dump()
        days = [day for day in world.window(result.date) if day not in world.bad]
        assert [each.date for each in result.excluded] == sorted(
            world.bad & world.reach(result.date)
        )
        assert counts.pop("read") == sum(counts.values()) == sum(len(world.rows(d)) for d in days)
        records = {split: read_records(paths) for split, paths in result.records.items()}
        tags = {split: sorted(row["tag"] for row in rows) for split, rows in records.items()}
        assert tags["test"] == sorted(world.labelled(days[-1]))
        earlier = sorted(tag for day in days[:-1] for tag in world.labelled(day))
        assert sorted(tags["train"] + tags["validation"]) == earlier
        shops = Path(result.transform, "transform_fn", "assets", "shop").read_text().splitlines()
        assert set(shops) - set("abc") <= {f"only on {d}" for d in world.files if d < days[-1]}
        assert not set(shops) & {f"only on {day}" for day in world.bad}
        if "paid_count_2d" in run.spec.features:
            before = [d for d in world.files if 0 < (days[-1] - d).days <= 2 and d not in world.bad]
            paid = [row["shop"] for d in before for row in world.rows(d) if row["price"] != "dear"]
            shop = {row["tag"]: row["shop"] for row in world.rows(days[-1])}
            for row in records["test"]:
                assert row["paid_count_2d"] == paid.count(shop[row["tag"]])
        if "price" in run.spec.features and run.spec.refit_every == 1:
            prices = [row["price"] for row in records["train"]]
            assert (np.mean(prices), np.std(prices)) == pytest.approx((0, 1), abs=2e-3)

    def _check_reuse(self, options, result):
        """Only changed work is redone, and the result is that of a rebuild from nothing."""
        world = self.world
        for day in world.window(result.date):
            contents = (day, world.keys.get("timezone"), *(row["tag"] for row in world.rows(day)))
            contents += tuple(world.keys["features"])
            assert contents not in self._read or str(day) not in ran(result, "ingest")
            if not any("/rows/" in str(path) or "/summary/" in str(path) for path in self._backups):
                self._read.add(contents)
        if not {"warm_start", "incremental"} & world.keys["training"].keys():
            _, again = self._obeying(lambda: self._execute(options))
            assert {e.step for e in again.steps if e.action == "ran"} <= {"publish"}
        if self.random.random() < 0.2:
            fresh = load_spec(world.spec).open_store(world.folder / "fresh")
            _, rebuilt = self._execute(options.model_copy(update={"until": "materialize"}), fresh)
            assert record_sets(rebuilt) == record_sets(result)
            shutil.rmtree(fresh.root)
            self._note("rebuilt")

    def _check_verdict(self, world, run, result, before):
        """Nothing bad reaches production."""
        model, start = run.plan.model.fingerprint, run.plan.model.recipe.get("warm_start")
        self._dates.setdefault(model, result.date)
        self._losses[model] = result.metrics["test"]["log_loss"]
        assert not start or run.options.date > self._dates[start]
        last = self._obeying(lambda: releases.latest(self.store))
        if run.options.publish and last and last.export and not self._backups:
            assert releases.served_by(self.store, last).facts.date >= result.date  # even if held
        if result.status != "published":
            return
        assert run.options.publish
        if model != self._live:
            assert not {model, start} & self._withdrawn
            assert before is None or before.live.date <= result.date
            assert "useless features" not in world.edits
            self._check_no_worse(model, before)
        self._went_live(model, "went live")

    def _check_no_worse(self, model, before):
        """Only the stand-in's losses are the same on every night's rows."""
        is_comparable = before and not self._backups and releases.model_of(self.store, before)
        if is_comparable and isinstance(self._children, QuickTrainer):
            assert self._losses[model] <= self._losses.get(before.live.model, 1)

    def _went_live(self, model, how):
        """A command that has said so leaves a whole copy in the serving folder."""
        self.seen[how] += model != self._live
        self._live = model
        self._obeying(lambda: assert_live_is_served(self.store))

    def _live_model(self):
        serving_folder.recover_history(self.store)
        last = releases.latest(self.store)
        return last and releases.model_of(self.store, last) and releases.served_by(self.store, last)

    def _check_registry(self):
        """The live model is the one last announced. It is verified, and it is what is served."""
        model, last = self._live_model(), releases.latest(self.store)
        if self._backups and not (model and not exports.lost_files(self.store, model)):
            return
        if self._backups and serving_folder.versions(self.store)[-1] != last.number:
            serving_folder.repair(self.store)
        assert (last and last.live.model) == self._live
        assert not last or set(last.withdrawn) >= self._withdrawn
        if not self._backups:
            assert_live_is_served(self.store)
            proofs = [e for e in self.store.artifacts(VERIFICATION) if e.facts.model == self._live]
            trained = last and releases.model_of(self.store, last).manifest.created
            assert not last or proofs[0].manifest.created > trained

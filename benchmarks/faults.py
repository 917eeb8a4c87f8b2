"""Breaks real runs, and checks that no reader sees half an artifact and that retries are clean.

    python -m benchmarks.faults [--kills 100] [--cuts 300] [--only power kills disk s3 together]

Every scenario starts from a store with last night's model live, and runs tonight. `disk` mounts a
small tmpfs, which takes root; `s3` needs SeaweedFS (`weed`) on the PATH.
"""

import argparse
import collections
import contextlib
import os
import random
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import psutil

from benchmarks.measuring import HEADRACE
from pipeline_runtime.artifacts.run_record import RunOptions, RunRecord, RunResult
from pipeline_runtime.registry import releases, serving_folder
from pipeline_runtime.runner.execute import execute
from pipeline_runtime.runner.processes.children import Children
from pipeline_runtime.runner.processes.context import Reporter
from pipeline_runtime.runner.start import start_run
from pipeline_runtime.runner.steps.table import STEPS, steps_of
from pipeline_runtime.spec import load_spec
from pipeline_runtime.spec.dates import parse_date
from pipeline_runtime.store import files
from pipeline_runtime.store.store import Store
from tests.support.audit import assert_whole
from tests.support.pipelines import record_sets, write_days, write_spec
from tests.support.power import LUCK, Moment, Recorder
from tests.support.services import S3Server

LAST_NIGHT, TONIGHT = "2024-06-04", "2024-06-05"
_KEYS = {
    "model": {"hidden": [16], "ensemble": 1},
    "training": {"epochs": 2, "batch_size": 2048, "deterministic": True, "checkpoint_seconds": 0},
    "gate": "off",
}


class Bench:
    def __init__(self, folder: Path, seed: int, children: Children) -> None:
        self.folder, self.random, self._children = folder, random.Random(seed), children
        write_days(folder, days=5, rows=2000)
        self.spec = write_spec(folder, **_KEYS)
        self.run(self.store(folder / "base"), LAST_NIGHT)
        self.clean = self.run(self.fresh_store(folder / "clean"))
        self._records, self.audits = record_sets(self.clean), 0

    def store(self, root: Path | str) -> Store:
        return load_spec(self.spec).open_store(root)

    def fresh_store(self, root: Path | str) -> Store:
        store, base = self.store(root), self.store(self.folder / "base").root
        files.remove(store.root)
        for entry in files.walk(base):
            files.upload(store.path(os.path.relpath(entry.path, base)), entry.path)
        return store

    def run(self, store: Store, date: str = TONIGHT, until: str | None = None) -> RunResult:
        """In children that keep their imports, for a run that is not to be broken."""
        spec, options = load_spec(self.spec), RunOptions(date=parse_date(date), until=until)
        return execute(start_run(spec, store, options, Reporter(), self._children))

    def start(self, store: Store) -> subprocess.Popen[str]:
        flags = ("--date", TONIGHT, "--store", os.path.dirname(store.root), "--json")
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen([*HEADRACE, "run", self.spec, *flags], text=True, **pipes)

    def finish(self, run: subprocess.Popen[str]) -> RunResult:
        output, errors = run.communicate()
        assert run.returncode == 0, errors
        return RunResult.model_validate_json(output)

    def audit(self, store: Store) -> None:
        assert_whole(store)
        assert releases.latest(store), "there is no live model"
        self.audits += 1

    def expect_clean(self, store: Store, result: RunResult, until: str = "publish") -> None:
        done = list(STEPS)[: list(STEPS).index(until) + 1]
        self.audit(store)
        assert result.rows == self.clean.rows
        if "materialize" in done:
            assert record_sets(result) == self._records
        if "train" in done:
            found, expected = (list(each.metrics["test"].values()) for each in (result, self.clean))
            np.testing.assert_allclose(found, expected, rtol=1e-6)
        if "publish" in done:
            assert (result.status, result.live) == ("published", result.model)
            assert (len(releases.changes(store)), serving_folder.versions(store)) == (2, [1, 2])

    @contextlib.contextmanager
    def read_options(self, store: Store) -> Iterator[None]:
        """Audit the store again and again while runs write to it."""
        over, faults = threading.Event(), []

        def read() -> None:
            while not over.wait(1):
                try:
                    self.audit(store)
                except Exception as fault:
                    faults.append(fault)

        thread = threading.Thread(target=read)
        thread.start()
        try:
            yield
        finally:
            over.set()
            thread.join()
        assert not faults, faults


def _current_step(store: Store, earlier: set[str]) -> str | None:
    for name in set(files.names(store.path("runs"))) - earlier:
        with contextlib.suppress(FileNotFoundError, IndexError):
            lines = Path(store.path("runs", name, "run.log")).read_text().splitlines()
            return [line[3:] for line in lines if line.startswith("== ")][-1]
    return None


def _written(store: Store) -> set[str]:
    folders = (name for name in files.names(store.root) if name not in ("runs", "leases", "claims"))
    return {f"{at}/{n}" for f in folders for at, _, names in os.walk(store.path(f)) for n in names}


def _kill_once(bench: Bench, store: Store, step: str) -> str | RunResult:
    """Kill a run once it has reached `step`, at a random time or on a random write."""
    earlier, rng = set(files.names(store.path("runs"))), bench.random
    run = bench.start(store)
    reached = list(STEPS)[list(STEPS).index(step) :]
    while run.poll() is None and _current_step(store, earlier) not in reached:
        time.sleep(0.004)
    if rng.random() < 0.5:
        deadline, writes = time.monotonic() + rng.uniform(0, rng.choice([0.1, 1, 6])), 10**9
    else:
        deadline, writes = float("inf"), rng.choice([1, 1, 2, 3, 5, 8])
    began_in, before = _current_step(store, earlier), _written(store)
    while run.poll() is None and time.monotonic() < deadline:
        if len(_written(store) - before) >= writes or _current_step(store, earlier) != began_in:
            break
        time.sleep(0.004)
    hit = _current_step(store, earlier)
    with contextlib.suppress(psutil.NoSuchProcess):
        parent = psutil.Process(run.pid)
        children = parent.children(recursive=True)
        for process in rng.choice([[parent], [parent, *children], children or [parent]]):
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
    output, errors = run.communicate()
    assert "Traceback" not in errors, errors
    return str(hit) if run.returncode else RunResult.model_validate_json(output)


def kills(bench: Bench, given: argparse.Namespace) -> str:
    hits: collections.Counter[str] = collections.Counter()
    nights = 0
    while hits.total() < given.kills:
        store, result = bench.fresh_store(bench.folder / "kills"), None
        with bench.read_options(store):
            for step in (step for step in STEPS for _ in range(2)):
                outcome = _kill_once(bench, store, step)
                bench.audit(store)
                if isinstance(outcome, RunResult):
                    result = outcome
                else:
                    hits[outcome] += 1
            result = result or bench.finish(bench.start(store))
        bench.expect_clean(store, result)
        nights += 1
    return f"{hits.total()} kills over {nights} nights: {dict(hits)}"


def _record_a_night(bench: Bench) -> list[Moment]:
    store, python = bench.fresh_store(bench.folder / "recorded"), str(bench.folder / "python")
    interpreters = dict.fromkeys(("beam", "train"), python)
    spec = write_spec(bench.folder, "recorded.yaml", **_KEYS, interpreters=interpreters)
    recorder = Recorder(store.root)
    with recorder.listening(python):
        flags = ("--date", TONIGHT, "--store", os.path.dirname(store.root))
        command = [python, "-P", "-m", "pipeline_runtime.cli", "run", spec, *flags]
        subprocess.run(command, check=True, capture_output=True)
    return recorder.finish()


def power(bench: Bench, given: argparse.Namespace) -> str:
    """One night is recorded, so a cut costs only its retry.

    A retry ends with the step that was cut, and every tenth goes on to publish.
    """
    moments, spec = _record_a_night(bench), load_spec(bench.spec)
    cuts = [(moment, luck) for moment in moments[:-1] for luck in LUCK.values()]
    ends = [(moments[-1], luck) for luck in LUCK.values()]
    chosen = ends + bench.random.sample(cuts, min(given.cuts - len(ends), len(cuts)))
    store, hits = bench.store(bench.folder / "power"), collections.Counter[str]()
    earlier = set(files.names(bench.store(bench.folder / "base").path("runs")))
    steps = [step.name for step in steps_of(spec)]
    os.mkdir(os.path.dirname(store.root))
    for moment, luck in chosen:
        files.remove(store.root)
        moment.lay_out(store.root, bench.random, luck)
        bench.audit(store)
        records = [each for each in RunRecord.every(store) if each.id not in earlier]
        finished = {each.step for record in records for each in record.steps()}
        if moment.path is None:  # the run has said `published`
            assert (finished, serving_folder.versions(store)) == (set(steps), [1, 2])
        cut = next((step for step in steps if step not in finished), steps[-1])
        until = cut if hits.total() % 10 else steps[-1]
        result = bench.run(store, until=until)
        bench.expect_clean(store, result, until)
        redone = {each.step for each in result.steps if each.action == "ran"}
        assert not redone & finished, f"finished work was lost: {redone & finished}"
        assert set(result.warnings) <= set(bench.clean.warnings), result.warnings
        hits[cut] += 1
        print(f"{hits.total()} of {len(chosen)} cuts", end="\r", file=sys.stderr)
    return f"{hits.total()} cuts among a night's {len(moments) - 1} syncs: {dict(hits)}"


def disk(bench: Bench, _: argparse.Namespace) -> str:
    if os.geteuid():
        return "not run: mounting a small disk takes root"
    mount = bench.folder / "disk"
    mount.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=256m", "tmpfs", mount], check=True)
    try:
        store, hits = bench.fresh_store(mount), collections.Counter[str]()
        size, room = shutil.disk_usage(mount).used, 4096
        while True:
            size = max(size + room, shutil.disk_usage(mount).used)
            subprocess.run(["mount", "-o", f"remount,size={size}", mount], check=True)
            earlier, run = set(files.names(store.path("runs"))), bench.start(store)
            output, errors = run.communicate()
            if run.returncode == 0:
                bench.expect_clean(store, RunResult.model_validate_json(output))
                return f"{hits.total()} runs met a full disk: {dict(hits)}"
            assert "No space left" in errors and "Traceback" not in errors, errors
            bench.audit(store)
            hits[_current_step(store, earlier) or "start"] += 1
            room = int(room * 1.4)
    finally:
        subprocess.run(["umount", mount], check=True)


def s3(bench: Bench, _: argparse.Namespace) -> str:
    if not S3Server.program:
        return "not run: `weed` is not on the PATH"
    (bench.folder / "s3").mkdir()
    server, retries = S3Server(bench.folder / "s3"), 0
    os.environ.update(server.environment)
    try:
        server.start()
        store = bench.fresh_store(server.bucket)
        run, kinds = bench.start(store), ("rows", "transform", "records", "model", "serving")
        for kind, before in [(kind, files.names(store.path(kind))) for kind in kinds]:
            while files.names(store.path(kind)) == before:
                if run.poll():
                    run, retries = bench.start(store), retries + 1
                time.sleep(0.05)
            server.kill()
            server.start()
            bench.audit(store)
        if run.wait():
            run, retries = bench.start(store), retries + 1
        bench.expect_clean(store, bench.finish(run))
    finally:
        server.kill()
    return (
        f"the server was killed and restarted {len(kinds)} times; {retries} runs had to be repeated"
    )


def together(bench: Bench, _: argparse.Namespace) -> str:
    store = bench.fresh_store(bench.folder / "together")
    with bench.read_options(store):
        results = [bench.finish(run) for run in [bench.start(store) for _ in range(4)]]
    for result in results:
        bench.expect_clean(store, result)
    done = [(e.step, e.partition) for r in results for e in r.steps if e.action == "ran"]
    return (
        f"4 runs at once did {len(done)} pieces of work, {len(done) - len(set(done))} of them twice"
    )


def main() -> None:
    scenarios = {each.__name__: each for each in (power, kills, disk, s3, together)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--cuts", type=int, default=300)
    parser.add_argument("--only", nargs="+", choices=list(scenarios), default=list(scenarios))
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="headrace-") as folder, Children(keep=True) as children:
        bench = Bench(Path(folder), given.seed, children)
        for name in given.only:
            print(f"{name}: {scenarios[name](bench, given)}", flush=True)
    print(f"{bench.audits} audits found nothing partial. Every retry equalled a clean run.")


if __name__ == "__main__":
    main()

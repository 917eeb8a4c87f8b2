"""Runs for `backtest` and `tune`. They share the store's artifacts, and change nothing else:
they register and publish no model, refresh no lookups, leave no record and send no alert.
"""

import contextlib
import datetime as dt

from pipeline_runtime.artifacts.run_record import RunOptions
from pipeline_runtime.planning.plan import Plan
from pipeline_runtime.runner.closing import close_store
from pipeline_runtime.runner.execute import perform_all
from pipeline_runtime.runner.processes.children import Children
from pipeline_runtime.runner.processes.context import Reporter
from pipeline_runtime.runner.repair import repair
from pipeline_runtime.runner.run import Run
from pipeline_runtime.runner.steps.side_run import side_run
from pipeline_runtime.sources.discovery.partitions import Finder
from pipeline_runtime.spec import Spec
from pipeline_runtime.store.store import Store


class Experiments:
    def __init__(self, spec: Spec, store: Store, reporter: Reporter, children: Children) -> None:
        self.spec, self.store, self.reporter, self.children = spec, store, reporter, children
        close_store(spec, store, (), reporter)
        self.finder = Finder(spec, store)

    def start(
        self, date: dt.date, until: str, spec: Spec | None = None
    ) -> contextlib.AbstractContextManager[Run]:
        """`spec` may have other settings for the model."""
        options = RunOptions(date=date, until=until, publish=False, backfill=True)
        partitions = self.finder.partitions(date, is_backfill=True)
        close_store(self.spec, self.store, partitions, self.reporter)
        return side_run(
            spec or self.spec, self.store, options, self.children, partitions, self.reporter
        )

    def plan_after(self, date: dt.date, until: str, spec: Spec | None = None) -> Plan:
        with self.start(date, until, spec) as run:
            repair(run)
            perform_all(run)
            return run.plan

"""Which artifacts are still needed, so that gc spares them."""

import time
from collections.abc import Iterable, Iterator, Mapping

from pipeline_runtime.artifacts.export import EXPORT, newest_exports
from pipeline_runtime.artifacts.run_record import RunRecord
from pipeline_runtime.monitoring.checks.facts import CheckFacts
from pipeline_runtime.registry import releases
from pipeline_runtime.store import files
from pipeline_runtime.store.leases import needed_by_running_jobs
from pipeline_runtime.store.store import Artifact, Store

# A run with no result may be waiting between two Airflow tasks. After this long it is abandoned.
PATIENCE_SECONDS = 7 * 86_400


def last_change(path: str) -> float:
    return max((entry.changed for entry in files.walk(path)), default=0.0)


class Needs:
    """Call `refresh` before each removal: a job may have started since the last look."""

    def __init__(
        self,
        store: Store,
        stored: Mapping[str, Artifact],
        cutoff: float,
        keep: int,
        spared: Iterable[str],
    ) -> None:
        self._store, self._stored = store, stored
        self._cutoff, self._keep = cutoff, keep
        self._seen_runs: set[str] = set()
        self._about: dict[str, list[str]] = {}
        for fingerprint, artifact in stored.items():
            if subject := artifact.recipe.subject():
                self._about.setdefault(subject, []).append(fingerprint)
        # A model keeps its newest lookups, with which it can be served again at once.
        for model, export in newest_exports(e for e in stored.values() if e.kind is EXPORT).items():
            self._about.setdefault(model, []).append(export.fingerprint)
        self.artifacts: set[str] = set()
        self.in_work: set[str] = set()  # named by the lease of a live process
        self.open_runs: set[str] = set()
        self._add(
            key for key, each in stored.items() if each.manifest.created.timestamp() >= cutoff
        )
        self._add(spared)
        self.refresh()

    def refresh(self) -> None:
        # Leases first: a publisher gives up its lease only after it has written the history.
        self.in_work |= needed_by_running_jobs(self._store, time.time())
        self._add(self.in_work)
        if last := releases.latest(self._store):
            self._add(each.model for each in (last.live, *last.earlier[: self._keep]))
            self._add(filter(None, [last.export]))
        unseen = [e for e in RunRecord.every(self._store) if e.id not in self._seen_runs]
        begun = [each for each in unseen if files.exists(each.path("request.json"))]
        self._seen_runs.update(each.id for each in begun)
        changed = {each: last_change(each.path()) for each in begun}
        for record, when in changed.items():
            is_open = not files.exists(record.path("result.json"))
            if is_open and time.time() - when < PATIENCE_SECONDS:
                self.open_runs.add(record.id)
                self._add(self._planned(record))
        # The last run may have reused artifacts of any age, and the next run will want them too.
        newest = max(changed, key=changed.__getitem__, default=None)
        if newest and changed[newest] >= self._cutoff:
            self._add(self._planned(newest))

    def _planned(self, record: RunRecord) -> Iterator[str]:
        """As the run recorded it: the spec may have been edited since."""
        yield from record.needs()
        if (checked := record.facts(CheckFacts)) and checked.check:
            yield checked.check

    def _add(self, roots: Iterable[str]) -> None:
        """These, all that they were made from, and what is on record about each."""
        pending = list(roots)
        while pending:
            fingerprint = pending.pop()
            if fingerprint not in self.artifacts:
                self.artifacts.add(fingerprint)
                pending += self._about.get(fingerprint, ())
                if artifact := self._stored.get(fingerprint):
                    pending += artifact.recipe.made_from()

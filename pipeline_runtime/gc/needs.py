"""Which artifacts are still needed, so that gc spares them."""

import re
import time
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from pipeline_runtime.planning.plan import make_plan
from pipeline_runtime.registry import history
from pipeline_runtime.runs.record import RunRecord
from pipeline_runtime.spec import Spec
from pipeline_runtime.store import files
from pipeline_runtime.store.leases import needed_by_running_jobs
from pipeline_runtime.store.store import Manifest, Store

# A run with no result may be waiting between two Airflow tasks. After this long it is abandoned.
PATIENCE_SECONDS = 7 * 86_400
_FINGERPRINT = re.compile(r"[0-9a-f]{64}")
# What a model started from or was compared with is not needed to keep it.
_NOT_INPUTS = ("warm_start", "live")
# Kinds that stay as long as the artifact that they are about, and the key that names it.
_SUBJECTS = {"verification": "model", "judgement": "model", "analyzer_cache": "summary"}


def _fingerprints(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        value = [each for key, each in value.items() if key not in _NOT_INPUTS]
    if isinstance(value, list):
        for each in value:
            yield from _fingerprints(each)
    elif isinstance(value, str) and _FINGERPRINT.fullmatch(value):
        yield value


def last_change(path: str) -> float:
    return max((entry.changed for entry in files.walk(path)), default=0.0)


class Needs:
    """Call `refresh` before each removal: a job may have started since the last look."""

    def __init__(
        self, spec: Spec, store: Store, manifests: Mapping[str, Manifest], cutoff: float, keep: int
    ) -> None:
        self._spec, self._store, self._manifests = spec, store, manifests
        self._cutoff, self._keep = cutoff, keep
        self._seen_runs: set[str] = set()
        self._about: dict[str, list[str]] = {}
        for fingerprint, manifest in manifests.items():
            if subject := manifest.recipe.get(_SUBJECTS.get(manifest.kind, "")):
                self._about.setdefault(subject, []).append(fingerprint)
        self.artifacts: set[str] = set()
        self.in_work: set[str] = set()  # named by the lease of a live process
        self.open_runs: set[str] = set()
        self._add(key for key, each in manifests.items() if each.created.timestamp() >= cutoff)
        self.refresh()

    def refresh(self) -> None:
        # Leases first: a publisher gives up its lease only after it has written the history.
        self.in_work |= {each for _, each in needed_by_running_jobs(self._store, time.time())}
        self._add(self.in_work)
        if last := history.latest(self._store):
            self._add(each.model for each in (last.live, *last.earlier[: self._keep]))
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
        request = record.request()
        date, start = request.options.date, request.warm_start
        plan = make_plan(self._spec, date, request.partitions, self._store, start)
        yield from (each.fingerprint for each in plan.works)
        yield from filter(None, (start, record.facts("check").get("check")))

    def _add(self, roots: Iterable[str]) -> None:
        """These, all that they were made from, and what is on record about each."""
        pending = list(roots)
        while pending:
            fingerprint = pending.pop()
            if fingerprint not in self.artifacts:
                self.artifacts.add(fingerprint)
                pending += self._about.get(fingerprint, ())
                if manifest := self._manifests.get(fingerprint):
                    pending += _fingerprints(manifest.recipe)

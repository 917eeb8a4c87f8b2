"""`training.incremental`: which earlier model a run continues, or why it trains from scratch."""

import datetime as dt
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from pipeline_runtime.artifacts.dataset import DATASET, DatasetPartition
from pipeline_runtime.artifacts.model import MODEL, Increment, ModelArtifact, Parents, plan_model
from pipeline_runtime.artifacts.transform import TRANSFORM
from pipeline_runtime.planning.days import window_days
from pipeline_runtime.spec import Spec
from pipeline_runtime.store.fingerprint import ArtifactRef
from pipeline_runtime.store.store import Store


class Choice(NamedTuple):
    model: ArtifactRef
    explanation: str | None = None  # for a spec with `training.incremental`


class _Unsuitable(Exception):
    """Says why a model can't be continued."""


@dataclass(frozen=True)
class Tonight:
    """The data that a run would train on. A partition is known by its summary's fingerprint."""

    spec: Spec
    date: dt.date
    dataset: ArtifactRef
    transform: ArtifactRef
    training: Mapping[str, str]  # each training partition's summary
    held_out: Collection[str]
    excluded: Collection[str]

    def choose(self, store: Store, parents: Parents) -> Choice:
        """The newest parent that has learned only from rows that could still be trained on."""
        reasons = []
        for fingerprint in parents.models:
            try:
                choice = self._continuing(store, store.find(MODEL, fingerprint))
            except _Unsuitable as reason:
                reasons.append(str(reason))
                continue
            if reasons:
                return Choice(choice.model, f"{choice.explanation}, since {reasons[0]}")
            return choice
        scratch = plan_model(self.spec, self.dataset.fingerprint, None)
        return Choice(scratch, f"from scratch, since {reasons[0] if reasons else parents.why_none}")

    def _continuing(self, store: Store, parent: ModelArtifact | None) -> Choice:
        dataset = store.find(DATASET, parent.recipe.dataset) if parent else None
        transform = store.find(TRANSFORM, dataset.facts.transform) if dataset else None
        if not (parent and dataset and transform):
            raise _Unsuitable("the last model or its records have been removed")
        spec, recipe, name = self.spec, parent.recipe, f"the model of {parent.facts.date}"
        same = plan_model(spec, recipe.dataset, recipe.warm_start, recipe.increment)
        if same.fingerprint != parent.fingerprint or (recipe.warm_start and not recipe.increment):
            raise _Unsuitable(f"{name} was trained with other settings")
        if recipe.dataset == self.dataset.fingerprint:
            return Choice(same, f"keeps {name}, whose data is the same")
        unfitted = {"summaries": None}
        if transform.manifest.recipe | unfitted != self.transform.recipe | unfitted:
            raise _Unsuitable(f"{name} has other features")
        learned = {each.key: each for each in dataset.facts.partitions if each.role == "train"}
        for partition in learned.values():
            if fault := self._fault(partition):
                raise _Unsuitable(f"{name} learned from {partition.key}, which {fault}")
        # Only a day that both have shows that the label and the columns mean what they did.
        if learned.keys().isdisjoint(self.training):
            raise _Unsuitable(f"{name} learned from none of the window's days")
        earlier = recipe.increment.earlier if recipe.increment else ()
        excluded = {*self.excluded, *map(str, spec.source.exclude)}
        if bad := excluded & {*earlier, *learned}:
            raise _Unsuitable(f"{name} learned from {min(bad)}, which is now excluded")
        since = recipe.increment.since if recipe.increment else parent.facts.date
        if (self.date - since).days >= spec.training.retrain_every:
            raise _Unsuitable(f"the last such training, of {since}, is `retrain_every` days old")
        increment = Increment(
            since=since,
            new=tuple(key for key in self.training if key not in learned),
            earlier=tuple(sorted({*earlier, *learned} - self.training.keys())),
        )
        model = plan_model(spec, self.dataset.fingerprint, parent.fingerprint, increment)
        return Choice(model, f"continues {name} with {', '.join(increment.new) or 'no new rows'}")

    def _fault(self, partition: DatasetPartition) -> str | None:
        if partition.key in self.training:
            is_same = self.training[partition.key] == partition.summary
            return None if is_same else "has other rows, columns or labels now"
        if partition.key in self.held_out:
            return "is now held out"
        has_aged = partition.date and partition.date < min(window_days(self.spec, self.date))
        return None if has_aged else "is now excluded or gone"

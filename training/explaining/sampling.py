"""Shapley values of any model, estimated from a few paths (Štrumbelj and Kononenko).

A path goes from a reference row to the row that is explained, one column at a time, and each column
gets the change that it made. So they add up exactly, and a column that the model ignores gets 0.
"""

import os
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline_runtime.artifacts.tfrecords.schema import FeatureInfo, Schema
from pipeline_runtime.features.transform.tensors import rows_at_once
from pipeline_runtime.objectives.outcomes import LEAST, Floats
from pipeline_runtime.spec.pipeline import MISSING_SUFFIX

Features = Mapping[str, NDArray[Any]]  # by name

_FILE = os.path.join("assets.extra", "reference_values.npz")
_REFERENCES = 16  # each is the start of one path, and of the same columns in reverse
_ROWS_AT_ONCE = 8192


def _source(feature: FeatureInfo) -> tuple[str, ...]:
    """The columns that it is named by. A user's function may have read any."""
    return feature.columns if feature.is_built_in else (feature.name.removesuffix(MISSING_SUFFIX),)


def _is_sampled(feature: FeatureInfo) -> bool:
    """Text and images are compared with none, so that the export holds no one's words or face."""
    return feature.kind != "image" and None not in feature.shape


class Sampling:
    """Features of the same columns move together, and those of a cross share what they get."""

    def __init__(self, folder: str, schema: Schema, score: Callable[[Features], Floats]) -> None:
        self._folder, self._schema, self._score = folder, schema, score
        self._sources = list(dict.fromkeys(map(_source, schema.features)))
        self._places = {each.name: self._sources.index(_source(each)) for each in schema.features}
        self.columns = list(dict.fromkeys(name for source in self._sources for name in source))
        self._shares = np.array([[(c in s) / len(s) for c in self.columns] for s in self._sources])
        with np.load(os.path.join(folder, _FILE)) as stored:
            names = [each.name for each in schema.features if _is_sampled(each)]
            self._references = dict(zip(names, stored.values(), strict=True))

    @staticmethod
    def write(model: Any, schema: Schema, sample: Features, folder: str) -> None:
        """Add what explaining needs to an export. Each column's values are spread evenly over its
        range, and shuffled apart from the others', so that no row of the data is among them.
        """
        random, picks, values = np.random.default_rng(0), {}, []
        for feature in filter(_is_sampled, schema.features):
            own, source = sample[feature.name], _source(feature)
            if source not in picks:
                ranks = (random.permutation(_REFERENCES) + 0.5) * len(own) // _REFERENCES
                picks[source] = own.reshape(len(own), -1)[:, 0].argsort()[ranks.astype(int)]
            values.append(own[picks[source]])
        os.makedirs(os.path.dirname(path := os.path.join(folder, _FILE)), exist_ok=True)
        np.savez(path, *values)

    @property
    def cost(self) -> int:
        """Explaining a row takes about as long as scoring this many."""
        return 2 * _REFERENCES * len(self._sources)

    def _explained(self, scores: Floats, classes: NDArray[np.intp]) -> Floats:
        """A regression's prediction, or the logit of each row's class."""
        own = scores.reshape(len(scores), -1)[np.arange(len(scores)), classes].astype(np.float64)
        if self._schema.label.task == "regression":
            return own
        own = own.clip(LEAST, 1 - LEAST)
        return np.asarray(np.log(own / (1 - own)))

    def _by_source(self, features: Features) -> tuple[Floats, Floats]:
        scores, count = self._score(features), len(self._sources)
        classes = scores.argmax(1) if self._schema.label.classes else np.zeros(len(scores), np.intp)
        pool = {}
        for feature in self._schema.features:
            own = features[feature.name]
            blank = np.full((_REFERENCES, *own.shape[1:]), feature.padding, own.dtype)
            pool[feature.name] = np.concatenate([self._references.get(feature.name, blank), own])
        # The step at which each column takes the row's own value. Every row has the same paths.
        turns = np.random.default_rng(0).random((_REFERENCES, count)).argsort(1)
        turns = np.vstack([turns, count - 1 - turns])
        values = np.empty((len(scores), len(turns), count + 1))
        size = rows_at_once(self._schema, 32 if self._schema.has_images else _ROWS_AT_ONCE)
        for start in range(0, values.size, size):
            places = np.arange(start, min(start + size, values.size))
            row, path, step = np.unravel_index(places, values.shape)
            taken = np.where(step > turns[path].T, _REFERENCES + row, path % _REFERENCES)
            mixed = {name: pool[name][taken[at]] for name, at in self._places.items()}
            values.flat[places] = self._explained(self._score(mixed), classes[row])
        changes = np.take_along_axis(np.diff(values, axis=2), turns[None], 2)
        return values[:, :, 0].mean(1), changes.mean(1)

    def __call__(self, features: Features) -> dict[str, NDArray[Any]]:
        """`base`, and `contributions` with a field for each column."""
        base, values = self._by_source(features)
        fields = np.dtype([(name, np.float64) for name in self.columns])
        return {"base": base, "contributions": (values @ self._shares).view(fields)[:, 0]}

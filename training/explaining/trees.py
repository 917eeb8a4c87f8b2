"""Shapley values of trees, by LightGBM's own TreeSHAP."""

import functools
import gzip
import json
import os
from typing import Any

import numpy as np
import tensorflow as tf

from pipeline_runtime.artifacts.tfrecords.schema import Schema
from pipeline_runtime.errors import HeadraceError
from pipeline_runtime.objectives import objective_of
from pipeline_runtime.objectives.outcomes import Floats
from pipeline_runtime.store import files
from training.explaining.sampling import Features, Sampling

_FILE = os.path.join("assets.extra", "boosters.json.gz")
_TABLES = os.path.join("assets.extra", "tree_tables.npz")
_TOLERANCE = 1e-3  # of a sum against the served score; far more than float32's rounding


class TreeShap(Sampling):
    """One of several classes has a logit that is no sum of trees, so it is sampled."""

    @staticmethod
    def write(model: Any, schema: Schema, sample: Features, folder: str) -> None:
        Sampling.write(model, schema, sample, folder)
        if not schema.label.classes:
            packed = gzip.compress(model.first_output.encode(), compresslevel=1, mtime=0)
            files.write_bytes(os.path.join(folder, _FILE), packed, sync=False)
            np.savez(os.path.join(folder, _TABLES), **model.columns.tables)

    @functools.cached_property
    def _boosters(self) -> list[tuple[Any, float]]:
        import lightgbm

        stored = json.loads(gzip.decompress(files.read_bytes(os.path.join(self._folder, _FILE))))
        return [(lightgbm.Booster(model_str=text), share) for text, share in stored]

    @functools.cached_property
    def _columns(self) -> Any:
        from training.trees.columns import Columns

        with np.load(os.path.join(self._folder, _TABLES)) as stored:
            return Columns(self._schema, dict(stored))

    def _by_source(self, features: Features) -> tuple[Floats, Floats]:
        schema, label = self._schema, self._schema.label
        if label.classes:
            return super()._by_source(features)
        columns = self._columns
        matrix = columns({each.key: features[each.name] for each in schema.features}).numpy()
        raw = np.zeros((len(matrix), columns.count + 1))
        for booster, share in self._boosters:
            taken = booster.num_feature()
            found = booster.predict(matrix[:, :taken], pred_contrib=True, num_threads=1)
            raw[:, [*range(taken), -1]] += share * found
        raw[:, list(columns.tables.get("numbers", ()))] += columns.linear_terms(matrix).numpy()
        raw[:, -1] += columns.intercept
        owners = np.eye(len(self._sources))[[self._places[name] for name in columns.names]]
        # A pair's two columns share its part, by how much each moves the pair's mean.
        first, second = np.array(columns.sources).T
        shares = np.append(np.ones(len(columns.names)), columns.tables.get("shares", ()))[:, None]
        owners = shares * owners[first] + (1 - shares) * owners[second]
        base, values = raw[:, -1], raw[:, :-1] @ owners
        self._require_served(raw.sum(1), features)
        if label.task == "binary":
            negative, positive = label.class_weights or (1, 1)
            return base - np.log(positive / negative), values
        if label.loss in ("squared", "absolute"):
            return label.mean + label.deviation * base, label.deviation * values
        # The trees add up to a logarithm. Each column gets its share of the change in the mean.
        base, total = label.mean * np.exp(base), values.sum(1)
        growth = np.divide(np.expm1(total), total, out=np.ones(len(total)), where=total != 0)
        return base, values * (base * growth)[:, None]

    def _require_served(self, sums: Floats, features: Features) -> None:
        label = self._schema.label.model_copy(update={"quantiles": ()})
        ours = objective_of(label).scores(tf, tf.constant(sums[:, None, None], tf.float32))
        served = self._score(features).reshape(len(sums), -1)[:, 0]
        if not np.allclose(ours, served, _TOLERANCE, _TOLERANCE * label.deviation):
            raise HeadraceError(
                "The contributions do not add up to the model's score. Install the LightGBM that "
                "`headrace[trees]` asks for."
            )

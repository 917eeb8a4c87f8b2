"""Boosts a few kinds of trees, each until it stops helping on the validation rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import lightgbm
import numpy as np
from numpy.typing import NDArray

from pipeline_runtime.objectives.objective import Objective
from pipeline_runtime.objectives.quantiles import Quantiles
from pipeline_runtime.spec import Spec

# Chosen on the tuning set of `benchmarks/public_tables`. They err in different ways, so a blend
# beats each one: the first may split on any feature, the second on one category at a time, the
# third finds only simple interactions, and the fourth splits at random places.
_ONE_AT_A_TIME = {"max_cat_to_onehot": 1 << 20}
MEMBERS: tuple[dict[str, Any], ...] = (
    {"learning_rate": 0.06, "max_depth": 10, "min_data_in_leaf": 15},
    {"learning_rate": 0.06, "max_depth": 6, "min_data_in_leaf": 8, "feature_fraction_bynode": 0.3}
    | {"lambda_l2": 3, **_ONE_AT_A_TIME},
    {"learning_rate": 0.12, "max_depth": 3, "min_data_in_leaf": 10, "feature_fraction": 0.5}
    | {"lambda_l2": 3},
    {"learning_rate": 0.08, "max_depth": 8, "min_data_in_leaf": 4, "feature_fraction": 0.6}
    | {"lambda_l2": 2, "extra_trees": True, **_ONE_AT_A_TIME},
)
_SHARED = {"bagging_fraction": 0.8, "bagging_freq": 1, "deterministic": True, "verbose": -1}
_ROUNDS = 1000  # at most, unless the spec gives `epochs`
_ROUNDS_UNCHECKED = 200  # without validation rows, nothing stops it early
_PATIENCE = 40  # rounds without a gain, before it stops
_MOST_TREES = 4000  # of one member: scoring takes time for each


class Rows(NamedTuple):
    matrix: NDArray[np.float32]
    labels: NDArray[Any]
    weights: NDArray[np.float32]
    start: NDArray[np.float64] | None = None  # the first output, before any tree


@dataclass(frozen=True)
class Boosting:
    spec: Spec
    objective: Objective
    categories: Sequence[int]
    own_columns: int | None = None  # the label's means follow them, for every second member

    def _settings(self, member: int, rows: int) -> dict[str, Any]:
        model, training = self.spec.model, self.spec.training
        settings = _SHARED | MEMBERS[member % len(MEMBERS)] | {"force_col_wise": True}
        settings["seed"] = (training.seed * 97 + member) % 2**31
        settings["min_data_in_leaf"] = min(settings["min_data_in_leaf"], rows // 20 + 1)
        if rows < 50:  # a sample of so few might be empty
            settings["bagging_freq"] = 0
        given = {"learning_rate": training.learning_rate, "num_leaves": model.leaves}
        settings |= {key: value for key, value in given.items() if value}
        return settings | (model.params or {})

    def _target(self, rows: Rows, earlier: Sequence[lightgbm.Booster]) -> NDArray[np.float64]:
        """For the booster that follows these."""
        target = self.objective.boosting_targets(rows.labels)[len(earlier)]
        if earlier and isinstance(self.objective, Quantiles):
            first = raw_outputs(earlier[:1], rows.matrix)[:, 0]
            target -= self.objective.origin(first if rows.start is None else first + rows.start)
        return np.asarray(target)

    def boost(
        self,
        member: int,
        train: Rows,
        validation: Rows | None,
        rounds: Sequence[int] | None = None,
        losses: list[float] | None = None,
    ) -> list[lightgbm.Booster]:
        """One booster, or one for each output. With `rounds`, each is boosted just that many times.

        If `losses` is empty, it is given the first booster's validation loss after each round.
        """
        training, boosters = self.spec.training, list[lightgbm.Booster]()
        settings = self._settings(member, len(train.labels))
        usual = min(_ROUNDS, max(_MOST_TREES // self.objective.width, 50))
        most = training.epochs or (usual if validation else min(usual, _ROUNDS_UNCHECKED))
        most, taken = settings.pop("num_iterations", most), None if member % 2 else self.own_columns
        data = None
        for place in range(len(self.objective.boosting_targets(train.labels[:1]))):
            record: dict[str, Any] = {}
            checked, callbacks = [], list[Any]([lightgbm.record_evaluation(record)])
            if data is None or (place == 1 and train.start is not None):
                data = lightgbm.Dataset(
                    train.matrix[:, :taken],
                    weight=train.weights,
                    init_score=None if place else train.start,
                    categorical_feature=list(self.categories),
                )
            if validation:
                start = None if place else validation.start
                truth = self._target(validation, boosters)
                checked.append(
                    data.create_valid(
                        validation.matrix[:, :taken], truth, validation.weights, None, start
                    )
                )
                callbacks.append(
                    lightgbm.early_stopping(training.patience or _PATIENCE, True, False)
                )
            count = rounds[place] if rounds else most
            own = settings | self.objective.boosting_settings(place)
            booster = lightgbm.train(
                own,
                data.set_label(self._target(train, boosters)),
                count,
                checked,
                callbacks=callbacks,
            )
            boosters.append(booster)
            if losses == [] and record:
                losses += next(iter(record["valid_0"].values()))
        return boosters


def raw_outputs(member: Sequence[lightgbm.Booster], matrix: NDArray[np.float32]) -> NDArray[Any]:
    """[N, width], by LightGBM's own code. It leaves out what the trees started from."""
    own = matrix[:, : member[0].num_feature()]
    return np.column_stack([each.predict(own, raw_score=True) for each in member])


def blend(outputs: Sequence[NDArray[Any]], loss: Callable[[NDArray[Any]], float]) -> NDArray[Any]:
    """Each member's share. All start with one vote, so that few rows can't throw one out."""
    votes = np.ones(len(outputs))
    for _ in range(len(outputs)):
        total = np.tensordot(votes, outputs, 1)
        votes[np.argmin([loss((total + each) / (votes.sum() + 1)) for each in outputs])] += 1
    return votes / votes.sum()

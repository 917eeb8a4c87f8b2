"""Searches a model's settings with Optuna, on the validation rows.

Each trial is a stored model, and the sampler is seeded. So a search that is started again asks for
the same trials, finds them in the store, and goes on from the first that is missing.
"""

import datetime as dt
from collections.abc import Iterator
from typing import Any

import optuna

from pipeline_runtime.artifacts.judgement import Comparison
from pipeline_runtime.artifacts.model import MODEL
from pipeline_runtime.errors import HeadraceError, SpecError
from pipeline_runtime.frozen import Frozen
from pipeline_runtime.runner.experiments import Experiments
from pipeline_runtime.runner.processes.commands import CompareModels
from pipeline_runtime.runner.processes.context import JobContext
from pipeline_runtime.spec import Spec, parse_spec
from pipeline_runtime.spec.editing import with_keys
from pipeline_runtime.spec.tasks import METRICS

_RANDOM_TRIALS = 6  # before the sampler follows the good ones


class Trial(Frozen):
    number: int  # 0 is the spec as it is
    settings: dict[str, Any]  # by dotted key
    value: float | None = None  # of the metric, on the validation rows
    model: str | None = None
    error: str | None = None


def _suggest(trial: optuna.Trial, spec: Spec) -> dict[str, Any]:
    """For each key that this kind of model takes."""

    def amount(name: str, low: float, high: float, log: bool = True) -> float:
        return float(f"{trial.suggest_float(name, low, high, log=log):.2g}")

    keys, found = spec.model.rules.keys, dict[str, Any]()
    if "leaves" in keys:
        found["model.kind"] = spec.model.kind  # it may have been the task's default
        found["model.leaves"] = trial.suggest_int("leaves", 4, 256, log=True)
    if "params" in keys:
        params = {
            "learning_rate": amount("shrinkage", 0.02, 0.15),
            "min_data_in_leaf": trial.suggest_int("min_data_in_leaf", 2, 200, log=True),
            "feature_fraction": amount("feature_fraction", 0.3, 1, log=False),
            "lambda_l2": amount("lambda_l2", 0.01, 50),
        }
        found |= {f"model.params.{name}": value for name, value in params.items()}
    if "hidden" in keys:
        width = 2 ** trial.suggest_int("width", 6, 9)
        found["model.hidden"] = [width] * trial.suggest_int("depth", 1, 3)
        found["model.embedding_size"] = 2 ** trial.suggest_int("embedding_size", 2, 5)
        found["model.dropout"] = trial.suggest_int("dropout", 0, 8) / 20
    if not spec.model.rules.is_boosted:
        found["training.learning_rate"] = amount("learning_rate", 0.0005, 0.02)
    return found


class Search:
    def __init__(self, experiments: Experiments, date: dt.date) -> None:
        self._experiments, self._date, self._spec = experiments, date, experiments.spec
        self.metric = "ndcg" if self._spec.label.group else self._spec.label.metrics[0]
        self._sign = -1 if METRICS[self.metric].higher_is_better else 1
        self._done: list[Trial] = []

    def _train(self, number: int, settings: dict[str, Any]) -> Trial:
        spec = self._spec
        unrefitted = {"training.final_fit": False} if spec.training.final_fit else {}
        changed = parse_spec(with_keys(spec.text, settings | unrefitted), spec.path)
        model = self._experiments.plan_after(self._date, "train", changed).model.fingerprint
        metrics = self._experiments.store.get(MODEL, model).facts.metrics
        if (value := metrics.get("validation", {}).get(self.metric)) is None:
            raise SpecError("`tune` chooses on validation rows. Hold some out with `split`.")
        return Trial(number=number, settings=settings, value=value, model=model)

    def trials(self, count: int) -> Iterator[Trial]:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        seed = self._spec.training.seed
        sampler = optuna.samplers.TPESampler(n_startup_trials=_RANDOM_TRIALS, seed=seed)
        study, self._done = optuna.create_study(sampler=sampler), [self._train(0, {})]
        yield self._done[0]
        for number in range(1, count + 1):
            settings = _suggest(asked := study.ask(), self._spec)
            try:
                trial = self._train(number, settings)
            except HeadraceError as error:  # such as a rate at which the loss diverges
                trial = Trial(number=number, settings=settings, error=str(error))
            study.tell(asked, float("inf") if trial.value is None else self._sign * trial.value)
            self._done.append(trial)
            yield trial
        if all(each.error for each in self._done[1:]):
            raise HeadraceError(f"Every trial failed. The last: {self._done[-1].error}")

    @property
    def best(self) -> Trial:
        trained = (each for each in self._done if each.value is not None)
        return min(trained, key=lambda each: self._sign * (each.value or 0))

    def on_test_rows(self) -> Comparison | None:
        """The best trial against the spec as it is. These rows played no part in the choice."""
        own, other, experiments = self.best.model, self._done[0].model, self._experiments
        if not (own and other) or own == other:
            return None
        context = JobContext(self._spec, experiments.store, experiments.reporter)
        return experiments.children.call(context, CompareModels(model=own, other=other))

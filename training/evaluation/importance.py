"""How much worse a model does when a column is shuffled, and how a column moves its score."""

import itertools
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline_runtime.artifacts.judgement import Effect
from pipeline_runtime.artifacts.row_files import column, plain
from training.evaluation.scores import Scores

# Each column costs a pass over the sample, so wide tables get fewer rows.
_SCORED_ROWS = 20_000  # in all passes together
_FEWEST_ROWS = 200  # in the sample
_MOST_ROWS = 2000
_EFFECTS = 4  # columns whose partial dependence is measured
_EFFECT_VALUES = 9
_EFFECT_ROWS = 100


class Importance:
    """Keeps an even sample of the rows that pass by."""

    def __init__(self, columns: Sequence[str], rows: int) -> None:
        wanted = min(max(_SCORED_ROWS // len(columns), _FEWEST_ROWS), _MOST_ROWS)
        self._columns, self._share = columns, wanted / max(rows, 1)
        self._random = np.random.default_rng(0)
        self._kept: list[pa.Table] = []

    def add(self, table: pa.Table) -> None:
        if len(self._columns) > 1:
            self._kept.append(table.filter(self._random.random(len(table)) < self._share))

    def measure(self, score: Callable[[pa.Table], Scores]) -> dict[str, float]:
        """The rise in the loss, as a share of it, for each column. The largest comes first."""
        if sum(map(len, self._kept)) < 2:
            return {}

        def loss(rows: pa.Table) -> float:
            scores = score(rows)
            return scores.mean(scores.loss * (scores.group >= 0))

        table, found = pa.concat_tables(self._kept).combine_chunks(), {}
        before, order = loss(table), self._random.permutation(len(table))
        for name in self._columns if before else ():
            place = table.schema.get_field_index(name)
            found[name] = loss(table.set_column(place, name, table[name].take(order))) / before - 1
        ranked = sorted(found.items(), key=lambda item: -item[1])
        return {name: round(rise, 5) for name, rise in ranked if np.isfinite(rise)}

    def effects(
        self, importance: dict[str, float], score: Callable[[pa.Table], Scores]
    ) -> Iterator[Effect]:
        """Partial dependence: the mean score when every row is given the same value."""
        table = pa.concat_tables(self._kept) if importance else pa.table({})
        leading = [name for name, rise in importance.items() if rise > 0]
        usual = ((name, _usual_values(plain(column(table, name)))) for name in leading)
        for name, values in itertools.islice(((n, v) for n, v in usual if len(v) > 1), _EFFECTS):
            rows = self._random.permutation(len(table))[:_EFFECT_ROWS]
            grid, place = table.take(np.tile(rows, len(values))), table.schema.get_field_index(name)
            given = values.take(np.arange(len(values)).repeat(len(rows)))
            predicted = score(grid.set_column(place, name, given)).predicted
            means = predicted.reshape(len(values), -1).mean(1).tolist()
            yield Effect(column=name, values=values.to_pylist(), scores=means)


def _usual_values(values: pa.Array) -> pa.Array:
    """A number's quantiles, or the commonest categories."""
    values = values.drop_null()
    if len(values) and (pa.types.is_integer(values.type) or pa.types.is_floating(values.type)):
        return pc.quantile(
            values, np.linspace(0.02, 0.98, _EFFECT_VALUES), interpolation="nearest"
        ).unique()
    if pa.types.is_string(values.type) or pa.types.is_boolean(values.type):
        distinct, counts = values.value_counts().flatten()
        common = np.argsort(-counts.to_numpy(), kind="stable")[:_EFFECT_VALUES]
        return distinct.take(common[counts.to_numpy()[common] > 1])
    return values[:0]

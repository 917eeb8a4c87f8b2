"""Permutation importance: how much worse a model does when one column is shuffled."""

from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa

from training.evaluation.scores import Scores

# Each column costs a pass over the sample, so wide tables get fewer rows.
_SCORED_ROWS = 20_000  # in all passes together
_FEWEST_ROWS = 200  # in the sample
_MOST_ROWS = 2000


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

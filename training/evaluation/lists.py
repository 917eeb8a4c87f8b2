"""Measures recommendations: each entity's list of `k`, against all the items that it wanted."""

import itertools
import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from pipeline_runtime.artifacts.judgement import Curves, ExampleList, Ordering
from pipeline_runtime.artifacts.row_files import FILE, column
from pipeline_runtime.artifacts.row_hashes import hash_rows, hash_values
from pipeline_runtime.objectives.outcomes import Floats
from pipeline_runtime.objectives.recommend import best
from pipeline_runtime.spec.label import Label
from pipeline_runtime.spec.recommend import CATALOG, WANTED
from training.evaluation.scores import Scores

POPULAR = "recently popular"
# The simple rivals, and the column that each ranks by. Each one's best `k` are candidates.
_RIVALS = {
    POPULAR: "popularity_7d",
    "own history": "own_decayed_120d",
    "similar items": "similarity",
}
_TIE = 1e-6  # a rival falls back on popularity
_EXAMPLES = 5


class _Lists(NamedTuple):
    ndcg: Floats  # for each entity
    recall: Floats
    items: int  # that are in some list


@dataclass(frozen=True)
class ListScores(Scores):
    """Its rows are candidates."""

    k: int
    wanted: NDArray[np.int64]
    catalog: NDArray[np.int64]
    item: NDArray[np.uint64]
    rivals: Floats
    examples: tuple[ExampleList, ...]

    @classmethod
    def of_candidates(cls, scores: Scores, table: pa.Table, label: Label) -> "ListScores":
        # One entity has a list at each cut-off.
        lists = hash_rows([column(table, name) for name in (*label.group, FILE)])
        rivals = np.column_stack([table[name].to_numpy() for name in _RIVALS.values()])
        own: dict[str, Any] = vars(scores) | {"request": lists}
        return cls(
            **own,
            k=label.k,
            wanted=table[WANTED].to_numpy(),
            catalog=table[CATALOG].to_numpy(),
            item=hash_values(column(table, str(label.of))),
            rivals=rivals + _TIE * rivals[:, :1] / max(rivals[:, 0].max(initial=0), 1),
            examples=_examples(table, label, lists, scores.predicted),
        )

    def _lists(self, scores: Floats) -> _Lists:
        assert self.request is not None
        _, firsts, entity = np.unique(self.request, return_index=True, return_inverse=True)
        places, ranks = best(entity, scores, self.k)
        gains, hits, wanted = (
            1 / np.log2(np.arange(self.k) + 2),
            self.truth[places],
            self.wanted[firsts],
        )
        ideal = np.cumsum(gains)[np.minimum(wanted, self.k) - 1]
        return _Lists(
            ndcg=np.bincount(entity[places], hits * gains[ranks]) / ideal,
            recall=np.bincount(entity[places], hits) / wanted,
            items=len(np.unique(self.item[places])),
        )

    def _metrics(self, scores: Floats) -> dict[str, float | None]:
        found = self._lists(scores)
        return {
            "ndcg": float(found.ndcg.mean()),
            "recall": float(found.recall.mean()),
            "catalog_coverage": min(found.items / int(self.catalog.max()), 1.0),
        }

    def metrics(self) -> dict[str, float | None]:
        return self._metrics(self.predicted)

    def constant(self) -> dict[str, float | None]:
        return self._metrics(self.rivals[:, 0])

    def skill(self) -> float | None:
        return self.metrics()["ndcg"]

    def ordering(self, live: Scores | None = None) -> Ordering:
        """Entity by entity, against the live model or else against recent popularity."""
        own = self._lists(self.predicted).ndcg
        other = self._lists(self.rivals[:, 0] if live is None else live.predicted).ndcg
        error = (own - other).std() / math.sqrt(max(len(own) - 1, 1))
        return Ordering(groups=len(own), own=own.mean(), other=other.mean(), error=error)

    def curves(self) -> Curves:
        rivals = {name: self._metrics(self.rivals[:, at]) for at, name in enumerate(_RIVALS)}
        return Curves(rivals=rivals, lists=self.examples)


def _examples(
    table: pa.Table, label: Label, lists: NDArray, scores: Floats
) -> tuple[ExampleList, ...]:
    """Of the first entities. The last may go on in the next batch."""
    starts, found = np.flatnonzero(np.diff(lists, prepend=~lists[:1]))[: _EXAMPLES + 1], []
    for start, stop in itertools.pairwise(starts):
        places = start + best(lists[start:stop], scores[start:stop], label.k)[0]
        rows = table.select([*label.group, label.of, label.column]).take(places).to_pylist()
        items = tuple((str(row[label.of]), bool(row[label.column])) for row in rows)
        entity = ", ".join(str(rows[0][name]) for name in label.group)
        found.append(ExampleList(entity=entity, items=items))
    return tuple(found)

"""Ranks every entity's candidates for an export, and proves that it serves those lists."""

import itertools
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from pipeline_runtime.artifacts.history_state import HISTORY_STATE
from pipeline_runtime.artifacts.lookups import LookupsRecipe
from pipeline_runtime.errors import DataError
from pipeline_runtime.features.keys import day_number
from pipeline_runtime.features.recommend.candidates import most_popular
from pipeline_runtime.features.recommend.catalog import catalog_at
from pipeline_runtime.features.recommend.rows import Chunk, Recommender, read, with_events
from pipeline_runtime.features.stored import states_of
from pipeline_runtime.objectives.recommend import best
from pipeline_runtime.runner.processes.context import JobContext
from pipeline_runtime.spec.recommend import ENTITY_ITEMS, ITEM_EVENTS
from training.export.examples import encode_examples
from training.export.exported import Exported
from training.export.lists import Ranked
from training.scoring.answers import answer_columns
from training.verify.comparing import TOLERANCE, Mismatch

_CHECKED = 50  # entities, each ranked again alone


class Ranking:
    """For the cut-off that the lookups end with."""

    def __init__(self, context: JobContext, lookups: LookupsRecipe) -> None:
        rules, self._reporter = lookups.rules, context.reporter
        assert rules.recommend and rules.entities and lookups.day
        self._states, of_items = (
            states_of(
                context.store.get(HISTORY_STATE, e) for e in lookups.states[rules.group_of(n)]
            )
            for n in (ENTITY_ITEMS, ITEM_EVENTS)
        )
        day = day_number(lookups.day) + 1
        if not (catalog := catalog_at(day, rules.recommend.days, of_items, self._states)):
            raise DataError(
                f"The {rules.recommend.days} days to {lookups.day} have no item to recommend."
            )
        self._recommender = Recommender(rules.recommend, rules.entities.by, day, catalog)

    def _chunks(self) -> Iterator[Chunk]:
        recommender, ranges = self._recommender, self._states.ranges()
        for number, wanted in enumerate(ranges):
            self._reporter.progress(number, len(ranges), "ranking each entity's candidates")
            if states := read(self._states, wanted):
                known = with_events(states, ENTITY_ITEMS, recommender.day, recommender.rules.days)
                yield from recommender.chunks(states, known)

    def rank(self, export: Exported) -> Ranked:
        """An unknown entity gets the popular items, with their shares of recent events."""
        k, catalog = self._recommender.rules.k, self._recommender.catalog
        keys, numbers, scores = [], [], []
        for chunk in self._chunks():
            probability = export.rank(chunk.rows)
            places, ranks = best(chunk.entities, probability, k)
            keys.append(chunk.keys)
            numbers.append(np.full((len(chunk.keys), k), -1, np.int32))
            scores.append(np.zeros((len(chunk.keys), k), np.float32))
            numbers[-1][chunk.entities[places], ranks] = chunk.items[places]
            scores[-1][chunk.entities[places], ranks] = probability[places]
        popular, events = most_popular(catalog, k), catalog.columns["popularity_7d"]
        short = (0, k - len(popular))
        numbers.append(np.pad(popular, short, constant_values=-1)[None].astype(np.int32))
        scores.append(np.pad(events[popular] / events.sum(), short)[None])
        lists = np.concatenate(numbers), np.concatenate(scores)
        return Ranked(pa.concat_tables(keys), *lists, catalog.items)

    def check(self, export: Exported) -> None:
        """Raises Mismatch. Only scores that differ by rounding may change places."""
        rules, schema = self._recommender.rules, export.schema
        for chunk in itertools.islice(self._chunks(), 1):
            keys = chunk.keys[:_CHECKED]
            examples = encode_examples(keys, schema.request_columns)
            for answers in (export.predict(keys), export.predict_examples(examples)):
                for entity, served in enumerate(
                    pa.table(answer_columns(answers, schema.label)).to_pylist()
                ):
                    rows = chunk.rows.filter(chunk.entities == entity)
                    scores = dict(zip(rows[rules.item].to_pylist(), export.rank(rows), strict=True))
                    wanted = sorted(scores.values(), reverse=True)[: rules.k]
                    own = [scores.get(item, -1.0) for item in dict.fromkeys(served["prediction"])]
                    is_same = len(own) == len(wanted) and np.allclose(
                        [own, served["scores"]], wanted, TOLERANCE, TOLERANCE
                    )
                    if not is_same:
                        raise Mismatch(
                            f"the list of {keys.slice(entity, 1).to_pylist()[0]} is {served}, but "
                            f"its candidates' best scores are {wanted} when ranked again"
                        )

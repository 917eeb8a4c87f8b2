"""Ranks every entity's candidates for an export, and proves that it serves those lists."""

import functools
import itertools
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa

from pipeline_runtime.artifacts.history_state import HISTORY_STATE
from pipeline_runtime.artifacts.lookups import LookupsRecipe
from pipeline_runtime.artifacts.row_hashes import Hashes
from pipeline_runtime.cpus import cores
from pipeline_runtime.errors import DataError
from pipeline_runtime.features.keys import day_number
from pipeline_runtime.features.recommend.candidates import most_popular
from pipeline_runtime.features.recommend.catalog import catalog_at
from pipeline_runtime.features.recommend.rows import Recommender, in_chunks, read, with_events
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
_MOST_THREADS = 4  # each holds the candidates of one chunk of entities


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

    def _known(self) -> Iterator[tuple[pa.Table, Hashes]]:
        """Each range of the states, with its entities that have had an item."""
        recommender, ranges = self._recommender, self._states.ranges()
        for number, wanted in enumerate(ranges):
            self._reporter.progress(number, len(ranges), "ranking each entity's candidates")
            if states := read(self._states, wanted):
                known = with_events(states, ENTITY_ITEMS, recommender.day, recommender.rules.days)
                if len(known):
                    yield states, known

    def _rank_chunk(self, export: Exported, states: pa.Table, hashes: Hashes) -> Ranked:
        chunk, k = self._recommender.chunk(states, hashes), self._recommender.rules.k
        probability = export.rank(chunk.rows)
        places, ranks = best(chunk.entities, probability, k)
        numbers = np.full((len(hashes), k), -1, np.int32)
        scores = np.zeros((len(hashes), k), np.float32)
        numbers[chunk.entities[places], ranks] = chunk.items[places]
        scores[chunk.entities[places], ranks] = probability[places]
        return Ranked(chunk.keys, numbers, scores, self._recommender.catalog.items)

    def rank(self, export: Exported) -> Ranked:
        """An unknown entity gets the popular items, with their shares of recent events."""
        k, catalog = self._recommender.rules.k, self._recommender.catalog
        parts: list[Ranked] = []
        with ThreadPoolExecutor(min(cores(), _MOST_THREADS)) as threads:
            for states, known in self._known():
                rank = functools.partial(self._rank_chunk, export, states)
                parts += threads.map(rank, in_chunks(known))
        popular, events = most_popular(catalog, k), catalog.columns["popularity_7d"]
        short = (0, k - len(popular))
        numbers = np.pad(popular, short, constant_values=-1).astype(np.int32)
        scores = np.pad(events[popular] / events.sum(), short)
        return Ranked(
            pa.concat_tables(each.keys for each in parts),
            np.vstack([*(each.numbers for each in parts), numbers]),
            np.vstack([*(each.scores for each in parts), scores]),
            catalog.items,
        )

    def check(self, export: Exported) -> None:
        """Raises Mismatch. Only scores that differ by rounding may change places."""
        rules, schema = self._recommender.rules, export.schema
        for states, known in itertools.islice(self._known(), 1):
            chunk = self._recommender.chunk(states, known[:_CHECKED])
            keys = chunk.keys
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

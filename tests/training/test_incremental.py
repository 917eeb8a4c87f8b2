"""`training.incremental`. What a night continues is tested with a stand-in for the trainer."""

import datetime as dt

import pytest

from pipeline_runtime import SpecError
from pipeline_runtime.artifacts.dataset import Dataset
from pipeline_runtime.artifacts.model import MODEL, Increment
from pipeline_runtime.artifacts.run_record import RunOptions
from pipeline_runtime.input_pipeline.shards import share
from pipeline_runtime.registry import entries, overview, promotion
from pipeline_runtime.runner.dry_run import plan_run
from pipeline_runtime.runner.execute import execute
from pipeline_runtime.runner.processes.context import JobContext, Reporter
from pipeline_runtime.runner.start import start_run
from pipeline_runtime.spec import load_spec
from tests.promises.quick_trainer import QuickTrainer
from tests.promises.world import FEATURES, SPEC, World
from tests.support.pipelines import write_spec

pytestmark = pytest.mark.slow

TRAINING = SPEC["training"] | {"incremental": True}


class Nights:
    """Day 4 is the first night. Its window is of days 0 to 4, and it tests on day 4."""

    def __init__(self, folder, children):
        self.world, self.children = World(folder, 0), children
        self.days = [min(self.world.files) + dt.timedelta(days=n) for n in range(9)]
        for day in self.days[5:]:
            self.world.deliver(day)
        self.store = self.spec().open_store()

    def spec(self, **keys):
        return load_spec(
            write_spec(self.world.folder, **SPEC | {"window": 5, "training": TRAINING} | keys)
        )

    def run(self, day, options=(), **keys):
        asked = RunOptions(date=self.days[day], **dict(options))
        result = execute(start_run(self.spec(**keys), self.store, asked, Reporter(), self.children))
        return result, self.store.get(MODEL, result.model.split("/")[-3])

    def plan(self, day, options=(), **keys):
        asked = RunOptions(date=self.days[day], **dict(options))
        return plan_run(self.spec(**keys), self.store, asked).training


def test_what_a_night_continues_and_why(tmp_path, children):
    nights = Nights(tmp_path, QuickTrainer(children))
    days, store = nights.days, nights.store
    assert nights.plan(4).startswith("from scratch")
    first, second, third = (nights.run(day)[1] for day in (4, 5, 6))
    assert third.recipe.warm_start == second.fingerprint
    assert third.recipe.increment == Increment(
        since=days[4], new=(str(days[5]),), earlier=(str(days[0]), str(days[1]))
    )
    chain = overview.describe_model(nights.spec(), store, "live")["chain"]
    assert [each["new_partitions"] for each in chain] == [[str(days[5])], [str(days[4])], None]
    assert {each.action for each in nights.run(6)[0].steps} == {"reused"}
    assert nights.plan(7) == f"continues the model of {days[6]} with {days[6]}"

    def from_scratch(because, options=(), **keys):
        words = nights.plan(7, options, **keys)
        assert words.startswith("from scratch") and because in words, words

    from_scratch("backfill", {"backfill": True})
    from_scratch("`retrain_every`", training=TRAINING | {"retrain_every": 3})
    from_scratch("other settings", training=TRAINING | {"seed": 1})
    from_scratch("other features", features=FEATURES | {"price": {"op": "identity"}})
    from_scratch("other rows, columns or labels", split={"test": {"days": 1}})
    # The window has moved past this day, but every model of the chain has learned from it.
    from_scratch("now excluded", source=SPEC["source"] | {"exclude": [str(days[1])]})

    before = f"continues the model of {days[5]} with {days[5]}, {days[6]}"
    words = nights.plan(7, split=SPEC["split"] | {"test": {"days": 3}})
    assert words.startswith(f"continues the model of {days[5]} with no new rows")
    assert words.endswith(f"{days[5]}, which is now held out")
    words = nights.plan(7, source=SPEC["source"] | {"exclude": [str(days[5])]})
    assert words.startswith(f"continues the model of {days[5]} with {days[6]}, since")
    nights.world.deliver(days[5])
    assert nights.plan(7).startswith(f"{before}, since") and "other rows" in nights.plan(7)

    promotion.rollback(store, first.fingerprint, actor="tester", reason="")
    assert nights.plan(7).startswith(f"continues the model of {days[4]} with {days[4]}, ")
    result, model = nights.run(7)
    assert (result.status, model.recipe.warm_start) == ("published", first.fingerprint)

    # A floor that it misses stands for any loss that the gate refuses.
    result, held = nights.run(8, gate={"floors": {"log_loss": 0.01}})
    assert result.status == "held" and entries.find(store, held.fingerprint).increment
    nights.days.append(days[8] + dt.timedelta(days=1))
    nights.world.deliver(days[9])
    assert nights.plan(9) == f"from scratch, since the gate held the continued model of {days[8]}"


def test_a_continued_network_keeps_its_skill_across_a_refit(tmp_path, children, monkeypatch):
    from pipeline_runtime.input_pipeline.datasets import Feed
    from training.fit import incremental

    nights = Nights(tmp_path, children)
    (_, first), (result, second) = nights.run(4), nights.run(5)
    assert result.status == "published" and second.recipe.warm_start == first.fingerprint
    assert (first.facts.training.epochs, second.facts.training.epochs) == (3, 1)
    assert result.metrics["test"]["auc"] > 0.9

    # With little replay, an epoch holds each row of the new day once, and no held-out row.
    monkeypatch.setattr(incremental, "_LEAST_REPLAY", 0)
    monkeypatch.setattr(incremental, "_REPLAY", 0.5)
    whole = Dataset.open(nights.store, second.recipe.dataset)
    part = incremental.rows_to_learn(whole, second.recipe.increment)
    context = JobContext(nights.spec(), nights.store, Reporter())

    def tags(dataset):
        with Feed(context, dataset) as feed:
            return [tag for batch in feed.shuffled(64) for tag in batch["tag"].numpy()]

    read, new = tags(part), next(e for e in whole.partitions if e.date == nights.days[4])
    folder = f"records/{new.records}/"
    own = tuple(each for each in whole.shards["train"] if each.path.startswith(folder))
    counts = whole.counts.model_copy(update={"train": new.counts.train})
    newest = tags(
        whole.model_copy(update={"shards": whole.shards | {"train": own}, "counts": counts})
    )
    assert (
        len(read) == len(set(read)) == part.counts.train == pytest.approx(1.5 * len(newest), abs=3)
    )
    assert set(newest) < set(read) < set(tags(whole))
    halves = [share(part.shards["train"], worker, 2) for worker in (0, 1)]
    assert sum(each.rows for half in halves for each in half) == len(read)


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"training": {"incremental": True}, "model": {"kind": "trees"}}, "for neural networks"),
        ({"training": {"incremental": True, "warm_start": True}}, "drop `warm_start`"),
        ({"training": {"retrain_every": 7}}, "needs `incremental"),
    ],
)
def test_what_cannot_be_incremental_is_refused(tmp_path, keys, words):
    with pytest.raises(SpecError, match=words):
        load_spec(write_spec(tmp_path, **keys))

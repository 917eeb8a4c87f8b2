"""`like`, attention and `label.group`, on a log where the newest item seen decides the click."""

import datetime as dt

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from pipeline_runtime import load_model
from pipeline_runtime.errors import SpecError
from pipeline_runtime.spec import load_spec
from tests.support.pipelines import FIRST_DAY, write_spec

ITEM = {"op": "vocabulary"}
SEEN = {"op": "vocabulary", "like": "item", "max_length": 8}
KINDS = 4


def write(folder, features, **keys):
    (folder / "data").mkdir(exist_ok=True)
    for day in range(5):
        rng, requests = np.random.default_rng(day), np.arange(500).repeat(5)
        lists = [rng.integers(0, 40, rng.integers(0, 12)) for _ in range(500)]
        items, newest = rng.integers(0, 40, 2500), np.array([[0, *each][-1] for each in lists])
        is_liked = items % KINDS == newest[requests] % KINDS
        seen = [
            [f"i{n}" for n in each] or (None if at % 2 else []) for at, each in enumerate(lists)
        ]
        table = {
            "request": requests + 1000 * day,
            "item": [f"i{n}" for n in items],
            "seen": [seen[each] for each in requests],
            "click": rng.random(2500) < np.where(is_liked, 0.85, 0.05),
        }
        pq.write_table(pa.table(table), folder / f"data/{FIRST_DAY + dt.timedelta(day)}.parquet")
    return write_spec(
        folder,
        source={"path": "data/{date}.parquet"},
        columns={"request": "int", "item": "string", "seen": "list<string>", "click": "bool"},
        features=features,
        label={"column": "click", "task": "binary", "group": ["request"]},
        **keys,
    )


@pytest.mark.parametrize(
    ("features", "message"),
    [
        ({"seen": SEEN}, "must be a feature with the same `op`"),
        ({"item": {"op": "hash"}, "seen": SEEN}, "must be a feature with the same `op`"),
        ({"item": ITEM, "seen": SEEN | {"top_k": 5}}, "`top_k` is that of 'item'"),
        ({"item": ITEM | {"column": "request"}, "seen": SEEN}, "Give both one type"),
        ({"item": ITEM | {"one_hot": True}, "seen": SEEN}, "no embeddings"),
    ],
)
def test_a_like_that_cannot_be_shared_is_refused(tmp_path, features, message):
    with pytest.raises(SpecError, match=message):
        load_spec(write(tmp_path, features))


@pytest.mark.slow
def test_attention_reads_the_order_and_carries_over_to_the_next_night(tmp_path, run_pipeline):
    features, keys = {"item": ITEM, "seen": SEEN}, {"records": {"layout": "blocks"}}
    spec = write(tmp_path, features, training={"epochs": 8}, model={"ensemble": 1}, **keys)
    first = run_pipeline(spec)
    assert first.status == "published"
    assert first.metrics["test"]["group_auc"] > 0.87
    assert first.metrics["test"]["ndcg"] > 0.87
    assert first.rows.validation % 5 == 0
    lists = (["i1", "i2"], ["i2", "i1"], [], None, ["new"])
    answers = load_model(spec).predict([{"item": "i6", "seen": each} for each in lists])
    liked, other, empty, missing, _ = (each["probability"] for each in answers)
    assert liked > 0.5 > 0.2 > other
    assert empty == pytest.approx(missing)
    # One epoch at this rate learns nothing, so the order must have come with the weights.
    slow = {"epochs": 1, "learning_rate": 1e-5, "warm_start": True, "precision": "mixed_bfloat16"}
    spec = write(tmp_path, features, training=slow, model={"ensemble": 1}, **keys)
    second = run_pipeline(spec, "2024-06-05")
    assert second.metrics["test"]["group_auc"] > 0.87
    with open(second.report) as page:
        assert "Orders no worse than the live model" in page.read()

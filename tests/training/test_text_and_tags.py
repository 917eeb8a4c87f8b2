"""A network that tags texts in two scripts, beside a number and a trend."""

import datetime as dt
import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

from tests.support.pipelines import write_csv, write_spec

pytestmark = pytest.mark.slow

WORDS = {"food": ["pizza", "Crème brûlée", "饺子"], "sport": ["football", "Теннис", "足球"]}
FILLER = ["we", "liked", "the", "today", "我们", "今天", "很好"]


@pytest.fixture(scope="module")
def made(tmp_path_factory, run_pipeline):
    folder, rng = tmp_path_factory.mktemp("tags"), np.random.default_rng(0)
    topics = [[name for name in WORDS if rng.random() < 0.4] for _ in range(1200)]
    words = [[*rng.choice(FILLER, 3), *(rng.choice(WORDS[t]) for t in own)] for own in topics]
    price = rng.random(1200).round(3)
    rows = {
        "title": ["".join(w if w > "\u2e80" else f" {w} " for w in own) for own in words],
        "price": price,
        "ts": [dt.datetime(2024, 1, 1) + dt.timedelta(hours=n) for n in range(1200)],
        "tags": [
            json.dumps(t + ["dear"] * int(p > 0.7)) for t, p in zip(topics, price, strict=True)
        ],
    }
    write_csv(folder / "a.csv", rows)
    spec = write_spec(
        folder,
        source={"path": "a.csv"},
        columns={"title": "string", "price": "float", "ts": "timestamp", "tags": "list<string>"},
        features={
            "title": {"op": "text", "buckets": 50_000, "max_words": 30},
            "price": {"op": "zscore"},
            "trend": {"op": "calendar", "column": "ts", "part": "elapsed"},
        },
        label={"column": "tags", "task": "multilabel", "threshold": "f1"},
        model={"hidden": [32], "ensemble": 2},
        training={"epochs": 12, "learning_rate": 0.02, "final_fit": True},
        records={"layout": "blocks"},
        gate={"floors": {"macro_f1": 0.9}},
        window=None,
        split=None,
    )
    return spec, run_pipeline(spec)


@pytest.fixture(scope="module")
def export(made):
    from training.export.exported import Exported

    return Exported(made[1].model)


def rows(titles, price=0.1, year=2024):
    count, when = len(titles), dt.datetime(year, 1, 20, tzinfo=dt.UTC)
    prices = np.full(count, price, np.float32)
    return pa.table({"title": pa.array(titles, pa.string()), "price": prices, "ts": [when] * count})


def tokens(export, *titles):
    return [set(ids.tolist()) - {0} for ids in export.features(rows(titles))["title"]]


def test_tags_are_learnt_from_text_and_numbers(made, export):
    result = made[1]
    assert (result.status, result.rows.unlabelled, export.card.final_fit) == ("published", 0, True)
    assert (Path(result.model).parent / "gated/saved_model/saved_model.pb").exists()
    assert export.card.classes == ("dear", "food", "sport")
    titles = [
        "we liked the PIZZA!",
        "我们今天足球很好",
        "the теннис today crème brûlée",
        "we liked the",
    ]
    wanted = [[0, 1, 0], [0, 0, 1], [0, 1, 1], [0, 0, 0]]
    assert export.predict(rows(titles))["prediction"].tolist() == wanted
    assert export.predict(rows(titles[3:], price=0.95))["prediction"].tolist() == [[1, 0, 0]]


def test_case_and_punctuation_do_not_count_but_order_and_spelling_do(export):
    plain, loud, turned, misspelt = tokens(
        export, "été chaud", " ÉTÉ,\u00a0(Chaud)… ", "chaud été", "été chauds"
    )
    assert plain == loud
    assert len(plain - turned) == 1
    assert len(plain) / 2 < len(plain & misspelt) < len(plain)


def test_scripts_without_spaces_give_characters_and_their_pairs(export):
    word, sentence, thai = tokens(export, "足球", "我喜欢足球。", "น้ำดี")
    assert (len(word), len(sentence)) == (3, 9) and word < sentence
    assert tokens(export, "ดี")[0] < thai


def test_empty_and_endless_texts_are_bounded(export):
    start = " ".join(f"w{n}" for n in range(30))
    empty, missing, marks, cut, whole = tokens(export, "", None, "...", start + " é" * 10**5, start)
    assert empty == missing == marks == set() and cut == whole


def test_a_time_beyond_the_training_rows_scores_as_the_last_did(export):
    soon, late = (rows(["pizza"], year=year) for year in (2025, 2035))
    assert export.features(late)["trend"] > export.features(soon)["trend"] > 2
    assert (export.predict(soon)["probability"] == export.predict(late)["probability"]).all()


def test_the_servers_metadata_describes_its_multilabel_answer(export):
    from training.server.descriptions import signatures

    outputs = signatures(export.folder, export.card)["serving_default"]["outputs"]
    assert outputs["prediction"]["dtype"] == "DT_STRING"
    assert [dim["size"] for dim in outputs["prediction"]["tensor_shape"]["dim"]] == ["-1", "-1"]

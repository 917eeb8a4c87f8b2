"""Contributions, from the command, Python and the server."""

import csv
import io
import json
import math

import numpy as np
import pyarrow.parquet as pq
import pytest

from pipeline_runtime import load_model
from pipeline_runtime.artifacts.tfrecords.schema import FeatureInfo, LabelInfo, Schema
from pipeline_runtime.errors import SpecError
from tests.support.pipelines import write_csv
from tests.support.server import Server

pytestmark = pytest.mark.slow

ROWS = [
    {"price": price, "category": category, "ts": "2024-06-06T08:00:00Z"}
    for price, category in ((3.0, "books"), (90.0, "toys"), (None, "never seen"))
]


def test_a_sum_of_columns_gets_each_term_and_an_ignored_column_nothing(tmp_path):
    from training.explaining.sampling import Sampling

    reads = {"a": ("a",), "b": ("b",), "again": ("b",), "idle": ("idle",), "cross": ("c", "d")}
    features = tuple(
        FeatureInfo(name=name, key=name, kind="number", op="zscore", columns=columns)
        for name, columns in reads.items()
    )
    schema = Schema(inputs=(), features=features, label=LabelInfo(column="y", task="regression"))
    sample = dict(zip(reads, np.random.default_rng(0).normal(size=(5, 4000)), strict=True))
    sample["again"] = sample["b"]
    Sampling.write(None, schema, sample, str(tmp_path))
    explain = Sampling(
        str(tmp_path), schema, lambda x: 3 * x["a"] + x["b"] - x["again"] + x["cross"]
    )
    rows = {name: values[:300] for name, values in sample.items()}
    parts = explain(rows)["contributions"]
    np.testing.assert_allclose(parts["a"], 3 * rows["a"], atol=0.15)
    np.testing.assert_allclose([parts["c"], parts["d"]], [rows["cross"] / 2] * 2, atol=0.05)
    np.testing.assert_allclose([parts["b"], parts["idle"]], 0, atol=1e-12)


def test_every_route_gives_the_same_contributions_which_add_up_to_the_logit(clicks, command):
    answers = load_model(clicks.spec).predict(ROWS, explain=True)
    for each in answers:
        logit = math.log(each["probability"] / (1 - each["probability"]))
        assert each["base"] + sum(each["contributions"].values()) == pytest.approx(logit, abs=1e-4)
    cheap, dear, _ = (each["contributions"] for each in answers)
    assert cheap["price"] > 5 * abs(cheap["ts"]) and dear["price"] < 0

    columns = {name: [row[name] for row in ROWS] + ["junk"] for name in ROWS[0]}
    path = write_csv(clicks.folder / "new.csv", columns | {"order": range(4)})
    spec = clicks.rewrite(source={"path": "data/{date}.csv", "max_rejected": 0.5})
    *printed, bad = map(json.loads, command("predict", spec, path, "--explain").out.splitlines())
    assert set(bad) == {"order", "error"}
    text = command("predict", spec, path, "--explain", "--format=csv").out
    assert float(next(csv.DictReader(io.StringIO(text)))["contributions.price"]) > 0
    command("predict", spec, path, "--explain", "--output", clicks.folder / "scores")
    on_beam = pq.read_table(clicks.folder / "scores").to_pylist()[:3]
    one = json.loads(command("explain", spec, json.dumps(ROWS[0]), "--json").out)
    assert "CONTRIBUTION TO THE LOGIT" in command("explain", spec, json.dumps(ROWS[0])).out
    with Server(spec) as server:
        route = f"{server.route}:explain"
        served = server.ask(route, {"instances": ROWS})[1]["predictions"]
        status, refusal = server.ask(route, {"instances": ROWS * 34})
        assert status == 400 and "explains 100 at once" in refusal["error"]
        assert (
            "base"
            not in server.ask(f"{server.route}:predict", {"instances": ROWS})[1]["predictions"][0]
        )
    for others in (printed, on_beam, one + served[1:], served):
        for ours, theirs in zip(answers, others, strict=True):
            assert theirs["contributions"] == pytest.approx(ours["contributions"], abs=1e-5)
    with pytest.raises(SpecError, match="'base' of its own"):
        command("predict", spec, path, "--explain", "--keys=base")

"""A row gets one score, whether it comes in a file, from Python, over HTTP or as tensors."""

import base64
import csv
import datetime as dt
import json
import unicodedata
from types import SimpleNamespace
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline_runtime import DataError
from tests.support.pictures import odd_pictures
from tests.support.pipelines import write_csv, write_spec
from tests.support.server import Server

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("serving")]

BIG, NONE, PRICE, ZONE = 2**53, -(2**63), "Unit Price (€)", ZoneInfo("Europe/Paris")
PICTURES = odd_pictures()
TOKENS = ["UA", "café", "two\nlines", 'a "b", c']
COLUMNS = {
    "user": "int",
    PRICE: "float",
    "carrier": "string",
    "member": "bool",
    "ts": "timestamp",
    "history": "list<int>",
    "tags": "list<string>",
    "amounts": "list<float>",
    "embedding": "vector<3>",
    "photo": "image",
}
FEATURES = {
    PRICE: {"op": "zscore"},
    "carrier": {"op": "vocabulary"},
    "member": {"op": "identity"},
    "hour": {"op": "calendar", "column": "ts", "part": "hour"},
    "history": {"op": "vocabulary", "max_length": 3},
    "tags": {"op": "hash", "buckets": 20, "max_length": 4},
    "amounts": {"op": "zscore", "max_length": 2},
    "embedding": {"op": "identity"},
    "photo": {"op": "image", "size": [8, 8]},
    "account_tier": {"op": "vocabulary"},
    "spare": {"op": "zscore"},
}
NULLS = dict.fromkeys(COLUMNS)
_FLOATS = st.floats(-100, 100).map(lambda value: round(value, 3))
VALUES = {
    "user": st.sampled_from([1, 2, 77, BIG, BIG + 1]),
    PRICE: _FLOATS,
    "carrier": st.sampled_from([*TOKENS, "never seen"]),
    "member": st.booleans(),
    # Around the night when the clocks went forward.
    "ts": st.datetimes(dt.datetime(2024, 3, 30), dt.datetime(2024, 4, 1)).map(
        lambda time: time.replace(tzinfo=dt.UTC, fold=0)
    ),
    "history": st.lists(st.sampled_from([1, 2, BIG + 1, 9]), max_size=5),
    "tags": st.lists(st.sampled_from(["new", "sale", "a,b"]), max_size=5),
    "amounts": st.lists(_FLOATS, max_size=3),
    "embedding": st.lists(_FLOATS, min_size=3, max_size=3),
    "photo": st.none() | st.sampled_from(sorted(PICTURES)),
}
ROWS = st.lists(
    st.fixed_dictionaries({n: st.one_of(v, v, v, st.none()) for n, v in VALUES.items()}),
    min_size=1,
    max_size=5,
)


def _training_rows(count=200):
    rng = np.random.default_rng(0)

    def lists(values):
        return [json.dumps(rng.choice(values, rng.integers(4)).tolist()) for _ in range(count)]

    price = rng.normal(0, 40, count)
    return {
        "user": rng.choice([1, 2, BIG, BIG + 1], count).tolist(),
        PRICE: np.where(rng.random(count) < 0.1, -999, price).tolist(),
        "carrier": rng.choice(TOKENS, count).tolist(),
        "member": (rng.random(count) < 0.5).tolist(),
        "ts": [dt.datetime(2024, 6, 1) + dt.timedelta(hours=n) for n in range(count)],
        "history": lists([1, 2, BIG + 1]),
        "tags": lists(["new", "sale"]),
        "amounts": lists([0.5, -20.0, 80.0]),
        "embedding": [json.dumps(each) for each in rng.normal(0, 50, (count, 3)).tolist()],
        "photo": rng.choice(sorted(PICTURES), count).tolist(),
        "verdict": np.array(["low", "=mid", "très"])[np.digitize(price, [-15, 15])].tolist(),
    }


@pytest.fixture(scope="module")
def made(tmp_path_factory, run_pipeline):
    import tensorflow as tf

    from pipeline_runtime import load_model

    folder = tmp_path_factory.mktemp("routes")
    for name, data in PICTURES.items():
        (folder / name).write_bytes(data)
    write_csv(folder / "rows.csv", _training_rows())
    accounts = {"user": [1, BIG, BIG + 1], "tier": ["a", "b", "c"], "credit": [5, 50, -20]}
    write_csv(folder / "accounts.csv", accounts)
    account = {"user": "int", "tier": "string", "credit": "float"}
    spec = write_spec(
        folder,
        timezone=str(ZONE),
        source={"path": "rows.csv", "null_values": ["NA", "-999"]},
        columns={**COLUMNS, "verdict": "string"},
        window=None,
        split=None,
        tables={
            "account": {"source": {"path": "accounts.csv"}, "columns": account, "key": ["user"]}
        },
        derive={"spare": "account_credit * 2"},
        features=FEATURES,
        label={"column": "verdict", "task": "multiclass"},
        training={"epochs": 8},
        gate="off",
        keys=["id"],
    )
    export = run_pipeline(spec).live
    with Server(spec) as server:
        yield SimpleNamespace(
            folder=folder,
            spec=spec,
            server=server,
            model=load_model(spec),
            loaded=tf.saved_model.load(export),
            inputs=json.loads(open(f"{export}/assets.extra/model_card.json").read())["inputs"],  # noqa: SIM115
        )


def _in_signature_terms(made, rows):
    """As the table in docs/serving.md says, and so without the parser."""

    def padded(name, padding, size=0):
        width = size or max(len(row[name] or ()) for row in rows)
        return [[*(row[name] or ()), *[padding] * (width - len(row[name] or ()))] for row in rows]

    def plain(name, missing, convert=lambda value: value):
        return [missing if row[name] is None else convert(row[name]) for row in rows]

    epoch, micro = dt.datetime(1970, 1, 1, tzinfo=dt.UTC), dt.timedelta(microseconds=1)
    columns = {
        "user": (plain("user", NONE), "int64"),
        PRICE: (plain(PRICE, np.nan), "float32"),
        "carrier": (plain("carrier", ""), "string"),
        "member": (plain("member", NONE, int), "int64"),
        "ts": (plain("ts", NONE, lambda time: (time - epoch) // micro), "int64"),
        "history": (padded("history", NONE), "int64"),
        "tags": (padded("tags", ""), "string"),
        "amounts": (padded("amounts", np.nan), "float32"),
        "embedding": (padded("embedding", np.nan, 3), "float32"),
        "photo": (plain("photo", b"", PICTURES.get), "string"),
    }
    return {made.inputs[name]: each for name, each in columns.items()}


def _bare(made, rows):
    import tensorflow as tf

    tensors = {key: tf.constant(*each) for key, each in _in_signature_terms(made, rows).items()}
    return made.loaded.signatures["serving_default"](**tensors)["probability"].numpy()


def _spelled(row, draw):
    """One of the ways in which people write the row."""
    ways = {"id": [7]}
    for name, value in sorted(row.items()):  # one order, for the cells of a CSV
        ways[name] = [value]
        if value is None:
            ways[name] += {PRICE: [-999, "NA"], "carrier": ["", " NA"]}.get(name, [])
        elif name == "ts":
            local = value.astimezone(ZONE)
            ways[name] = [value.isoformat(), local.isoformat(), str(local.replace(tzinfo=None))]
        elif name == "carrier":
            ways[name] += [f" {value} ", unicodedata.normalize("NFD", value)]
        elif name in ("user", PRICE, "member"):
            ways[name] += [str(value)]
    return {name: draw(st.sampled_from(each)) for name, each in ways.items()}


def _b64(data):
    return {"b64": base64.b64encode(data).decode()}


def _sent(row):
    kept = {name: value for name, value in row.items() if value is not None or name != PRICE}
    return kept | ({"photo": _b64(PICTURES[row["photo"]])} if row["photo"] else {})


def _shares(answers):
    shares = (each["probability"] for each in answers)
    return [list(each.values()) if isinstance(each, dict) else each for each in shares]


@settings(max_examples=25)
@given(ROWS, st.data())
def test_a_row_gets_one_score_by_every_route(made, command, rows, data):
    folder, server, model = made.folder, made.server, made.model
    written = [_spelled(row, data.draw) for row in rows]
    pictured = [{**row, "photo": PICTURES.get(row["photo"])} for row in rows]
    table = pa.Table.from_pylist(pictured)
    frame = pd.DataFrame(
        [{**w, "photo": w["photo"] and str(folder / w["photo"])} for w in written], dtype=object
    )
    kind = data.draw(st.sampled_from(["csv", "jsonl", "parquet"]))
    path = folder / f"new.{kind}"
    if kind == "csv":
        cells = [[json.dumps(v) if isinstance(v, list) else v for v in w.values()] for w in written]
        write_csv(path, dict(zip(written[0], zip(*cells, strict=True), strict=True)))
    elif kind == "jsonl":
        path.write_text("".join(json.dumps(row) + "\n" for row in written))
    else:
        pq.write_table(table.append_column("id", pa.repeat(7, len(rows))), path)
    tensors = {key: values for key, (values, _) in _in_signature_terms(made, rows).items()}
    tensors["photo"] = list(map(_b64, tensors["photo"]))
    status, as_tensors = server.post({"signature_name": "serving_default", "inputs": tensors})
    assert status == 200, as_tensors
    clean = [_sent({**row, "ts": row["ts"] and row["ts"].isoformat()}) for row in rows]

    routes = {
        "predict": _shares(map(json.loads, command("predict", made.spec, path).out.splitlines())),
        "dicts": _shares(model.predict(pictured)),
        "Arrow": _shares(model.predict(table).to_pylist()),
        "pandas": _shares(model.predict(frame).to_dict("records")),
        "server": _shares(server.predict(list(map(_sent, written)))["predictions"]),
        "server, alone": [_shares(server.predict([row])["predictions"])[0] for row in clean],
        "server, as tensors": as_tensors["outputs"]["probability"],
    }
    expected = _bare(made, rows)
    for route, found in routes.items():
        np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-5, err_msg=route)


def test_each_column_moves_the_score(made):
    """Or the test above could not tell a column that is misread."""
    rows = [
        {"user": BIG},
        {"user": BIG + 1},
        {PRICE: 5},
        {"carrier": "café"},
        {"carrier": "never seen"},
        {"member": True},
        {"ts": "2024-06-01 03:00:00"},
        {"ts": "2024-06-01 03:00:00Z"},
        {"history": [1]},
        {"tags": ["new"]},
        {"amounts": [80]},
        {"embedding": [9, 20, -30]},
        {"photo": PICTURES["grey.jpg"]},
        {},
    ]
    shares = np.array(_shares(made.model.predict([NULLS | row for row in rows])))
    gaps = np.abs(shares[:, None] - shares[None]).max(axis=2) + np.eye(len(rows))
    assert gaps.min() > 3e-5


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"ts": 1717243200}, "Row 2, column 'ts': .* is a number, not a time"),
        ({"ts": 1717243200_000_000}, "Row 2, column 'ts': .* is a number, not a time"),
        ({"ts": "03/04/2024"}, "Row 2, column 'ts': .* day or the month first"),
        ({PRICE: "free"}, r"Row 2, column 'Unit Price \(€\)': 'free' is not a number"),
        ({"user": 2**63}, "Row 2, column 'user': .* does not fit"),
        ({"user": {"id": 3}}, "Row 2, column 'user': an object can't be read as int"),
        ({"history": [[1]]}, "Row 2, column 'history': an array can't be read"),
        ({"embedding": [1, 2]}, "Row 2, column 'embedding': .* has 2 numbers, not 3"),
        ({"photo": _b64(b"text")}, "Row 2, column 'photo': the image is not a JPEG"),
        ({"carrier": "\ud800"}, "Row 2, column 'carrier': .* is not UTF-8"),
    ],
)
def test_a_bad_row_is_refused_in_the_same_words_by_python_and_the_server(made, row, message):
    _assert_refused(made, [NULLS, NULLS | row], message)


def _assert_refused(made, rows, message):
    with pytest.raises(DataError, match=message) as refusal:
        made.model.predict(rows)
    assert made.server.post({"instances": rows}) == (400, {"error": str(refusal.value)})


def _without(*names):
    return {name: None for name in COLUMNS if name not in names}


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({}, "Row 2 has no .*'carrier'.*'member'"),
        (_without("member"), r"Row 2 has no 'member'\. .* give it as null"),
        (_without("user"), "Row 2 has no 'user'"),  # it reaches the model only through a join
        (_without("carrier") | {"airline": "UA"}, "Row 2 has no 'carrier', but has 'airline'"),
        (_without("carrier") | {"carier": "UA"}, "Row 2 has no 'carrier', but has .*'carier'"),
    ],
)
def test_a_column_that_training_always_had_must_be_named(made, row, message):
    _assert_refused(made, [NULLS, row], message)


def test_a_column_that_was_sometimes_missing_may_be_left_out(made):
    rows = [NULLS, _without(PRICE), _without(PRICE) | {"trace": "a1"}]
    for answers in (made.model.predict(rows), made.server.predict(rows)["predictions"]):
        first, *others = _shares(answers)
        np.testing.assert_allclose(others, [first, first], atol=1e-6)
    row = made.server.ask("/openapi.json")[1]["components"]["schemas"]["Row"]
    assert {"user", "carrier"} <= set(row["required"]) and PRICE not in row["required"]


def test_python_can_keep_the_error_of_a_row_that_lacks_a_column(made):
    good, bad = made.model.predict([NULLS, _without("member") | {"id": 4}], errors="keep")
    assert good["error"] is None and good["prediction"]
    assert (bad["id"], bad["prediction"], bad["probability"]) == (4, None, None)
    assert "Row 2 has no 'member'" in bad["error"]


def test_the_server_opens_no_file_that_a_request_names(made):
    row = NULLS | {"photo": str(made.folder / "grey.jpg")}
    status, answer = made.server.post({"instances": [row]})
    assert status == 400 and '{"b64": "..."}' in answer["error"]


def test_a_time_in_seconds_is_refused_under_the_signature_s_name_too(made):
    body = {"signature_name": "serving_default", "instances": [NULLS | {"ts": 1717243200}]}
    assert made.server.post(body)[0] == 400


def test_classes_are_named_in_every_output(made, command):
    path = made.folder / "one.jsonl"
    path.write_text(json.dumps({"id": 5, **dict.fromkeys(COLUMNS), PRICE: 0}))
    (answer,) = made.server.predict([NULLS | {"id": 5, PRICE: 0}])["predictions"]
    assert answer["id"] == 5 and answer["classes"] == ["=mid", "low", "très"]
    assert answer["prediction"] == answer["classes"][np.argmax(answer["probability"])]
    (row,) = csv.DictReader(command("predict", made.spec, path, "--format=csv").out.splitlines())
    assert row["prediction"] == answer["prediction"].replace("=", "'=")
    assert [float(row[f"probability.{name}"]) for name in answer["classes"]] == pytest.approx(
        answer["probability"]
    )
    schemas = made.server.ask("/openapi.json")[1]["components"]["schemas"]
    assert set(schemas["Row"]["properties"]) == {"id", *COLUMNS}
    assert set(schemas["Prediction"]["properties"]) == set(answer)

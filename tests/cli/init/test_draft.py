import datetime as dt
import json
import re
import sqlite3
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

from pipeline_runtime.cli.init.draft import draft, suggested_name
from pipeline_runtime.errors import DataError, SpecError
from pipeline_runtime.sources.preview import preview
from pipeline_runtime.spec import load_spec, parse_spec
from tests.support.pipelines import click_rows, headrace, write_csv

ROWS = 400
DAY = dt.date(2024, 6, 1)


class Drafted:
    """A draft, which must load and read its own data."""

    def __init__(self, path, label, folder):
        result = draft(str(path), label, str(folder / "spec.yaml"), "drafted")
        (folder / "spec.yaml").write_text(result.text, encoding="utf-8")
        self.text, self.date, self.warnings = result.text, result.date, result.warnings
        self.spec = load_spec(folder / "spec.yaml")
        self.types = {name: column.type for name, column in self.spec.columns.items()}
        self.ops = {name: feature.op for name, feature in self.spec.features.items()}
        printed, self.complaints = [], []
        preview(self.spec, output=printed.append, warn=self.complaints.append)
        self.rows = [json.loads(line) for line in "".join(printed).split("\n")[:-1]]


@pytest.fixture
def drafted(tmp_path):
    return lambda path, label="y": Drafted(tmp_path / path, label, tmp_path)


@pytest.fixture
def from_columns(tmp_path, drafted):
    def make(**columns):
        rng = np.random.default_rng(0)
        usual = {"noise": rng.normal(size=ROWS).round(3), "y": rng.integers(0, 2, ROWS)}
        cycled = {name: np.resize(np.array(each, object), ROWS) for name, each in columns.items()}
        write_csv(tmp_path / "data.csv", {**usual, **cycled})
        return drafted("data.csv")

    return make


@pytest.mark.parametrize(
    ("name", "cells", "kind", "op"),
    [
        ("zip", ["94110", "10001", "60601"], "string", "vocabulary"),
        ("area", ["01234", "99999", "5"], "string", "vocabulary"),
        ("card", ["12345678901234567890123", "1", "2"], "string", "vocabulary"),
        ("CustomerID", ["17850.0", "", "13047.0"], "int", "vocabulary"),
        ("item_id", ["1"] * 200 + ["2"] * 199 + ["C3"], "string", "vocabulary"),
        ("rooms", ["1", "2", "NA"], "int", "zscore"),
        ("age", ["31", "42", "?", "18"], "int", "zscore"),
        ("height", ["1.5", "2.5"] * 199 + ["2", "oops"], "float", "zscore"),
        ("spend", [1, 2, 3] * 30 + [1e5], "int", "log"),
        ("price", ["1,5", "1.234,5", "3"], "float", "zscore"),
        ("paid", ["Yes", "No", ""], "bool", "identity"),
        ("tags", ["a|b", "c", "b|c|a"], "list<string>", "vocabulary"),
        ("history", ["[1, 2]", "[]", "[3]"], "list<int>", "vocabulary"),
        ("embedding", ["[0.5, 1]", "[2, 0.25]", ""], "vector<2>", "zscore"),
        ("town", ["Paris, TX", "New York", "Rome"], "string", "vocabulary"),
    ],
)
def test_types_and_ops(from_columns, name, cells, kind, op):
    result = from_columns(**{name: cells})
    assert (result.types[name], result.ops[name]) == (kind, op)
    assert len(result.rows) == ROWS - ("oops" in cells)


@pytest.mark.parametrize(
    ("cells", "date_format"),
    [
        (["2024-03-25 10:00", "2024-03-26 11:00"], None),
        (["25/03/2024 10:00", "03/04/2024 11:00"], "%d/%m/%Y"),
        (["1711360800000", "1711450800000"], "epoch_ms"),
    ],
)
def test_times_become_calendar_parts(from_columns, cells, date_format):
    result = from_columns(created_at=cells)
    assert result.spec.source.date_format == date_format
    assert result.rows[0]["created_at"] == "2024-03-25T10:00:00Z"
    assert set(result.ops) == {
        "noise",
        "created_at_hour",
        "created_at_weekday",
        "created_at_elapsed",
    }


def test_times_that_span_a_year_also_give_its_day(from_columns):
    assert "sold_at_day_of_year" in from_columns(sold_at=["2023-01-05", "2023-12-20"]).ops


def test_what_is_left_out_has_a_comment(from_columns):
    result = from_columns(
        id=np.random.default_rng(0).permutation(ROWS) * 7,
        row=range(ROWS),
        shuffled=np.random.default_rng(1).permutation(ROWS),
        token=[f"{n * 2654435761:x}z" for n in range(ROWS)],
        same=["a"],
        nothing=[""],
        when=["03/04/2024", "05/06/2024"],
    )
    assert list(result.types) == ["noise", "y"]
    for name, why in {
        "id": "row id",
        "row": "row id",
        "shuffled": "row id",
        "token": "row id",
        "same": "constant",
    }.items():
        assert any(
            f"# {name} is left out" in line and why in line for line in result.text.splitlines()
        )
    assert "`source.date_format`" in result.warnings[0]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["no", "no", "yes"], {"task": "binary"}),
        (["ham", "ham", "junk"], {"task": "binary", "positive": ("junk",), "negative": ("ham",)}),
        ([-1, 1], {"task": "binary", "above": -1}),
        (["a", "b", "c"], {"task": "multiclass"}),
        ([1, 2, 3], {"task": "multiclass"}),
        (range(50), {"task": "regression"}),
        ([0.5, 1.5, 2.25], {"task": "regression"}),
        (["a|b", "c", "b|c|a"], {"task": "multilabel"}),
    ],
)
def test_the_task(from_columns, cells, expected):
    label = from_columns(y=cells).spec.label
    assert label.model_dump(exclude_defaults=True) == {"column": "y", **expected}


def test_whole_numbers_are_ids_where_near_ones_are_not_alike(tmp_path, drafted):
    rng = np.random.default_rng(0)
    who, size, noise = rng.integers(0, 150, (3, 3000))
    amount = rng.normal(size=150)[who] + np.sin(size / 15) + rng.normal(size=3000)
    cents = rng.choice(10**7, 3000, replace=False)
    columns = {"who": who, "size": size, "noise": noise, "cents": cents}
    write_csv(tmp_path / "a.csv", columns | {"y": amount.round(3)})
    assert drafted("a.csv").ops == dict.fromkeys(columns, "zscore") | {
        "who": "vocabulary",
        "who_number": "zscore",
    }


def test_ids_are_found_by_any_class_and_not_only_the_commonest(tmp_path, drafted):
    rng = np.random.default_rng(0)
    who = rng.integers(0, 150, 3000)
    leaning = np.where(rng.normal(size=150)[who] + rng.normal(size=3000) > 0, "high", "low")
    rating = np.where(rng.random(3000) < 0.5, "middle", leaning)
    write_csv(tmp_path / "a.csv", {"who": who, "y": rating})
    assert drafted("a.csv").ops == {"who": "vocabulary", "who_number": "zscore"}


@pytest.mark.parametrize(("classes", "kind"), [(26, "blend"), (45, "mlp")])
def test_a_small_table_gets_a_blend_unless_it_has_very_many_classes(from_columns, classes, kind):
    assert from_columns(y=[f"c{n}" for n in range(classes)]).spec.model.kind == kind


@pytest.mark.parametrize(
    ("words", "gap"), [("good bad very not so film", " "), ("很 好 不 错 电 影", "")]
)
def test_text_may_be_the_only_input(tmp_path, drafted, words, gap):
    rng = np.random.default_rng(0)
    texts = [gap.join(rng.choice(words.split(), 12)) for _ in range(ROWS)]
    write_csv(tmp_path / "a.csv", {"review": texts, "y": rng.integers(0, 2, ROWS)})
    result = drafted("a.csv")
    assert (result.ops, result.spec.model.kind) == ({"review": "text"}, "mlp")


def test_trees_are_drafted_for_a_flat_table_where_lightgbm_is_installed(from_columns, monkeypatch):
    assert from_columns().spec.model.kind == "blend"
    assert from_columns(tags=["a|b", "c", "b|c|a"]).spec.model.kind == "mlp"
    monkeypatch.setitem(sys.modules, "lightgbm", None)
    without = from_columns()
    assert without.spec.model.kind == "mlp" and "headrace[trees]" in without.text


@pytest.mark.parametrize(("first", "key"), [(0, ("user_id", "x")), (80, ("user_id",))])
def test_validation_is_about_new_people_only_if_the_test_is(tmp_path, drafted, first, key):
    rows = np.arange(ROWS)
    for name, start in (("train", 0), ("test", first)):
        columns = {"user_id": start + rows % 80, "x": rows % 7, "y": rows % 3}
        write_csv(tmp_path / f"data/{name}.csv", columns)
    assert drafted("data").spec.split.key == key


def test_a_persons_rows_stay_in_one_split(from_columns):
    assert from_columns(user_id=range(80)).spec.split.key == ("user_id",)


def test_the_key_is_written_so_that_declaring_another_column_moves_no_row(from_columns):
    assert from_columns(user_id=range(5)).spec.split.key == ("noise", "user_id")


def test_any_column_name_stays_text(from_columns):
    names = [
        "label",
        "a_missing",
        "no",
        "007",
        "a: b #c",
        "x\ny",
        "[m²]/s",
        "城市",
        "'",
        "*a",
        "<<",
    ]
    result = from_columns(**dict.fromkeys(names, (1, 2, 4)))
    assert result.spec.input_columns == tuple(sorted([*names, "noise"]))


@pytest.mark.parametrize(
    ("form", "pattern"),
    [
        ("{d}.csv", "{date}.csv"),
        ("sales_{d:%Y%m%d}_{n}.csv", "sales_{date:%Y%m%d}*.csv"),
        ("{d:%Y/%m/%d}/part-{n}.csv", "{date:%Y/%m/%d}/*.csv"),
        ("dt={d}/a.csv", "dt={date}/a.csv"),
        ("y={d.year}/m={d.month}/d={d.day}/a.csv", "y={date:%Y/m=%-m/d=%-d}/a.csv"),
        ("{d:%d-%m-%Y}.csv", "{date:%d-%m-%Y}.csv"),
    ],
)
def test_dates_in_paths(tmp_path, drafted, form, pattern):
    days = [DAY + dt.timedelta(n) for n in range(9) if n != 3]
    for n, day in enumerate(days):
        rows = {**click_rows(day, 60), "order": [f"o{n}-{at // 3}" for at in range(60)]}
        rows["row"] = range(60)
        write_csv(tmp_path / "data" / form.format(d=day, n=n), rows)
    (tmp_path / "data/README.md").write_text("About")
    result = drafted("data", "click")
    source = result.spec.source
    assert (source.path, source.missing_days) == (f"{tmp_path}/data/{pattern}", "skip")
    assert (result.date, result.spec.window, result.spec.split.test.days) == (days[-1], 9, 1)
    assert result.rows[0]["ts"].startswith(str(days[-1]))
    assert set(result.types) == set(click_rows(DAY))


def test_every_day_is_sampled(tmp_path, drafted):
    for n, cell in enumerate(["1", "2.5", "3"]):
        rows = {"x": [cell, "7"], "y": [0, 1]} | ({"new": [1, 2]} if n else {})
        write_csv(tmp_path / f"data/{DAY + dt.timedelta(n)}.csv", rows)
    result = drafted("data/{date}.csv")
    assert (result.types, result.spec.source.missing_days) == ({"x": "float", "y": "int"}, "fail")


def test_large_daily_files_get_cheap_nights_and_nothing_that_names_a_day(
    tmp_path, drafted, monkeypatch
):
    for date in (DAY + dt.timedelta(n) for n in range(8)):
        rows = click_rows(date, 40) | {"day": [date.day] * 40, "item_01": [0, 1, 2, 1] * 10}
        write_csv(tmp_path / f"data/{date}.csv", rows)
    small = drafted("data/{date}.csv", "click")
    assert (small.spec.model.kind, small.spec.refit_every) == ("trees", 1)
    assert small.ops.keys().isdisjoint({"day", "ts_elapsed"}) and small.ops["item_01"] == "zscore"
    monkeypatch.setattr("pipeline_runtime.cli.init.choices.LARGE_BYTES", 1000)
    spec = drafted("data/{date}.csv", "click").spec
    assert (spec.refit_every, spec.records.layout, spec.training.incremental) == (7, "blocks", True)


def test_a_pattern_keeps_its_shape(tmp_path, drafted):
    for name in ("a1.csv", "a2.csv", "b.csv"):
        write_csv(tmp_path / "data" / name, click_rows(DAY, 30))
    assert len(drafted("data/a*.csv", "click").rows) == 60
    assert len(drafted("data", "click").rows) == 90


def test_a_spreadsheets_export(tmp_path, drafted):
    rows = "".join(f"Köln {n % 3};{n},5;{n % 2}\r\n" for n in range(30))
    (tmp_path / "a.csv").write_bytes(f"Bericht, y\r\n\r\nOrt;Preis €;Y\r\n{rows}".encode("cp1252"))
    assert drafted("a.csv").rows[1] == {"Ort": "Köln 1", "Preis €": 1.5, "Y": 1}


def test_a_file_without_a_header(tmp_path, drafted):
    (tmp_path / "a.data").write_text("".join(f"{n}, {n % 7}.5, {'ab'[n % 2]}\n" for n in range(30)))
    with pytest.raises(SpecError, match=r"no header.*column_3"):
        drafted("a.data")
    result = drafted("a.data", "column_3")
    assert (len(result.rows), list(result.ops)) == (30, ["column_2"])


def test_other_formats(tmp_path, drafted):
    rows = [
        {"u": {"age": n % 9}, "tags": ["a"] * (n % 3), "p": n % 4 / 3, "y": n % 2 == 0}
        for n in range(30)
    ]
    types = {"u.age": "int", "tags": "list<string>", "p": "float", "y": "bool"}
    (tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, rows)))
    assert drafted("a.jsonl").types == types
    table = pa.Table.from_pylist([{**row, "deep": [[1]], "shop": f"s{row['y']}"} for row in rows])
    pq.write_to_dataset(table, tmp_path / "spark", partition_cols=["shop"])
    assert drafted("spark").types == {**types, "shop": "string"}
    with sqlite3.connect(tmp_path / "a.db") as database:
        database.execute('CREATE TABLE "a ""b" (p, y)')
        database.executemany('INSERT INTO "a ""b" VALUES (:p, :y)', rows)
    result = drafted("a.db")
    assert (result.types, len(result.rows)) == ({"p": "float", "y": "int"}, 30)


def test_image_folders_and_tables(tmp_path, drafted):
    names = [f"{part}/{kind}/{n}.png" for part in ("train", "val") for kind in "ab" for n in (1, 2)]
    for name in names:
        (tmp_path / "pets" / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (4, 4)).save(tmp_path / "pets" / name)
    result = drafted("pets", None)
    assert result.spec.split.validation.path == f"{tmp_path}/pets/val"
    assert [row["label"] for row in result.rows] == list("aabb")
    write_csv(tmp_path / "pets/labels.csv", {"photo": names, "y": [0, 1] * 4})
    assert drafted("pets").ops == {"photo": "image"}


def test_refusals_name_the_fix(from_columns, drafted):
    with pytest.raises(DataError, match="one value"):
        from_columns(y=[1])
    with pytest.raises(SpecError, match="Did you mean 'noise'"):
        drafted("data.csv", "noize")
    with pytest.raises(SpecError, match="--label"):
        drafted("data.csv", None)
    with pytest.raises(SpecError, match="Nothing matches"):
        drafted("nowhere")


@pytest.mark.parametrize(
    ("path", "name"),
    [
        ("a/My Sales (2).csv.gz", "My_Sales_2"),
        ("shop/data/{date}.csv", "shop"),
        ("postgresql://u:p@h/db", "db"),
    ],
)
def test_names(path, name):
    assert suggested_name(path) == name


def test_the_command_suggests_the_next_one_and_overwrites_nothing(tmp_path):
    for n in range(2):
        write_csv(tmp_path / f"my shop/{DAY + dt.timedelta(n)}.csv", click_rows(DAY, 50))
    first = headrace("init", "my shop", "--label", "click", cwd=tmp_path)
    assert "headrace run my_shop.yaml --date 2024-06-02" in first.stdout
    (tmp_path / "my_shop.yaml").write_text("edited")
    again = headrace("init", "my shop", "--label", "click", cwd=tmp_path)
    assert (again.returncode, (tmp_path / "my_shop.yaml").read_text()) == (2, "edited")


def test_the_public_data(shared, drafted):
    housing = drafted(shared / "data/california_housing", "median_house_value")
    assert (len(housing.rows), len(housing.ops), housing.warnings) == (20_640, 9, [])
    retail = drafted(shared / "data/online_retail/by-day", "UnitPrice")
    assert (retail.date, retail.spec.label.task) == (dt.date(2011, 12, 9), "regression")
    assert (retail.types["CustomerID"], retail.types["StockCode"]) == ("int", "string")
    assert not retail.warnings + retail.complaints


def test_history_is_suggested_for_ids_that_come_back(tmp_path, drafted):
    rng = np.random.default_rng(0)
    for day in range(1, 7):
        customers = [f"c{n}" for n in rng.integers(100, size=300)]
        columns = {"customer": customers, "x": rng.normal(size=300), "y": rng.integers(2, size=300)}
        write_csv(tmp_path / "days" / f"2024-06-0{day}.csv", columns)
    found = drafted("days")
    assert not found.spec.history
    text = re.sub(r"^# (history:|  )", r"\1", found.text, flags=re.MULTILINE)
    assert "customer_label_mean_28d" in parse_spec(text, found.spec.path).all_columns

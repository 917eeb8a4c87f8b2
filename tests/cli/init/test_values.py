"""`init` drafts the right thing for odd values, or leaves the column out and says why."""

import numpy as np
import pytest

from pipeline_runtime.errors import DataError
from tests.cli.init.test_draft import Drafted
from tests.support.pipelines import write_csv

ROWS = 300
RNG = np.random.default_rng(0)
AMOUNTS = RNG.uniform(1, 90, ROWS).round(1)
WHOLE = RNG.integers(20, 260, ROWS)
EVERY_FIFTH = np.arange(ROWS) % 5 == 0


@pytest.fixture
def drafted(tmp_path):
    def make(**columns):
        rng = np.random.default_rng(1)
        usual = {"noise": rng.normal(size=ROWS).round(3), "y": rng.integers(0, 2, ROWS)}
        write_csv(tmp_path / "data.csv", usual | columns)
        return Drafted(tmp_path / "data.csv", "y", tmp_path)

    return make


@pytest.mark.parametrize(
    ("name", "cells", "kind", "op"),
    [
        ("NO2", WHOLE, "int", "zscore"),
        ("NO", WHOLE, "int", "zscore"),
        ("mean_NO", WHOLE, "int", "zscore"),
        ("price_idx", WHOLE, "int", "zscore"),
        ("price_idx", np.resize([93.2, 93.918, 92.201], ROWS), "float", "zscore"),
        ("cetane_no", AMOUNTS, "float", "zscore"),
        ("orders_per_customer", WHOLE, "int", "zscore"),
        ("sku_count", WHOLE, "int", "zscore"),
        ("store_no", WHOLE, "int", "vocabulary"),
        ("user_idx", WHOLE, "int", "vocabulary"),
        ("icd_code", np.resize([250.01, 401.9, 250.1], ROWS), "string", "vocabulary"),
        ("children", np.resize(["0", "1", "2", "3+"], ROWS), "string", "vocabulary"),
        ("seat", [f"{n % 30}{'ABCDEFGH'[n % 8]}" for n in WHOLE], "string", "vocabulary"),
        ("phone", [f"Model {n % 20}" for n in WHOLE], "string", "vocabulary"),
    ],
)
def test_a_name_or_a_mark_does_not_decide_alone(drafted, name, cells, kind, op):
    result = drafted(**{name: cells})
    assert (result.types[name], result.ops[name]) == (kind, op)


@pytest.mark.parametrize(
    ("cells", "named"),
    [
        (np.where(EVERY_FIFTH, "<0.5", AMOUNTS.astype(str)), "'<0.5'"),
        ([f"{each} kg" for each in AMOUNTS], " kg'"),
        ([f"{n // 60}h {n % 60}m" if n % 60 else f"{n // 60}h" for n in WHOLE], "m'"),
        ([f"{n % 24:02}:{n % 12 * 5:02}" for n in WHOLE], ":"),
    ],
)
def test_quantities_with_marks_are_no_vocabulary(drafted, cells, named):
    result = drafted(amount=cells)
    (why,) = (each for each in result.text.splitlines() if "amount is left out" in each)
    assert "amount" not in result.types and named in why.split("such as")[1]
    with pytest.raises(DataError, match="can't be the label"):
        drafted(y=cells)


def test_a_phrase_in_place_of_a_number_is_missing_unless_it_is_a_value_elsewhere(drafted):
    price = np.where(EVERY_FIFTH, "on request", WHOLE.astype(str))
    result = drafted(price=price)
    assert [row["price"] for row in result.rows[:2]] == [None, WHOLE[1]]
    result = drafted(price=price, delivery=np.resize(["free", "on request"], ROWS))
    assert "price" not in result.types and result.rows[1]["delivery"] == "on request"


@pytest.mark.parametrize("marker", [-200, -999.9, 9999])
def test_a_number_that_stands_for_no_reading_is_missing(drafted, marker):
    off = np.arange(ROWS) % 20 == 0
    result = drafted(t=np.where(off, marker, AMOUNTS - 20), y=np.where(off, marker, WHOLE / 4))
    assert (result.rows[0]["t"], result.rows[0]["y"], result.ops["t"]) == (None, None, "zscore")
    assert [str(marker) in each for each in result.warnings] == [True]


def test_such_a_number_stays_where_it_is_real(drafted):
    balance = np.where(EVERY_FIFTH, -200, WHOLE * 10 - 1500)
    result = drafted(balance=balance, price=np.where(EVERY_FIFTH, 999, WHOLE * 3))
    assert (result.rows[0]["balance"], result.rows[0]["price"], result.warnings) == (-200, 999, [])
    result = drafted(balance=balance, t=np.where(EVERY_FIFTH, -200, AMOUNTS))
    assert result.rows[0]["balance"] == -200 and "t is left out: its -200" in result.text


def with_test_file(folder, classes, ending):
    for name, end in (("train", ""), ("test", ending)):
        y = [f"{each}{end}" for each in np.resize(classes, ROWS)]
        write_csv(folder / f"data/{name}.csv", {"x": AMOUNTS, "y": y})
    return Drafted(folder / "data", "y", folder).spec.label


@pytest.mark.parametrize(("negative", "positive"), [("<=50K", ">50K"), ("no", "yes")])
def test_a_test_files_spelling_of_the_label_is_listed(tmp_path, negative, positive):
    label = with_test_file(tmp_path, [negative, positive], ".")
    assert label.positive == (positive, f"{positive}.")
    assert label.negative == (negative, f"{negative}.")


def test_classes_that_a_test_file_spells_otherwise_are_refused(tmp_path):
    assert with_test_file(tmp_path, ["a", "b", "c"], "").task == "multiclass"
    with pytest.raises(DataError, match=r"held-out files have '.\.'"):
        with_test_file(tmp_path, ["a", "b", "c"], ".")


def test_two_classes_in_several_spellings_are_binary(drafted):
    label = drafted(y=np.resize(["ham", "ham.", "Spam", "ham", "spam"], ROWS)).spec.label
    assert (set(label.positive), set(label.negative)) == ({"Spam", "spam"}, {"ham", "ham."})


@pytest.mark.parametrize(
    ("name", "form"),
    [
        ("contact", "person{}@example.com"),
        ("sender", "P <person{}@example.com>"),
        ("to", "person{}@example.com;team@example.com"),
        ("contact", "+44 20 7946 0{:03}"),
        ("phone", "2079460{:03}"),
        ("origin", "192.0.2.{}"),
        ("last_name", "Name{}"),
    ],
)
def test_personal_values_are_no_feature(drafted, name, form):
    result = drafted(**{name: [form.format(n % 30) for n in WHOLE]})
    assert result.spec.input_columns == ("noise",)
    assert f"{name} is left out: it holds" in result.text
    assert form.format(7) not in result.text + "".join(result.warnings)


def test_an_address_keeps_a_persons_rows_together_and_is_no_feature(drafted):
    spec = drafted(user=[f"person{n % 100}@example.com" for n in range(ROWS)]).spec
    assert (spec.split.key, spec.input_columns) == (("user",), ("noise",))

"""`init` on what warehouses and jobs export."""

import pytest

from tests.cli.init.test_draft import Drafted
from tests.support.pipelines import write_csv

USUAL = {"z": [n / 7 for n in range(24)], "y": [0, 0, 1] * 8}


@pytest.fixture
def column(tmp_path):
    def drafted(values, name="x"):
        path = write_csv(tmp_path / "a.csv", {name: values * (24 // len(values)), **USUAL})
        result = Drafted(path, "y", tmp_path)
        return result, result.types[name], [row[name] for row in result.rows[: len(values)]]

    return drafted


@pytest.mark.parametrize(
    ("name", "pattern"),
    [
        ("part-00000-b8a1abcd-1a69-46c7-8da4-f9fc3c6da5d7.c000.csv", "*.csv"),
        ("run-1709812345-part-r-00000", "*"),
        ("0000_part_00.csv", "*.csv"),
        ("000000_0", "*"),
        ("data_0_0_0.csv", "*.csv"),
        ("01b2c3d4e5f6/sales.csv", "*/sales.csv"),
        ("sales.csv", "sales.csv"),
    ],
)
def test_one_jobs_file_name_is_never_pinned(tmp_path, name, pattern):
    for day in (5, 6):
        write_csv(tmp_path / f"data/dt=2024-03-0{day}" / name, {**USUAL, "x": [day, 1] * 12})
    (tmp_path / "data/dt=2024-03-06/next.csv.tmp").write_text("z")
    result = Drafted(tmp_path / "data", "y", tmp_path)
    assert result.spec.source.path == f"{tmp_path}/data/dt={{date}}/{pattern}"
    assert "Skipped dt=2024-03-06/next.csv.tmp" in result.warnings[0]


def test_a_code_in_two_spellings_is_one_token(column):
    result, kind, values = column(["10115", "10115.0", "20095.0"], "zip")
    assert (kind, result.ops["zip"], values) == ("int", "vocabulary", [10115, 10115, 20095])


def test_zero_dates_leave_a_column_of_times(column):
    _, kind, values = column(["0000-00-00", "2024-03-07", "2024-03-08"])
    assert (kind, values[:2]) == ("timestamp", [None, "2024-03-07T00:00:00Z"])


def test_durations_become_seconds(column):
    assert column(["0 days 00:01:30", "1 days 00:00:00"])[1:] == ("float", [90, 86_400])


def test_an_epoch_in_two_units(column):
    result, _, values = column(["1711375500", "1711375501000"], "ts")
    assert result.spec.source.date_format == "epoch"
    assert values == ["2024-03-25T14:05:00Z", "2024-03-25T14:05:01Z"]


def test_numpys_lists(column):
    assert column(["['a' 'b c']", "['d']"])[1:] == ("list<string>", [["a", "b c"], ["d"]])


def test_backslash_escapes(tmp_path):
    notes = ["a", "b", "c\\|d", "a"] * 6
    (tmp_path / "a.csv").write_text(
        "x|y\n" + "".join(f"{x}|{n % 2}\n" for n, x in enumerate(notes))
    )
    result = Drafted(tmp_path / "a.csv", "y", tmp_path)
    assert (result.spec.source.escape, result.rows[2]["x"]) == ("backslash", "c|d")


def test_a_parent_that_is_not_always_an_object(tmp_path):
    rows = [f'{{"shop": {{"city": "c{n % 3}"}}, "y": {n % 2}}}' for n in range(30)]
    (tmp_path / "a.jsonl").write_text("\n".join([*rows, '{"shop": "closed", "y": 0}']))
    result = Drafted(tmp_path / "a.jsonl", "y", tmp_path)
    assert (list(result.types), len(result.rows)) == (["shop.city", "y"], 30)

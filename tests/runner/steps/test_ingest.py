"""Small files are read together, and each row keeps its own file and line."""

import datetime as dt

import pytest

from pipeline_runtime.artifacts.row_files import FILE, LINE, read_table
from pipeline_runtime.artifacts.rows import ROWS
from pipeline_runtime.errors import DataError
from pipeline_runtime.spec import load_spec
from tests.support.pipelines import click_rows, write_csv, write_spec

pytestmark = pytest.mark.slow


@pytest.fixture
def spec(tmp_path):
    for number in range(30):
        rows = click_rows(dt.date(2024, 6, 4), 10, seed=number)
        rows["price"][3] = "dear" if number == 17 else 5
        order = list(rows)[:: -1 if number % 2 else 1]
        write_csv(tmp_path / "data" / f"{number:02}.csv", {name: rows[name] for name in order})
    split = {"validation": {"fraction": 0.2}, "test": {"fraction": 0.2}}
    return write_spec(tmp_path, source={"path": "data/*.csv"}, window=None, split=split)


def test_small_files_share_a_file_of_rows(spec, run_pipeline):
    result = run_pipeline(spec, until="ingest")
    (rows,) = load_spec(spec).open_store().artifacts(ROWS)
    (file,) = rows.facts.row_files
    table = read_table(rows.path(file.name))
    places = [(f"{n:02}.csv", line) for n in range(30) for line in range(2, 12)]
    places.remove(("17.csv", 5))
    assert list(zip(table[FILE].to_pylist(), table[LINE].to_pylist(), strict=True)) == places
    assert [(each.file, each.line) for each in rows.facts.first_rejects] == [("17.csv", 5)]
    assert (result.rows.read, result.rows.rejected) == (300, 1)


def test_guesses_are_recorded_and_days_may_not_be_read_by_different_rules(tmp_path, run_pipeline):
    for day, stray in ((3, "13/06/2024"), (4, "06/13/2024")):
        rows = click_rows(dt.date(2024, 6, day), 2000)
        rows["ts"] = [stray, *[f"0{day}/06/2024"] * 1999]
        write_csv(tmp_path / f"data/2024-06-0{day}.csv", rows)
    keys = {"window": 2, "split": {"validation": {"fraction": 0.1}, "test": {"days": 1}}}
    spec, date = write_spec(tmp_path, **keys), dt.date(2024, 6, 4)
    with pytest.raises(DataError, match=r"'day first' in 2024-06-03.*`source.date_format`"):
        run_pipeline(spec, date, until="ingest")
    stored = load_spec(spec).open_store().artifacts(ROWS)
    found = {(each.topic, each.value) for rows in stored for each in rows.facts.guesses}
    assert found == {("delimiter", ","), ("date order", "day first"), ("date order", "month first")}
    source = {"path": "data/{date}.csv", "date_format": "%d/%m/%Y"}
    result = run_pipeline(write_spec(tmp_path, source=source, **keys), date, until="ingest")
    assert result.rows.rejected == 1


def test_each_days_delimiter_is_recorded_and_may_differ(tmp_path, run_pipeline):
    for day, delimiter in ((3, ","), (4, "\t")):
        path = tmp_path / f"data/2024-06-0{day}.csv"
        write_csv(path, click_rows(dt.date(2024, 6, day), 200))
        path.write_text(path.read_text().replace(",", delimiter))
    keys = {"window": 2, "split": {"validation": {"fraction": 0.1}, "test": {"days": 1}}}
    spec = write_spec(tmp_path, **keys)
    result = run_pipeline(spec, dt.date(2024, 6, 4), until="ingest")
    assert (result.rows.read, result.rows.rejected) == (400, 0)
    stored = load_spec(spec).open_store().artifacts(ROWS)
    found = {rows.recipe.partition: [each.value for each in rows.facts.guesses] for rows in stored}
    assert found == {"2024-06-03": [","], "2024-06-04": ["\t"]}

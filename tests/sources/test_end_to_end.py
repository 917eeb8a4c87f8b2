"""Sources through real runs."""

import datetime as dt
import json
import sqlite3

import pytest

from pipeline_runtime.cli.init.draft import draft
from pipeline_runtime.errors import DataError
from pipeline_runtime.spec import load_spec
from tests.support.pipelines import (
    FIRST_DAY,
    click_rows,
    headrace,
    ran,
    write_csv,
    write_days,
    write_spec,
)

pytestmark = pytest.mark.slow
ODD_NAMES = {"price": "Price (€/kg)", "category": "类别 [1]", "ts": "seen at", "click": "bought?"}


def test_init_then_run_with_any_column_names(tmp_path, run_pipeline):
    rows = {ODD_NAMES.get(name, name): each for name, each in click_rows(FIRST_DAY, 800).items()}
    data, spec = write_csv(tmp_path / "shop.csv", rows), tmp_path / "shop.yaml"
    spec.write_text(draft(str(data), "bought?", str(spec), "shop").text, encoding="utf-8")
    result = run_pipeline(spec)
    assert (result.status, result.rows.read, result.rows.rejected) == ("published", 800, 0)
    assert result.metrics["test"]["auc"] > 0.7

    unlabelled = [{name: str(rows[name][n]) for name in list(rows)[:-1]} for n in range(3)]
    (tmp_path / "new.jsonl").write_text("\n".join(map(json.dumps, unlabelled)))
    done = headrace("predict", spec, tmp_path / "new.jsonl")
    assert [0 < json.loads(line)["probability"] < 1 for line in done.stdout.splitlines()] == [
        True
    ] * 3
    batch = headrace("preview", spec, "--batch", "--limit", 2)
    assert ["label" in json.loads(line) for line in batch.stdout.splitlines()] == [True] * 2


def test_a_changed_day_is_accepted_or_refused_by_name(tmp_path, run_pipeline):
    last = write_days(tmp_path, rows=50)[-1]
    spec, rows = write_spec(tmp_path, checks="off"), click_rows(last, 50)
    path = tmp_path / f"data/{last}.csv"
    write_csv(path, {"added": rows["user"], **dict(reversed(rows.items()))})
    assert run_pipeline(spec, until="ingest").rows.read == 200
    renamed = {name.replace("price", "cost"): each for name, each in rows.items()}
    for changed in (renamed, {**rows, "price": rows["category"]}):
        write_csv(path, changed)
        with pytest.raises(DataError, match=rf"(?s)Partition {last}.*column '?price"):
            run_pipeline(spec, until="ingest")


def test_a_sql_day_that_gains_rows_is_read_again(tmp_path, run_pipeline):
    def insert(day, count):
        rows = click_rows(day, count)
        rows["ts"] = list(map(str, rows["ts"]))
        with sqlite3.connect(tmp_path / "log.db") as database:
            database.execute(f"CREATE TABLE IF NOT EXISTS log ({', '.join(rows)})")
            database.executemany(
                "INSERT INTO log VALUES (?, ?, ?, ?, ?)", zip(*rows.values(), strict=True)
            )

    for n in range(4):
        insert(FIRST_DAY + dt.timedelta(n), 50)
    query = "SELECT * FROM log WHERE ts >= :start AND ts < :end"
    spec = write_spec(tmp_path, source={"url": "sqlite:///log.db", "query": query}, checks="off")
    assert load_spec(spec).source.is_dated
    assert run_pipeline(spec, until="ingest").rows.read == 200
    insert(FIRST_DAY, 3)
    again = run_pipeline(spec, until="ingest")
    assert (again.rows.read, ran(again, "ingest")) == (203, [str(FIRST_DAY)])

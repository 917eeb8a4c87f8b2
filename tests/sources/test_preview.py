import json
import os

from tests.support.pipelines import headrace, write_days, write_spec

HEADER = "user,category,price,ts,click\n"


def test_shows_the_last_day_without_loading_anything_heavy(tmp_path):
    write_days(tmp_path, rows=20)
    timed = {**os.environ, "PYTHONPROFILEIMPORTTIME": "1"}
    done = headrace("preview", write_spec(tmp_path), env=timed)
    times = [json.loads(line)["ts"] for line in done.stdout.splitlines()]
    assert [each[:11] for each in times] == ["2024-06-04T"] * 10
    loaded = {line.rsplit("|", 1)[-1].strip() for line in done.stderr.splitlines()}
    assert "pyarrow" in loaded
    assert not loaded & {"tensorflow", "apache_beam", "pandas.core", "sqlalchemy", "PIL"}
    earlier = headrace("preview", tmp_path / "spec.yaml", "--date", "2024-06-02", "--limit", 0)
    assert earlier.stdout.count('"2024-06-02T') == 20


def test_a_file_in_another_format_with_its_rejects(tmp_path):
    row = {"user": 2**53 + 1, "category": "é", "price": 0.1, "ts": "2024-06-01T02:00:00.5+02:00"}
    (tmp_path / "a.jsonl").write_text(f"{json.dumps(row)}\n" * 2 + '{"price": "cheap"}\n')
    done = headrace("preview", write_spec(tmp_path), "--file", "a.jsonl", cwd=tmp_path)
    shown = {**row, "ts": "2024-06-01T00:00:00.500000Z", "click": None}
    assert [json.loads(line) for line in done.stdout.splitlines()] == [shown] * 2
    assert done.returncode == 0
    assert "a.jsonl, line 3, column price: 'cheap' is not a number" in done.stderr


def test_stops_where_a_run_would(tmp_path):
    (tmp_path / "a.csv").write_text(HEADER + "x,a,1,2024-06-01,1\n" * 3)
    done = headrace("preview", write_spec(tmp_path), "--file", tmp_path / "a.csv")
    assert (done.returncode, done.stdout) == (3, "")
    assert "`source.max_rejected`" in done.stderr


def test_no_data_and_no_batch_are_explained(tmp_path):
    spec = write_spec(tmp_path)
    assert "Nothing matches" in headrace("preview", spec).stderr
    assert "headrace run" in headrace("preview", spec, "--batch").stderr

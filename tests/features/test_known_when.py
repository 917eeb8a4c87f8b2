"""What a row may see: dates without a time of day, late rows, late labels and changing clocks."""

import datetime as dt

import pytest

from tests.features.test_point_in_time import previewed
from tests.support.pipelines import write_csv, write_spec

JUNE = [None, *(dt.date(2024, 6, day) for day in range(1, 31))]
VISITS = {
    "columns": {"id": "int", "ts": "timestamp", "y": "int"},
    "time": "ts",
    "window": 9,
    "split": {"validation": {"fraction": 0}, "test": {"fraction": 0}},
    "checks": "off",
    "features": {"id": {"op": "zscore"}},
    "label": {"column": "y", "task": "binary"},
}


def write_rows(folder, day, times, ids=None, **columns):
    ids = ids or range(1, len(times) + 1)
    rows = {"id": list(ids), "ts": times, "y": [0] * len(times)} | columns
    write_csv(folder / "data" / f"{day}.csv", rows)


def events(folder, times, ids=None, **keys):
    ids = ids or range(1, len(times) + 1)
    write_csv(folder / "events.csv", {"id": list(ids), "at": times, "n": range(len(times))})
    columns = {"id": "int", "at": "timestamp", "n": "int"}
    table = {"source": {"path": "events.csv"}, "columns": columns, "key": ["id"], "time": "at"}
    return {"event": table | keys}


def shown(folder, day, name, **keys):
    return [row[name] for row in previewed(write_spec(folder, **VISITS | keys), day)]


@pytest.mark.parametrize("timezone", ["UTC", "America/New_York"])
@pytest.mark.parametrize(
    ("keys", "day_seen"),
    [
        ({}, 9),
        ({"serve": "request"}, 9),
        ({"delay": "2h"}, 8),
        ({"delay": "2h", "serve": "request"}, 9),
        ({"dates_known": "start"}, 10),
    ],
)
def test_a_tables_date_is_known_when_that_day_ends(tmp_path, keys, day_seen, timezone):
    write_rows(tmp_path, JUNE[10], ["2024-06-10 09:00"])
    tables = events(tmp_path, JUNE[8:12], [1] * 4, **keys)
    assert shown(tmp_path, JUNE[10], "event_n", tables=tables, timezone=timezone) == [day_seen - 8]


def test_a_reading_at_midnight_is_not_in_the_lookups_that_were_made_at_that_midnight(tmp_path):
    write_rows(tmp_path, JUNE[10], ["2024-06-10 00:30"])
    times = ["2024-06-09 22:00", "2024-06-09 23:00", "2024-06-10 00:00"]
    assert shown(tmp_path, JUNE[10], "event_n", tables=events(tmp_path, times, [1] * 3)) == [1]
    sent = events(tmp_path, times, [1] * 3, serve="request")
    assert shown(tmp_path, JUNE[10], "event_n", tables=sent) == [2]


def test_a_labels_event_with_only_a_date_counts_on_the_rows_own_day(tmp_path):
    write_rows(tmp_path, JUNE[10], ["2024-06-10 09:00"] * 5)
    label = {"from": "event", "within": "2d", "task": "binary"}
    tables = events(tmp_path, JUNE[9:14])
    assert shown(tmp_path, JUNE[10], "in_event", tables=tables, label=label) == [0, 1, 1, 1, 0]


def test_a_row_with_only_a_date_is_not_its_own_next_event(tmp_path):
    write_csv(tmp_path / "all.csv", {"id": [1, 1, 2], "ts": JUNE[10:13], "y": [0] * 3})
    source = {"path": "all.csv", "date_column": "ts"}
    columns = {"id": "int", "ts": "timestamp"}
    keys = {
        "source": source,
        "tables": {"again": {"source": source, "columns": columns, "key": "id", "time": "ts"}},
        "label": {"from": "again", "within": "2d", "task": "binary"},
    }
    assert [shown(tmp_path, day, "in_again", **keys) for day in JUNE[10:13]] == [[1], [0], [0]]


def test_history_from_the_labels_table_waits_as_long_as_the_label(tmp_path):
    write_rows(tmp_path, JUNE[10], ["2024-06-10 09:00"])
    keys = {
        "tables": events(tmp_path, [f"{day} 12:00" for day in JUNE[5:10]], [1] * 5),
        "history": {"past": {"from": "event", "of": "n", "stats": ["max"], "over": ["9d"]}},
        "label": {"from": "event", "within": "1h", "delay": "3d", "task": "binary"},
    }
    assert shown(tmp_path, JUNE[10], "past_max_9d", **keys) == [1]  # that of 6 June


def test_last_goes_by_time_and_a_row_that_is_too_late_counts_for_nothing(tmp_path):
    write_rows(tmp_path, JUNE[18], ["2024-06-18 09:00"], y=[5])
    write_rows(tmp_path, JUNE[19], ["2024-06-17 09:00", "2024-06-01 09:00"], [1, 1], y=[4, 3])
    write_rows(tmp_path, JUNE[20], ["2024-06-20 09:00"])
    keys = {
        "history": {"h": {"by": ["id"], "of": "y", "stats": ["last", "sum"], "over": ["5d"]}},
        "label": {"column": "y", "task": "regression"},
    }
    assert shown(tmp_path, JUNE[20], "h_last_5d", **keys) == [5]
    assert shown(tmp_path, JUNE[20], "h_sum_5d", **keys) == [9]


@pytest.mark.parametrize("dated", [{}, {"date_column": "at"}])
def test_a_label_is_found_across_the_night_when_clocks_go_forward(tmp_path, dated):
    """Its row counts in the label's history once that is known, and for the whole span."""
    days = [dt.date(2024, 3, 30) + dt.timedelta(days=n) for n in range(5)]
    write_rows(tmp_path, days[0], ["2024-03-30 23:30"])
    for day in days[2:]:
        write_rows(tmp_path, day, [f"{day} 12:00"])
    source = {"path": "events.csv", "missing_days": "skip", **dated}
    keys = {
        "timezone": "Europe/Berlin",
        "tables": events(tmp_path, ["2024-04-01 00:15"], source=source),
        "history": {"h": {"by": ["id"], "of": "label", "stats": ["sum"], "over": ["1d"]}},
        "label": {"from": "event", "within": "24h", "task": "binary"},
    }
    assert shown(tmp_path, days[0], "in_event", **keys) == [1]
    assert [shown(tmp_path, day, "h_sum_1d", **keys) for day in days[2:]] == [[0], [1], [0]]

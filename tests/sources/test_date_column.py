"""One export, run a day at a time."""

import datetime as dt
import json
import random
from itertools import chain
from zoneinfo import ZoneInfo

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

from pipeline_runtime.errors import DataError
from pipeline_runtime.sources.connectors import connect
from pipeline_runtime.sources.discovery import day_index
from pipeline_runtime.sources.discovery.source_cache import SourceCache
from pipeline_runtime.spec import load_spec
from pipeline_runtime.spec.dates import days_between
from pipeline_runtime.spec.read_options import ReadOptions
from tests.sources.readers import read_partition
from tests.support.pipelines import click_rows, ran, write_csv, write_spec

DAYS = days_between(dt.date(2024, 3, 29), dt.date(2024, 4, 2))


def source(path, columns=None, timezone="UTC", source_cache=None, **keys):
    keys = {"path": str(path), "date_column": "ts", **keys}
    return connect(
        ReadOptions(source=keys, columns=columns or {"n": "int"}, timezone=timezone), source_cache
    )


def by_day(found, **options):
    return {
        day: read_partition(found.read_options, p, **options)
        for day, p in found.partitions(DAYS).items()
    }


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
@pytest.mark.parametrize("zone", ["UTC", "Europe/Paris", "America/Los_Angeles"])
def test_each_row_is_read_on_its_own_local_day(tmp_path, suffix, zone):
    rng, start = random.Random(zone), dt.datetime(2024, 3, 30, tzinfo=dt.UTC)
    times = [start + dt.timedelta(hours=hour, seconds=-n) for hour in range(72) for n in (1, 0)]
    if suffix != "csv":
        rng.shuffle(times)
    path, rows = tmp_path / f"all.{suffix}", {"n": list(range(len(times))), "ts": times}
    if suffix == "csv":
        write_csv(path, rows)
    elif suffix == "jsonl":
        path.write_text("\n".join(json.dumps({"n": n, "ts": str(t)}) for n, t in enumerate(times)))
    else:
        pq.write_table(pa.table(rows), path, row_group_size=40)
    expected = {}
    for n, time in enumerate(times):
        expected.setdefault(time.astimezone(ZoneInfo(zone)).date(), []).append(n)
    found = by_day(source(path, timezone=zone), piece_bytes=900)
    assert {day: each.column("n") for day, each in found.items()} == expected


def test_a_longer_export_changes_only_the_days_whose_rows_changed(tmp_path, monkeypatch):
    source_cache = SourceCache(load_spec(write_spec(tmp_path)).open_store())

    def digests(text):
        (tmp_path / "all.csv").write_text("n,ts,unused\n" + text)
        found = source(tmp_path / "all.csv", source_cache=source_cache).partitions(DAYS)
        return [each.files[0].digest for each in found.values()]

    first = digests("1,2024-03-29,a\n2,2024-03-30,a\n")
    second = digests("1,2024-03-29,b\n3,2024-03-30,a\nx,2024-03-31,a\n")
    assert (first[0] == second[0], first[1] == second[1], len(second)) == (True, False, 3)
    monkeypatch.setattr(day_index, "build", None)  # an unchanged file is not read again
    assert digests("1,2024-03-29,b\n3,2024-03-30,a\nx,2024-03-31,a\n") == second


def test_every_row_is_in_a_day_or_in_a_warning(tmp_path):
    path = tmp_path / "all.csv"
    path.write_text("n,ts\n1,2024-03-29\n2,soon\nx,2024-03-29\n3,\n4\n" + "5,2024-03-30\n" * 9)
    found = source(path)
    first, second = by_day(found).values()
    assert (first.lines, list(first.reasons), len(second.rows)) == ([2], [4], 9)
    (note,) = found.partitions(DAYS)[DAYS[0]].notes
    assert note.startswith("3 rows of all.csv can't be given a day from 'ts' (line 3: 'soon'")
    with pytest.raises(DataError, match="max_rejected"):
        source(path, max_rejected=0).partitions(DAYS)
    assert found.lacks(DAYS[2]).endswith("the latest is 2024-03-30")


def test_a_file_for_each_month(tmp_path):
    (tmp_path / "2024-03.csv").write_text("n,ts\n1,20240330\n2,20240331\n3,20240401\n")
    (tmp_path / "2024-04.csv").write_text("n,ts\n4,20240401\n5,20240329\n")
    found = source(tmp_path / "{date:%Y-%m}.csv", {"n": "int", "ts": "string"})
    assert [each.column("n") for each in by_day(found).values()] == [[1], [2, 3], [4, 5]]


def daily_files(folder, rows_of, **keys):
    """`rows_of` gives a file's rows by their numbers. Each day has ten."""
    for at, day in enumerate(DAYS):
        numbers = [n for n in rows_of(10 * at) if n >= 0]
        write_csv(folder / f"{day}.csv", {"n": numbers, "ts": [DAYS[n // 10] for n in numbers]})
    return [each.column("n") for each in by_day(source(folder / "{date}.csv", **keys)).values()]


def test_rows_that_come_late_are_read_on_the_day_that_they_come(tmp_path):
    found = daily_files(tmp_path, lambda first: range(first - 2, first + 8))
    assert (found[1], [*chain(*found)]) == (list(range(8, 18)), list(range(48)))


@pytest.mark.parametrize("overlap", [1, 10, 50])
def test_exports_that_repeat_earlier_rows_are_refused_until_the_spec_says_so(tmp_path, overlap):
    def rows_of(first):
        return range(first - overlap, first + 10)

    with pytest.raises(DataError, match=r"`source.other_days: skip`"):
        daily_files(tmp_path, rows_of)
    assert [*chain(*daily_files(tmp_path, rows_of, other_days="skip"))] == list(range(50))


def test_a_rewritten_file_is_noticed_and_a_touched_one_is_not(tmp_path):
    (path := tmp_path / "all.csv").write_text("n,ts\n1,2024-03-29\n")
    (partition,) = source(path).partitions(DAYS).values()
    path.write_text("n,ts\n1,2024-03-29\n")
    assert source(path).changed(partition.files) == []
    path.write_text("n,ts\n2,2024-03-29\n")
    assert source(path).changed(partition.files) == [str(path)]
    assert list(source(path).states(partition, None)) == [(str(path), "rewritten")]


def test_an_edited_image_changes_its_day_alone(tmp_path):
    source_cache = SourceCache(load_spec(write_spec(tmp_path)).open_store())
    (tmp_path / "all.csv").write_text("photo,ts\na.png,2024-03-29\nb.png,2024-03-30\n")

    def digests(**colours):
        for name, colour in colours.items():
            Image.new("RGB", (4, 4), colour).save(tmp_path / f"{name}.png")
        found = source(
            tmp_path / "all.csv", {"photo": "image"}, source_cache=source_cache
        ).partitions(DAYS)
        return [each.files[0].digest for each in found.values()]

    before, after = digests(a="red", b="red"), digests(b="blue")
    assert (before[0] == after[0], before[1] == after[1]) == (True, False)


def test_a_marker_elsewhere_may_have_the_name_of_the_export(tmp_path):
    for folder in ("data", "ready"):
        write_csv(tmp_path / folder / "all.csv", {"n": [1], "ts": DAYS[:1]})
    assert (
        list(by_day(source(tmp_path / "data/all.csv", ready_marker="../ready/all.csv"))) == DAYS[:1]
    )


@pytest.mark.slow
def test_a_new_night_ingests_one_day_of_the_export(tmp_path, run_pipeline):
    spec = write_spec(tmp_path, source={"path": "all.csv", "date_column": "ts"})
    for count, ingested in ((4, DAYS[:4]), (5, DAYS[4:])):
        days = [click_rows(day, 50) for day in DAYS[:count]]
        write_csv(tmp_path / "all.csv", {k: [v for d in days for v in d[k]] for k in days[0]})
        result = run_pipeline(spec, DAYS[count - 1], until="ingest")
        assert (ran(result, "ingest"), result.rows.read) == (list(map(str, ingested)), 200)

"""One suite over Delta Lake and Iceberg. TABLE_NIGHTS=publish takes every night to its end."""

import datetime as dt
import decimal
import functools
import json
import os
import shutil

import pyarrow as pa
import pytest

from pipeline_runtime.artifacts.rows import ROWS
from pipeline_runtime.artifacts.run_record import RunOptions
from pipeline_runtime.cli.init.draft import draft
from pipeline_runtime.errors import DataError, HeadraceError, SpecError
from pipeline_runtime.planning.plan import make_plan
from pipeline_runtime.runner.execute import execute
from pipeline_runtime.runner.processes.children import Children
from pipeline_runtime.runner.processes.context import Reporter
from pipeline_runtime.runner.start import start_run
from pipeline_runtime.sources.connectors import connect, shuffle, snapshots
from pipeline_runtime.sources.discovery.partitions import find_partitions
from pipeline_runtime.sources.discovery.source_cache import SourceCache
from pipeline_runtime.sources.preview import preview
from pipeline_runtime.sources.reader import read
from pipeline_runtime.spec import load_spec
from pipeline_runtime.spec.dates import days_between
from pipeline_runtime.spec.read_options import ReadOptions
from tests.sources.lakehouse import Delta, Iceberg
from tests.sources.readers import gather, read_partition
from tests.support.pipelines import click_rows, ran, record_sets, write_spec

DAYS = days_between(dt.date(2024, 3, 30), dt.date(2024, 4, 5))
UNTIL = os.environ.get("TABLE_NIGHTS", "ingest")


@pytest.fixture(params=[Delta, Iceberg])
def make(request, tmp_path):
    return lambda rows, **options: request.param(tmp_path, str(tmp_path), rows, **options)


@pytest.fixture
def source(tmp_path):
    def opened(table, /, columns=None, timezone="UTC", source_cache=None, **keys):
        keys = {"date_column": "day", **table.source, **keys}
        read_options = ReadOptions(
            source=keys, columns=columns or {"n": "int"}, timezone=timezone, folder=str(tmp_path)
        )
        return connect(read_options, source_cache)

    return opened


def numbered(*days, first=0, **others):
    return pa.table(
        {"n": range(first, first + len(days)), "day": [DAYS[d] for d in days], **others}
    )


def by_day(found, name="n"):
    each = found.partitions(DAYS).items()
    return {
        DAYS.index(d): sorted(read_partition(found.read_options, p).column(name), key=str)
        for d, p in each
    }


LAST_MOMENT = dt.datetime(2024, 3, 31, 23, 59, 59, 999_999)
TIMES = [dt.datetime(2024, 3, 31), LAST_MOMENT, dt.datetime(2024, 4, 1)]


@pytest.mark.parametrize(
    ("values", "keys"),
    [
        ([time.date() for time in TIMES], {}),
        (TIMES, {}),
        (
            [
                (t - dt.timedelta(hours=1 + bool(n))).replace(tzinfo=dt.UTC)
                for n, t in enumerate(TIMES)
            ],
            {},
        ),
        ([f"{time:%d/%m/%Y}" for time in TIMES], {"date_format": "%d/%m/%Y"}),
        ([20240331, 20240331, 20240401], {}),
    ],
    ids=["date", "local time", "instant", "text", "number"],
)
@pytest.mark.parametrize("partition_by", [None, ["day"]])
def test_days_come_from_a_column_of_any_type(make, source, values, keys, partition_by):
    table = make(pa.table({"n": [0, 1, 2], "day": values}), partition_by=partition_by)
    assert by_day(source(table, timezone="Europe/Paris", **keys)) == {1: [0, 1], 2: [2]}


def test_a_run_keeps_its_snapshot_while_the_table_changes(make, source):
    table = make(numbered(0, 0, 1))
    pinned = source(table)
    pinned.partitions(DAYS[:1])
    table.delete("n = 0")
    table.append(numbered(1, first=7))
    assert by_day(pinned) == {0: [0, 1], 1: [2]}
    assert by_day(source(table)) == {0: [1], 1: [2, 7]}
    (first,) = pinned.partitions(DAYS[:1]).values()
    assert [state for _, state in source(table).states(first, None)] == ["rewritten"]


def test_only_days_whose_files_changed_are_scanned(make, source, tmp_path, monkeypatch):
    table, source_cache = (
        make(numbered(0, 1), partition_by=["day"]),
        SourceCache(load_spec(write_spec(tmp_path)).open_store()),
    )
    source(table, source_cache=source_cache).partitions(DAYS)
    table.append(numbered(2, first=2))
    scanned, rows = [], snapshots._rows
    monkeypatch.setattr(snapshots, "_rows", lambda *a: scanned.append(a[2].day) or rows(*a))
    assert len(source(table, source_cache=source_cache).partitions(DAYS)) == 3
    assert scanned == [DAYS[2]]


def test_a_column_that_was_added_is_missing_in_older_rows(make, source):
    table = make(numbered(0))
    with pytest.raises(DataError, match=r"no column 'shop\.city'"):
        by_day(source(table, {"shop.city": "string"}))
    table.append(numbered(1, shop=[{"city": "Oslo"}]))
    assert by_day(source(table, {"shop.city": "string"}), "shop.city") == {0: [None], 1: ["Oslo"]}


def test_iceberg_follows_a_renamed_column_from_a_catalog_or_a_folder(tmp_path, source):
    table = Iceberg(tmp_path, str(tmp_path), numbered(0, 1))
    table.table.update_schema().rename_column("n", "count").commit()
    folder = {"path": table.table.location(), "catalog": None, "table": None}
    for keys in ({}, folder):
        assert by_day(source(table, {"count": "int"}, **keys), "count") == {0: [0], 1: [1]}


def test_delta_follows_deletion_vectors(tmp_path, source):
    table = Delta(
        tmp_path, str(tmp_path), numbered(0, 0, 0), **{"delta.enableDeletionVectors": "true"}
    )
    source_cache = SourceCache(load_spec(write_spec(tmp_path)).open_store())
    assert by_day(source(table, source_cache=source_cache)) == {0: [0, 1, 2]}
    table.mark_deleted(1)
    assert by_day(source(table, source_cache=source_cache)) == {0: [0, 2]}


def test_iceberg_follows_position_deletes_and_refuses_equality_deletes(tmp_path, source):
    table = Iceberg(tmp_path, str(tmp_path), numbered(0, 0, 0))
    source_cache = SourceCache(load_spec(write_spec(tmp_path)).open_store())
    assert by_day(source(table, source_cache=source_cache)) == {0: [0, 1, 2]}
    table.mark_deleted(1)
    assert by_day(source(table, source_cache=source_cache)) == {0: [0, 2]}
    table.mark_deleted(2, "EQUALITY_DELETES")
    with pytest.raises(DataError, match="equality deletes"):
        by_day(source(table, source_cache=source_cache))


def test_iceberg_keeps_the_users_own_file_io_and_leaves_other_schemes_to_arrow(
    tmp_path, source, monkeypatch
):
    from pyiceberg.io.pyarrow import PyArrowFile, PyArrowFileIO

    from pipeline_runtime.sources.connectors.iceberg import IcebergSnapshot

    read_options = source(Iceberg(tmp_path, str(tmp_path), numbered(0))).read_options
    default = IcebergSnapshot(read_options)._table.io
    opened = []
    with monkeypatch.context() as patch:  # none of these file systems runs here
        patch.setattr(PyArrowFileIO, "_initialize_fs", lambda _, *where: opened.append(where[0]))
        for scheme in ("hdfs", "oss", "wasbs"):
            assert isinstance(default.new_input(f"{scheme}://lake/file"), PyArrowFile)
    assert opened == ["hdfs", "oss", "wasbs"]
    monkeypatch.setenv("PYICEBERG_CATALOG__LAKE__PY_IO_IMPL", "pyiceberg.io.pyarrow.PyArrowFileIO")
    assert type(IcebergSnapshot(read_options)._table.io) is PyArrowFileIO


def test_deltas_type_widening_is_refused_by_name(tmp_path, source):
    table, features = Delta(tmp_path, str(tmp_path), numbered(0)), ["typeWidening"]
    protocol = {"minReaderVersion": 3, "minWriterVersion": 7}
    protocol |= {"readerFeatures": features, "writerFeatures": features}
    (tmp_path / f"delta/_delta_log/{1:020}.json").write_text(json.dumps({"protocol": protocol}))
    with pytest.raises(DataError, match=r"(?i)can't read.*typeWidening"):
        by_day(source(table))


def test_delta_follows_mapped_columns(tmp_path, source):
    table = Delta(tmp_path, str(tmp_path), numbered(0, 1), **{"delta.columnMapping.mode": "name"})
    assert by_day(source(table)) == {0: [0], 1: [1]}


def test_rows_without_a_day_are_counted(make, source):
    table = make(pa.table({"n": range(4), "day": [*DAYS[:3], None]}))
    assert source(table).partitions(DAYS)[DAYS[0]].notes[0].startswith("1 row of the table")
    with pytest.raises(DataError, match="max_rejected"):
        source(table, max_rejected=0).partitions(DAYS)


def test_a_day_that_is_sorted_on_disk_has_the_same_order(make, source, monkeypatch):
    found = source(make(numbered(*[0] * 500)))
    (partition,) = found.partitions(DAYS).values()
    whole = read_partition(found.read_options, partition)
    monkeypatch.setattr(shuffle, "RANGE_BYTES", 1000)
    assert read_partition(found.read_options, partition) == whole
    assert whole.lines == list(range(1, 501))


@pytest.mark.parametrize("partition_by", [None, ["day"]])
@pytest.mark.parametrize("date_column", ["day", "at", "text"])
def test_many_workers_read_a_day_as_one_does(
    make, source, monkeypatch, tmp_path, partition_by, date_column
):
    def rows(first):
        days = [n % 2 for n in range(40)]
        times = [dt.datetime.combine(DAYS[d], dt.time(7), dt.UTC) for d in days]
        price = [decimal.Decimal("1.25"), None] * 20
        others = {"tags": [["a", "b"], []] * 20, "shop": [{"city": "Oslo"}] * 40, "price": price}
        return numbered(*days, first=first, at=times, text=[str(DAYS[d]) for d in days], **others)

    table = make(rows(0).drop_columns("shop"), partition_by=partition_by)
    table.append(rows(100))
    table.append(rows(200))
    columns = {"n": "int", "at": "timestamp", "tags": "list<string>", "shop.city": "string"}
    opened = functools.partial(source, table, columns | {"price": "float"}, date_column=date_column)
    found = opened()
    partition = found.partitions(DAYS)[DAYS[0]]
    whole = read_partition(found.read_options, partition)

    monkeypatch.setattr(snapshots, "_BYTES_PER_SHARE", 100)
    monkeypatch.setattr(shuffle, "RANGE_BYTES", 1000)
    assert opened().partitions(DAYS)[DAYS[0]] == partition
    scans = found.spills(partition.files[0], str(tmp_path / "spills"))
    spills = [spill for scan in scans for spill in scan()]
    pieces = shuffle.pieces(spills, partition.files[0], found.source.kind)
    assert (len(scans), len(pieces), len(whole.rows)) == (3, 5, 60)
    assert (
        gather(found.read_options, (b for p in pieces for b in read(found.read_options, p)))
        == whole
    )


def test_an_absent_or_replaced_table_is_named(tmp_path, source):
    table = Delta(tmp_path, str(tmp_path), numbered(0))
    found = source(table)
    (partition,) = found.partitions(DAYS).values()
    shutil.rmtree(tmp_path / "delta")
    for kind in ("delta", "iceberg"):
        with pytest.raises(SpecError, match=r"There is no \w+ table"):
            source(table, format=kind).partitions(DAYS)
    Delta(tmp_path, str(tmp_path), numbered(0, first=5))
    with pytest.raises(HeadraceError, match="replaced during the run"):
        read_partition(found.read_options, partition)


def test_init_drafts_a_table_from_its_folder(make, tmp_path):
    table = make(pa.table(click_rows(DAYS[0], 200)))
    table.delete("category = 'toys'")
    path = tmp_path / "drafted.yaml"
    folder = table.source.get("path") or table.table.location()
    path.write_text(draft(folder, "click", str(path), "shop").text)
    assert "add date_column: ts" in path.read_text()
    shown = []
    preview(load_spec(path), output=shown.append, warn=pytest.fail)
    assert ("books" in "".join(shown), "toys" in "".join(shown)) == (True, False)


def day_of_clicks(number):
    return pa.table(
        {**click_rows(DAYS[number], 150), "n": range(1000 * number, 1000 * number + 150)}
    )


def stored(spec, store, date):
    """The typed rows of each day, as the store holds them."""
    store = spec.open_store(store)
    plan = make_plan(spec, date, find_partitions(spec, date, store), store)
    found = [store.get(ROWS, each.rows.fingerprint) for each in plan.ingests]
    sums = [[(file.size, file.crc32) for file in each.manifest.files] for each in found]
    return sums, plan.model.fingerprint


@pytest.fixture(scope="module")
def run_pipeline(s3):
    """With children that start after the S3 server, and so are pointed at it."""

    def run(spec, date, until, store=None):
        options = RunOptions(date=date, until=until)
        return execute(start_run(spec, spec.open_store(store), options, Reporter(), children))

    with Children(keep=True) as children:
        yield run


@pytest.mark.slow
@pytest.mark.parametrize("place", ["s3", "disk"])
@pytest.mark.parametrize("kind", [Delta, Iceberg])
def test_each_night_equals_a_rebuild(kind, place, tmp_path, s3, run_pipeline):
    root = f"{s3.bucket}/{tmp_path.name}" if place == "s3" else str(tmp_path)
    table = kind(tmp_path, root, pa.concat_tables(map(day_of_clicks, range(4))))
    keys = {"training": {"epochs": 1}}
    spec = load_spec(write_spec(tmp_path, source={**table.source, "date_column": "ts"}, **keys))
    nights = [
        (lambda: None, 3, [0, 1, 2, 3], 600),
        (lambda: table.append(day_of_clicks(4)), 4, [4], 600),
        (lambda: table.update("n = 2007", "price", 1.25), 4, [2], 600),
        (lambda: (table.delete("n = 3007"), table.append(day_of_clicks(5))), 5, [3, 5], 599),
        (table.compact, 5, [], 599),
    ]
    for number, (commit, day, redone, rows) in enumerate(nights):
        commit()
        result, fresh = run_pipeline(spec, DAYS[day], until=UNTIL), str(tmp_path / str(number))
        assert (ran(result, "ingest"), result.rows.read) == ([str(DAYS[n]) for n in redone], rows)
        until = "ingest" if UNTIL == "ingest" else "materialize"
        rebuilt = run_pipeline(spec, DAYS[day], until=until, store=fresh)
        assert stored(spec, None, DAYS[day]) == stored(spec, fresh, DAYS[day])
        assert UNTIL == "ingest" or record_sets(result) == record_sets(rebuilt)
        assert bool(ran(result, "train")) == bool(redone and UNTIL == "publish")

"""One suite over SQLite, and a real PostgreSQL and MariaDB."""

import datetime as dt
import glob
import os
import pickle
import pwd
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest
import sqlalchemy as sa

from pipeline_runtime.artifacts.partitions import Partition
from pipeline_runtime.cli.init.draft import draft
from pipeline_runtime.errors import DataError, HeadraceError, SpecError
from pipeline_runtime.sources.connectors import connect, sql
from pipeline_runtime.sources.discovery.partitions import find_partitions
from pipeline_runtime.sources.pieces import Span
from pipeline_runtime.sources.reader import ReadOptions, cut, read
from pipeline_runtime.spec import load_spec
from tests.sources.readers import gather, read_path
from tests.support.pipelines import write_spec
from tests.support.services import free_ports, wait_for

DAY, PASSWORD = dt.date(2024, 3, 31), "not-for-logs"
DAILY = "SELECT * FROM sales WHERE ts >= :start AND ts < :end"
COLUMNS = {"id": "int", "ts": "timestamp", "price": "float", "note": "string"}


@pytest.fixture(scope="module")
def postgres():
    """The URL of a server of our own, on loopback."""
    found = [*sorted(glob.glob("/usr/lib/postgresql/*/bin/initdb"))[-1:], shutil.which("initdb")]
    if not found[0]:
        pytest.skip("PostgreSQL is not installed")
    programs = Path(found[0]).parent
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    # pytest's own folders are closed to other users, and PostgreSQL refuses to run as root.
    with tempfile.TemporaryDirectory(prefix="headrace-pg-") as folder:
        user = {}
        if os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            user = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            os.chown(folder, nobody.pw_uid, nobody.pw_gid)
        Path(folder, "password").write_text(PASSWORD)
        Path(folder, "password").chmod(0o644)

        def run(program, *arguments):
            command = [programs / program, "-D", "data", *arguments]
            subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL, **user)

        login = ["-U", "tester", "-A", "scram-sha-256", "--pwfile=password"]
        run("initdb", *login, "-E", "UTF8", "--no-locale", "--no-sync")
        options = f"-h 127.0.0.1 -p {port} -c unix_socket_directories= -c fsync=off"
        run("pg_ctl", "-o", options, "-l", "log", "-w", "-t", "180", "start")
        try:
            yield f"postgresql://tester:{PASSWORD}@127.0.0.1:{port}/postgres"
        finally:
            run("pg_ctl", "-m", "immediate", "stop")


@pytest.fixture(scope="module")
def mariadb(tmp_path_factory):
    """The same. It knows one zone by name."""
    program = shutil.which("mariadbd", path=f"{os.environ['PATH']}:/usr/sbin")
    if not (program and shutil.which("my_print_defaults")):
        pytest.skip("MariaDB is not installed")
    folder, (port,) = tmp_path_factory.mktemp("mariadb"), free_ports(1)
    options = [
        "--no-defaults",
        f"--datadir={folder}",
        f"--user={pwd.getpwuid(os.geteuid()).pw_name}",
    ]
    options += ["--innodb-log-file-size=4M", "--innodb-flush-method=nosync"]
    subprocess.run(["mariadb-install-db", *options], check=True, capture_output=True)
    (folder / "init.sql").write_text(
        f"CREATE USER tester@localhost IDENTIFIED BY '{PASSWORD}';\n"
        "GRANT ALL ON test.* TO tester@localhost;\n"
        "INSERT INTO mysql.time_zone VALUES (1, 'N');\n"
        "INSERT INTO mysql.time_zone_name VALUES ('Europe/Paris', 1);\n"
        "INSERT INTO mysql.time_zone_transition_type VALUES "
        "(1, 0, 3600, 0, ''), (1, 1, 7200, 1, '');\n"
        "INSERT INTO mysql.time_zone_transition VALUES (1, 1698541200, 0), (1, 1711846800, 1);\n"
    )
    options += ["--bind-address=127.0.0.1", f"--port={port}", "--socket=socket"]
    options += [f"--init-file={folder}/init.sql", "--default-time-zone=+00:00"]
    with subprocess.Popen([program, *options], stderr=subprocess.DEVNULL) as server:
        try:
            wait_for(lambda: socket.create_connection(("127.0.0.1", port)).close() or 1, "MariaDB")
            yield f"mysql+pymysql://tester:{PASSWORD}@127.0.0.1:{port}/test"
        finally:
            server.kill()


class Database:
    def __init__(self, folder, url):
        self.folder, self.url = folder, url
        own = url.replace("postgresql:", "postgresql+psycopg:").replace("///", f"///{folder}/")
        self._engine = sa.create_engine(own, poolclass=sa.NullPool)
        self.execute("DROP TABLE IF EXISTS sales")
        time = "DATETIME" if url.startswith("mysql") else "TIMESTAMP"
        self.execute(f"CREATE TABLE sales (id BIGINT, ts {time}, price NUMERIC(9, 2), note TEXT)")
        self.execute(
            "INSERT INTO sales VALUES (1, '2024-03-30 23:59:59', 1, 'before'), "
            "(9007199254740993, '2024-03-31 00:00:00', 2.5, '007'), "
            "(NULL, '2024-03-31T23:59:59', 3, ''), (4, '2024-04-01 00:00:00', NULL, 'after')"
        )

    def execute(self, statement):
        with self._engine.begin() as connection:
            connection.exec_driver_sql(statement)

    def spec(self, query=DAILY, columns=COLUMNS, url=None, **keys):
        keys |= {"window": None, "split": None, "features": {"id": {"op": "hash"}}}
        source = {"url": url or self.url, "query": query}
        label = {"column": "price", "task": "regression"}
        return load_spec(
            write_spec(self.folder, source=source, columns=columns, label=label, **keys)
        )


def identify(spec, day):
    found = connect(ReadOptions.of(spec)).partitions([day or DAY])
    return found[day or DAY].files[0] if found else None


def rows_of(spec, file):
    read_options = pickle.loads(pickle.dumps(ReadOptions.of(spec)))
    (piece,) = cut(read_options, Partition(key="day", files=(file,)))
    return gather(read_options, read(read_options, piece))


SERVERS = [pytest.param(name, marks=pytest.mark.slow) for name in ("postgres", "mariadb")]


@pytest.fixture(params=["sqlite", *SERVERS])
def database(request, tmp_path):
    is_sqlite = request.param == "sqlite"
    url = "sqlite:///shop.db" if is_sqlite else request.getfixturevalue(request.param)
    return Database(tmp_path, url)


def test_a_day_is_bound_in_the_specs_zone(database):
    spec = database.spec(timezone="Europe/Paris")  # this day has 23 hours there
    first, last = (dt.datetime(2024, 3, *t, tzinfo=dt.UTC) for t in ((30, 23), (31, 21, 59, 59)))
    assert rows_of(spec, identify(spec, DAY)).rows == [
        {"id": 2**53 + 1, "ts": first, "price": 2.5, "note": "007"},
        {"id": None, "ts": last, "price": 3.0, "note": None},
    ]
    assert identify(spec, dt.date(2020, 1, 1)) is None


def test_the_digest_follows_the_days_rows_but_not_their_order(database):
    before = identify(database.spec(), DAY)
    assert identify(database.spec(f"{DAILY} ORDER BY price DESC;"), DAY) == before
    database.execute("UPDATE sales SET note = 'x' WHERE id = 4")
    assert identify(database.spec(), DAY) == before
    database.execute("INSERT INTO sales SELECT * FROM sales WHERE price = 3")
    assert identify(database.spec(), DAY).digest != before.digest
    assert PASSWORD not in before.model_dump_json()
    with pytest.raises(HeadraceError, match="changed while the run"):
        rows_of(database.spec(), before)


@pytest.mark.parametrize(
    ("where", "why"),
    [
        ("ts >= :start", "only :start"),
        ("NOT ts < :start", "only :start"),
        ("ts < :end", "only :end"),
        ("date(ts) BETWEEN date(:start) AND date(:end)", "includes :end"),
    ],
)
def test_a_query_that_gives_a_row_for_several_days_is_refused(database, where, why):
    spec = database.spec(f"SELECT * FROM sales WHERE {where}")
    with pytest.raises(SpecError, match=why):
        find_partitions(spec, DAY, spec.open_store())


def test_one_bound_is_enough_where_it_names_the_day(database):
    spec = database.spec("SELECT * FROM sales WHERE date(ts) = date(:start)")
    found = find_partitions(spec, DAY, spec.open_store())
    assert [len(rows_of(spec, each.files[0]).rows) for each in found] == [1, 2]


def test_rows_are_streamed(database):
    counting = "WITH RECURSIVE n(id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM n) "
    query = counting + "SELECT id, 1 AS price FROM n"
    if database.url.startswith("mysql"):  # it would take years to read the rest
        query = "SELECT seq AS id, 1 AS price FROM seq_1_to_1000000000000000"
    spec = database.spec(query, {"id": "int", "price": "float"})
    endless = sql.read(ReadOptions.of(spec), Span(sql.query_file(None), chunk_bytes=10_000))
    assert next(endless).lines[-1] + 1 == next(endless).columns["id"][0].as_py()
    endless.close()


def test_colons_and_percent_signs_in_a_query_stay_text(database):
    spec = database.spec("SELECT id, ts, price, 'a :b 5%' AS note FROM sales WHERE note LIKE 'af%'")
    assert rows_of(spec, identify(spec, None)).column("note") == ["a :b 5%"]


def test_a_bound_in_a_comment_or_in_quotes_is_none(database):
    query = "SELECT id, ts, price, ':end' AS note -- from :start on\nFROM sales /* it's :end */"
    spec = database.spec(query)
    assert not spec.source.is_dated
    assert rows_of(spec, identify(spec, None)).column("note") == [":end"] * 4
    dated = database.spec(f"{query} WHERE ts >= :start AND ts < :end -- not ts <= :end")
    assert len(find_partitions(dated, DAY, dated.open_store())) == 2


def test_bigquery_is_given_instants(tmp_path):
    read_options = ReadOptions.of(Database(tmp_path, "sqlite:///a.db").spec(timezone="Asia/Tokyo"))
    start, _ = sql._bounds(read_options, DAY, 1, "bigquery")
    assert start == dt.datetime(2024, 3, 30, 15, tzinfo=dt.UTC)


@pytest.mark.slow
@pytest.mark.parametrize("timezone", ["Europe/Paris", "Asia/Tokyo", "UTC"])
def test_mariadbs_instants_are_read_in_the_specs_zone(mariadb, tmp_path, timezone):
    database = Database(tmp_path, mariadb)
    database.execute("ALTER TABLE sales MODIFY ts TIMESTAMP")  # the server's own zone is UTC
    spec, last = database.spec(timezone=timezone), dt.datetime(2024, 3, 30, 23, 59, 59, 0, dt.UTC)
    times = rows_of(spec, identify(spec, DAY)).column("ts")
    seconds = [(each - last).total_seconds() for each in times]
    assert seconds == ([1, 86_400] if timezone == "UTC" else [0, 1])
    with pytest.raises(SpecError, match="Load its time zone tables"):
        identify(database.spec(timezone="America/New_York"), DAY)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("query", "status", "message"),
    [
        ("SELECT prise FROM sales", 2, "Unknown column.*Check `source.query`"),
        ("SET STATEMENT max_statement_time=0.01 FOR SELECT SLEEP(1) FROM sales", 1, "Run again"),
        ("KILL CONNECTION_ID()", 1, "Run again"),
    ],
)
def test_only_a_passing_fault_says_to_run_again(mariadb, tmp_path, query, status, message):
    with pytest.raises(HeadraceError, match=message) as failed:
        connect(ReadOptions.of(Database(tmp_path, mariadb).spec(query))).lacks(None)
    assert failed.value.exit_status == status


@pytest.mark.slow
def test_postgresqls_infinity_is_missing_and_a_far_year_rejects_its_row(postgres, tmp_path):
    database = Database(tmp_path, postgres)
    database.execute(
        "UPDATE sales SET ts = CASE id WHEN 1 THEN 'infinity' WHEN 4 THEN '20000-01-01' ELSE ts END"
    )
    spec = database.spec("SELECT * FROM sales ORDER BY id")
    found = rows_of(spec, identify(spec, None))
    assert ([ts and ts.day for ts in found.column("ts")], list(found.reasons)) == (
        [None, 31, 31],
        [2],
    )


@pytest.mark.parametrize("query", ["SELECT * FROM nowhere", "DELETE FROM sales RETURNING *"])
def test_a_bad_or_writing_query_is_a_spec_error(database, query):
    with pytest.raises(SpecError, match=r"`source\.query`"):
        identify(database.spec(query), None)
    assert identify(database.spec(), DAY)


def test_an_absent_column_is_refused(database):
    with pytest.raises(DataError, match="no column 'note'"):
        identify(database.spec("SELECT id, ts, price FROM sales"), None)


def test_init_drafts_from_a_query_and_leaves_the_password_out(database, monkeypatch):
    monkeypatch.chdir(database.folder)
    monkeypatch.setenv("DATABASE_URL", database.url)
    path = database.folder / "drafted.yaml"
    path.write_text(draft(database.url, "price", str(path), "shop", "SELECT * FROM sales").text)
    assert PASSWORD not in path.read_text()
    spec = load_spec(path)
    assert len(rows_of(spec, identify(spec, None)).rows) == 4


@pytest.mark.slow
def test_postgresqls_own_types(postgres, tmp_path):
    query = (
        "SELECT 1 AS id, 'NaN'::numeric AS price, :start::timestamptz AS ts, "
        "ARRAY[1, NULL] AS list, '[\"a\"]'::jsonb AS tags, true AS flag, md5('')::uuid AS key"
    )
    columns = {"list": "list<int>", "tags": "list<string>", "flag": "bool", "key": "string"}
    columns |= {"id": "int", "price": "float", "ts": "timestamp"}
    spec = Database(tmp_path, postgres).spec(query, columns, timezone="Asia/Tokyo")
    (row,) = rows_of(spec, identify(spec, DAY)).rows
    key, start = "d41d8cd9-8f00-b204-e980-0998ecf8427e", dt.datetime(2024, 3, 30, 15, tzinfo=dt.UTC)
    assert list(row.values()) == [[1, None], ["a"], True, key, 1, None, start]


@pytest.mark.slow
def test_a_failed_login_does_not_show_the_password(postgres, tmp_path):
    spec = Database(tmp_path, postgres).spec(url=postgres.replace(PASSWORD, "wrong-one"))
    with pytest.raises(HeadraceError, match="Can't connect") as caught:
        identify(spec, DAY)
    assert "wrong-one" not in str(caught.value)


def test_sqlite_columns_of_mixed_types_and_a_missing_file(tmp_path):
    database = Database(tmp_path, "sqlite:///shop.db")
    database.execute("UPDATE sales SET id = 'four' WHERE id = 4")
    spec = database.spec("SELECT * FROM sales")
    result = rows_of(spec, identify(spec, None))
    assert (result.column("id"), list(result.reasons)) == ([1, 2**53 + 1, None], [4])
    with pytest.raises(SpecError, match="no SQLite database"):
        identify(database.spec(url="sqlite:///typo.db"), DAY)
    assert not (tmp_path / "typo.db").exists()


def test_the_four_forms_of_the_flight_summary_are_equal(shared, tmp_path):
    folder = shared / "data/flight_summary"
    columns = {"DEST_COUNTRY_NAME": "string", "ORIGIN_COUNTRY_NAME": "string", "count": "int"}
    forms = [
        read_path(folder / k / f"2010-summary.{k}", columns) for k in ("csv", "json", "parquet")
    ]
    source = {"url": f"sqlite:///{folder}/jdbc/my-sqlite.db", "query": "SELECT * FROM flight_info"}
    read_options = ReadOptions(source=source, columns=columns)
    (piece,) = cut(read_options, Partition(key="all", files=(sql.query_file(None),)))
    forms.append(gather(read_options, read(read_options, piece)))
    rows = [sorted(tuple(row.values()) for row in form.rows) for form in forms]
    assert len(rows[0]) == 255
    assert rows[1:] == [rows[0]] * 3

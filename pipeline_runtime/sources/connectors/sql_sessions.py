"""What each database needs, so that a query reads only, and takes times in the spec's zone."""

import contextlib
import datetime as dt
from collections.abc import Iterator
from typing import Any
from zoneinfo import ZoneInfo

import sqlalchemy as sa

from pipeline_runtime.errors import SpecError

# These take a time with a zone as an instant. BigQuery would type any other as a DATETIME.
TAKE_INSTANTS = ("postgresql", "bigquery")
_UNKNOWN_ZONE = 1298  # MySQL's error


def _postgresql(connection: sa.Connection, timezone: str) -> None:
    connection.execute(sa.text("SET TRANSACTION READ ONLY"))
    connection.execute(sa.text("SELECT set_config('TimeZone', :zone, true)"), {"zone": timezone})
    if connection.engine.driver == "psycopg":
        _take_any_time(connection.connection.driver_connection)


def _take_any_time(connection: Any) -> None:
    """psycopg fails a whole query for one time that Python can't hold."""
    import psycopg.adapt

    class Loader(psycopg.adapt.Loader):
        def __init__(self, oid: int, context: Any = None) -> None:
            usual: Any = psycopg.adapters.get_loader(oid, self.format)
            self._usual = usual(oid, context)

        def load(self, data: Any) -> Any:
            try:
                return self._usual.load(data)
            except psycopg.DataError:  # as text, it rejects its own row
                return None if bytes(data).endswith(b"infinity") else bytes(data).decode()

    for name in ("date", "timestamp", "timestamptz"):
        connection.adapters.register_loader(name, Loader)


def _only_offset(timezone: str) -> str:
    """For a server that knows no zones by name."""
    zone, years = ZoneInfo(timezone), range(1990, dt.date.today().year + 1)
    offsets = {f"{dt.datetime(y, month, 1, tzinfo=zone):%z}" for y in years for month in (1, 7)}
    if len(offsets) > 1:
        raise SpecError(
            f"The database does not know the zone {timezone}, so its TIMESTAMP columns can't be "
            "read in it. Load its time zone tables (mysql_tzinfo_to_sql), or change `timezone`."
        )
    return f"{min(offsets)[:3]}:{min(offsets)[3:]}"


def _mysql(connection: sa.Connection, timezone: str) -> None:
    set_zone = sa.text("SET time_zone = :zone")
    try:
        connection.execute(set_zone, {"zone": timezone})
    except sa.exc.DBAPIError as error:
        if not error.orig or error.orig.args[0] != _UNKNOWN_ZONE:
            raise
        connection.execute(set_zone, {"zone": _only_offset(timezone)})
    connection.execute(sa.text("SET SESSION TRANSACTION READ ONLY"))


def _stop_mysql(connection: sa.Connection, cursor: Any) -> None:
    """To close a stream, MySQL's drivers read all the rest of it."""
    driver: Any = connection.connection.driver_connection
    with contextlib.suppress(sa.exc.DBAPIError), connection.engine.connect() as other:
        other.execute(sa.text(f"KILL QUERY {driver.thread_id():d}"))
    with contextlib.suppress(driver.Error):  # it says that the query was interrupted
        cursor.close()


@contextlib.contextmanager
def stream(
    connection: sa.Connection, query: str, parameters: dict[str, Any], timezone: str
) -> Iterator[sa.CursorResult[Any]]:
    is_mysql = connection.engine.name in ("mysql", "mariadb")
    if is_mysql:
        _mysql(connection, timezone)
    elif connection.engine.name == "postgresql":
        _postgresql(connection, timezone)
    streamed = connection.execution_options(stream_results=True)
    with streamed.execute(sa.text(query), parameters) as result:
        try:
            yield result
        finally:
            if is_mysql and result.cursor and not connection.invalidated:
                _stop_mysql(connection, result.cursor)

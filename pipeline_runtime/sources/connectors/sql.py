"""Reads a SQL query, a day at a time, as a stream."""

import contextlib
import datetime as dt
import hashlib
import os
import re
import sqlite3
from collections.abc import Iterator, Sequence
from typing import Any
from urllib.parse import quote

import sqlalchemy as sa

from pipeline_runtime.artifacts.partitions import UNDATED, InputFile, Partition, Selection
from pipeline_runtime.errors import HeadraceError, SpecError
from pipeline_runtime.secrets import MASK, redact
from pipeline_runtime.sources.connectors import Connector, Day, partition_of, sql_sessions
from pipeline_runtime.sources.parsing import names
from pipeline_runtime.sources.parsing.arrow_types import from_python
from pipeline_runtime.sources.pieces import PIECE_BYTES, RawBatch, Span, numbered
from pipeline_runtime.sources.scans import Scan
from pipeline_runtime.spec.date_formats import EPOCHS, PER_SECOND
from pipeline_runtime.spec.dates import day_before, day_bounds
from pipeline_runtime.spec.queries import BOUND, code_of
from pipeline_runtime.spec.read_options import ReadOptions

_FIRST_FETCH = 200  # rows. Their size then sets how many are fetched at once
_MOST_ROWS = 50_000  # in one fetch
_CONNECT_SECONDS = 15
_PARAMETER = re.compile(r"(?<![:\w\\]):\w+")  # to SQLAlchemy, even in a comment or in quotes
_INCLUSIVE = re.compile(r"(<=|\bAND)\s*(\w*\(\s*)?:end\b|:end\s*>=", re.IGNORECASE)
_FAR = {"start": dt.date(1900, 1, 2), "end": dt.date(2200, 1, 1)}  # days beyond any data
_MYSQL_QUERY_ERRORS = (1052, 1054, 1055, 1064, 1111, 1140, 1146, 1241, 1305, 1792)


def query_file(day: dt.date | None, size: int = 0, digest: str = "") -> InputFile:
    """What stands for a day's rows where other sources have a file."""
    name = f"query for {day}" if day else "query"
    path, rows = f"sql:{day or UNDATED}", Selection(day=day)
    return InputFile(path=path, name=name, size=size, digest=digest, selection=rows)


def _engine(read_options: ReadOptions) -> sa.Engine:
    assert read_options.source.url
    text = re.sub(
        r"^postgres(ql)?://", "postgresql+psycopg://", read_options.source.url.get_secret_value()
    )
    try:
        url = sa.make_url(text)
    except (sa.exc.ArgumentError, ValueError):
        raise SpecError(
            "`source.url` is not a database URL. Write it as sqlite:///data.db or "
            "postgresql://USER:${PASSWORD}@HOST/DATABASE."
        ) from None
    options: dict[str, Any] = {}
    if url.get_backend_name() == "sqlite":
        path = os.path.join(read_options.folder, os.path.expanduser(url.database or ""))
        if not os.path.isfile(path):
            raise SpecError(f"There is no SQLite database at {path}. Check `source.url`.")
        options["creator"] = lambda: _sqlite(path)
    elif url.get_backend_name() == "postgresql" and "connect_timeout" not in url.query:
        options["connect_args"] = {"connect_timeout": _CONNECT_SECONDS}
    try:
        return sa.create_engine(url, poolclass=sa.NullPool, **options)
    except (ImportError, sa.exc.NoSuchModuleError) as error:
        fix = "Headrace's `postgres` extra" if "psycopg" in url.drivername else "its driver"
        raise SpecError(
            f"Can't open {url.drivername} databases ({error}). Install {fix}."
        ) from None


def _sqlite(path: str) -> sqlite3.Connection:
    connection = sqlite3.connect(f"file:{quote(path)}?mode=ro", uri=True, check_same_thread=False)
    connection.text_factory = lambda data: data.decode(errors="surrogateescape")
    return connection


def _bounds(read_options: ReadOptions, day: dt.date, days: int, dialect: str) -> list[Any]:
    bounds = [day_bounds(day + dt.timedelta(n), read_options.timezone)[0] for n in (0, days)]
    if unit := EPOCHS.get(read_options.source.date_format or ""):
        return [int(each.timestamp()) * PER_SECOND[unit] for each in bounds]
    if dialect == "sqlite":  # a bare date sorts before that day's times, with a T or a space
        return [each.date().isoformat() for each in bounds]
    return [
        each if dialect in sql_sessions.TAKE_INSTANTS else each.replace(tzinfo=None)
        for each in bounds
    ]


def _escaped(query: str) -> str:
    """With the day's bounds as its only parameters."""
    code = code_of(query)

    def written(found: re.Match[str]) -> str:
        if not BOUND.match(code, found.start()):
            return f"\\{found[0]}"
        return f"({found[0]})" if query.startswith("::", found.end()) else found[0]

    return _PARAMETER.sub(written, query)


def _explained(error: Exception, read_options: ReadOptions) -> str:
    assert read_options.source.url
    text = str(getattr(error, "orig", None) or error).strip().split("\n")[0]
    password = sa.make_url(read_options.source.url.get_secret_value()).password
    return redact(text.replace(password, MASK) if password else text)


@contextlib.contextmanager
def _result(
    read_options: ReadOptions, file: InputFile, days: int = 1
) -> Iterator[sa.CursorResult[Any]]:
    engine, day = _engine(read_options), file.selection.day if file.selection else None
    query = _escaped((read_options.source.query or "").strip().rstrip(";"))
    parameters = {}
    if day:
        bounds = _bounds(read_options, day, days, engine.name)
        parameters = dict(zip(("start", "end"), bounds, strict=True))
    try:
        connection = engine.connect()
    except sa.exc.SQLAlchemyError as error:
        raise HeadraceError(
            f"Can't connect to the database: {_explained(error, read_options)}. Check `source.url`."
        ) from None
    try:
        zone = read_options.timezone
        with connection, sql_sessions.stream(connection, query, parameters, zone) as result:
            yield result
    except sa.exc.SQLAlchemyError as error:
        cause = _explained(error, read_options)
        lost = getattr(error, "connection_invalidated", False) or "is locked" in cause
        # SQLite, and MySQL's drivers, also call a mistake in the query an operational error.
        code = next(iter(getattr(getattr(error, "orig", None), "args", ())), None)
        is_mistake = engine.name == "sqlite" or code in _MYSQL_QUERY_ERRORS
        if lost or (isinstance(error, sa.exc.OperationalError) and not is_mistake):
            raise HeadraceError(f"The database failed: {cause}. Run again.") from None
        raise SpecError(f"The query failed: {cause}. Check `source.query`.") from None


class _Tally:
    """A digest of rows that does not depend on their order."""

    def __init__(self) -> None:
        self.rows = self.size = self._sum = 0

    def add(self, columns: Sequence[Sequence[Any]]) -> None:
        texts = [repr(row).encode() for row in zip(*columns, strict=True)]
        self._sum += sum(int.from_bytes(hashlib.sha256(text).digest()) for text in texts)
        self.rows += len(texts)
        self.size += sum(map(len, texts))

    @property
    def digest(self) -> str:
        return hashlib.sha256(f"{self.rows} {self._sum}".encode()).hexdigest()


def _fetched(
    read_options: ReadOptions, span: Span, tally: _Tally
) -> Iterator[dict[str, tuple[Any, ...]]]:
    with _result(read_options, span.file) as result:
        places = names.locate(read_options, list(result.keys()), span.file)
        count = _FIRST_FETCH
        while rows := result.fetchmany(count):
            every = list(zip(*rows, strict=True))
            columns = {name: every[at] for name, at in sorted(places.items())}
            tally.add(list(columns.values()))
            yield columns
            # Python's objects take several times the room of their text.
            count = max(1, min(span.chunk_bytes // 4 * tally.rows // tally.size, _MOST_ROWS))


def _digested(read_options: ReadOptions, day: Day) -> Partition | None:
    tally = _Tally()
    for _ in _fetched(read_options, Span(query_file(day)), tally):
        pass
    return partition_of(day, [query_file(day, tally.size, tally.digest)]) if tally.rows else None


class Query(Connector):
    def find(self, days: Sequence[Day]) -> list[Partition | None]:
        scans = [Scan(_digested, (self.read_options, day), PIECE_BYTES) for day in days]
        return self.source_cache.scanner.run(scans, Partition | None)  # type: ignore[arg-type]

    def _has_rows(self, first: Day, days: int = 1) -> bool:
        with _result(self.read_options, query_file(first), days) as result:
            return result.fetchone() is not None

    def lacks(self, day: dt.date) -> str | None:
        return None if self._has_rows(self.own(day)) else "the query gives no rows"

    def peek(self, day: Day) -> Partition:
        day = self.own(day or day_before(dt.datetime.now(dt.UTC), self.read_options.timezone))
        return partition_of(day, [query_file(day)])

    def require_separate_days(self, days: Sequence[dt.date]) -> None:
        """Asks the database for a span that can hold no rows, since SQL has many ways to err."""
        query = code_of(self.source.query or "")
        fix = "Bound `source.query` on both sides, as in `WHERE ts >= :start AND ts < :end`."
        if len(bounds := set(BOUND.findall(query))) == 1 and self._has_rows(_FAR[min(bounds)]):
            raise SpecError(
                f"The query has only :{min(bounds)}, and gives the same rows for many days. {fix}"
            )
        for day in days if _INCLUSIVE.search(query) else ():
            if self._has_rows(day, 0):
                raise SpecError(
                    f"The query includes :end, so rows at the start of {day} are in two days. {fix}"
                )


CONNECTOR = Query


def column_names(read_options: ReadOptions, span: Span) -> list[str]:
    with _result(read_options, span.file) as result:
        return list(result.keys())


def read(read_options: ReadOptions, span: Span) -> Iterator[RawBatch]:
    tally, first = _Tally(), 1
    for columns in _fetched(read_options, span, tally):
        arrays = {
            name: from_python(each, read_options.source.decimal) for name, each in columns.items()
        }
        yield RawBatch(arrays, numbered(first, tally.rows + 1 - first))
        first = tally.rows + 1
    is_whole = set(read_options.wanted) == set(read_options.columns)
    if span.file.digest and is_whole and tally.digest != span.file.digest:
        raise HeadraceError(
            f"The rows of the {span.file.name} changed while the run was reading them. Run again "
            "when they are complete; the query must give the same rows each time."
        )

"""Recognises a database given to `init`, as a URL or as a SQLite file."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass

from pydantic import SecretStr

from pipeline_runtime.cli.init.origin import Origin
from pipeline_runtime.errors import SpecError
from pipeline_runtime.secrets import redact
from pipeline_runtime.sources.pieces import Span
from pipeline_runtime.spec.read_options import ReadOptions
from pipeline_runtime.spec.source import Source

_SQLITE = "sqlite:///"
_URL = re.compile(r"(sqlite|postgres|postgresql|mysql|mariadb|mssql|oracle|\w+\+\w+)://")
_TABLES = "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite_%'"


@dataclass(frozen=True)
class Database:
    url: str
    source: Source
    origin: Origin

    @property
    def notes(self) -> list[str]:
        if redact(self.url) == self.url:
            return []
        return ["The URL holds a password, so the spec reads it from DATABASE_URL. Export that."]

    def written_url(self, shortened: Callable[[str], str]) -> str:
        if self.url.startswith(_SQLITE):
            return _SQLITE + shortened(self.url.removeprefix(_SQLITE))
        return "${DATABASE_URL}" if self.notes else self.url


def _is_sqlite(path: str) -> bool:
    if not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        return file.read(16) == b"SQLite format 3\0"


def find(path: str, query: str | None) -> Database | None:
    if path.startswith(_SQLITE) or _is_sqlite(path):
        url = _SQLITE + os.path.abspath(path.removeprefix(_SQLITE))
    elif _URL.match(path) or (query and "://" in path):
        url = path
    elif query:
        raise SpecError(f"--query needs a database URL or a SQLite file, and {path} is neither.")
    else:
        return None
    from pipeline_runtime.sources.connectors import sql

    file, tables = sql.query_file(None), []
    if query is None and url.startswith(_SQLITE):
        source = Source(url=SecretStr(url), query=_TABLES)
        listing = ReadOptions(source=source, columns={"name": "string"})  # type: ignore[dict-item]
        tables = [
            t for raw in sql.read(listing, Span(file)) for t in raw.columns["name"].to_pylist()
        ]
    if len(tables) == 1:
        query = 'SELECT * FROM "{}"'.format(tables[0].replace('"', '""'))
    if query is None:
        among = f" The tables are: {', '.join(tables)}." if tables else ""
        raise SpecError(f'Say what to read, as in --query "SELECT * FROM sales".{among}')
    source = Source(url=SecretStr(url), query=query)
    if source.is_dated:
        raise SpecError("Give --query without :start and :end, and add them to the drafted spec.")
    return Database(url, source, Origin("", "sql", [file]))

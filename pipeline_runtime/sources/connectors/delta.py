"""A Delta Lake table, read by deltalake."""

import datetime as dt
import os
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa

from pipeline_runtime.errors import SpecError
from pipeline_runtime.sources.connectors.snapshots import Condition, Snapshot, Table
from pipeline_runtime.spec.read_options import ReadOptions


def _literal(value: Any) -> str:
    if isinstance(value, dt.date):
        return f"'{value.isoformat()}'"
    return "'{}'".format(value.replace("'", "''")) if isinstance(value, str) else str(value)


def _predicate(where: Sequence[Condition]) -> str | None:
    terms = (
        '"{}" {} {}'.format(name.replace('"', '""'), op, "" if value is None else _literal(value))
        for name, op, value in where
    )
    return " AND ".join(terms) or None


class DeltaSnapshot(Snapshot):
    title = "Delta"

    def __init__(self, read_options: ReadOptions, pin: str = "") -> None:
        from deltalake import DeltaTable
        from deltalake.exceptions import TableNotFoundError

        path = str(read_options.source.path)
        # Allow an http:// endpoint, as the other readers do. This library refuses one by default.
        is_plain = os.environ.get("AWS_ENDPOINT_URL", "").startswith("http://")
        options = {"allow_http": "true"} if is_plain and path.startswith("s3") else None
        try:
            self._table = DeltaTable(path, int(pin) if pin else None, options)
        except TableNotFoundError:
            raise SpecError(
                f"There is no Delta table at {path}. Give `source.path` the folder that holds "
                "_delta_log."
            ) from None
        self.pin = str(self._table.version())
        self.schema = pa.schema(self._table.schema().to_arrow())
        self._deletes: dict[str, Any] | None = None

    def files(self, where: Sequence[Condition]) -> list[str]:
        if self._deletes is None:
            added = pa.table(self._table.get_add_actions())
            kept = [n for n in ("size_bytes", "deletion_vector") if n in added.column_names]
            names = (os.path.basename(path) for path in added["path"].to_pylist())
            self._deletes = {}
            for name, details in zip(names, added.select(kept).to_pylist(), strict=True):
                self._deletes.setdefault(name, []).append(repr(details))
        found = self._table.file_uris(file_pruning_predicate=_predicate(where))
        # A file with no known entry is named by the table's version. At worst it is read again.
        each = (sorted(self._deletes.get(os.path.basename(uri), [self.pin])) for uri in found)
        return [self._table.schema().to_json(), *map("{} {}".format, found, each)]

    def scan(self, columns: list[str], where: Sequence[Condition]) -> Iterator[pa.RecordBatch]:
        return iter(pa.RecordBatchReader.from_stream(self._table.scan(columns, _predicate(where))))


class Delta(Table):
    library = DeltaSnapshot


CONNECTOR, read, column_names = Delta, Delta.read, Delta.column_names

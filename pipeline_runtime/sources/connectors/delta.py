"""A Delta Lake table, read by deltalake."""

import datetime as dt
import functools
import operator
import os
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from pipeline_runtime.errors import SpecError
from pipeline_runtime.sources.connectors.snapshots import ALL, Condition, Share, Snapshot, Table
from pipeline_runtime.spec.read_options import ReadOptions

_COMPARE = {">=": operator.ge, "<": operator.lt, "<=": operator.le}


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

    @functools.cached_property
    def _added(self) -> dict[str, list[dict[str, Any]]]:
        """What the log says of the files, by their names. Several folders may have one name."""
        added, found = pa.table(self._table.get_add_actions()), dict[str, list[Any]]()
        kept = [name for name in ("size_bytes", "deletion_vector") if name in added.column_names]
        for path, details in zip(
            added["path"].to_pylist(), added.select(kept).to_pylist(), strict=True
        ):
            found.setdefault(os.path.basename(path), []).append(details)
        return found

    def _entries(self, where: Sequence[Condition]) -> dict[str, list[dict[str, Any]]]:
        found = self._table.file_uris(file_pruning_predicate=_predicate(where))
        return {uri: self._added.get(os.path.basename(uri), []) for uri in found}

    def files(self, where: Sequence[Condition]) -> list[str]:
        # A file with no known entry is named by the table's version. At worst it is read again.
        each = self._entries(where).items()
        named = (f"{uri} {sorted(map(repr, own)) or [self.pin]}" for uri, own in each)
        return [self._table.schema().to_json(), *named]

    def sizes(self, where: Sequence[Condition]) -> list[int]:
        entries = self._entries(where).values()
        sizes = [max((each["size_bytes"] for each in own), default=1) for own in entries]
        # The library reads deletion vectors and mapped columns only in a scan of all the files.
        protocol = self._table.protocol()
        features = set(protocol.reader_features or ()) - {"timestampNtz"}
        return [sum(sizes)] if protocol.min_reader_version == 2 or features else sizes

    def scan(
        self, columns: list[str], where: Sequence[Condition], share: Share = ALL
    ) -> Iterator[pa.RecordBatch]:
        if share == ALL:
            yield from pa.RecordBatchReader.from_stream(
                self._table.scan(columns, _predicate(where))
            )
            return
        dataset = self._table.to_pyarrow_dataset(file_pruning_predicate=_predicate(where))
        terms = (_COMPARE[op](pc.field(name), value) for name, op, value in where)
        wanted = functools.reduce(operator.and_, terms, pc.scalar(True))
        for file in sorted(dataset.get_fragments(), key=lambda each: each.path)[
            share[0] :: share[1]
        ]:
            yield from file.to_batches(dataset.schema, columns, wanted, use_threads=False)


class Delta(Table):
    library = DeltaSnapshot


CONNECTOR, read, column_names = Delta, Delta.read, Delta.column_names

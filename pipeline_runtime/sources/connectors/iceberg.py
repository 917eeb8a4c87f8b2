"""An Apache Iceberg table, read by pyiceberg from a catalog or from the table's folder."""

import datetime as dt
import functools
import os
import re
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa

from pipeline_runtime.errors import DataError, SpecError
from pipeline_runtime.sources.connectors.snapshots import ALL, Condition, Share, Snapshot, Table
from pipeline_runtime.spec.read_options import ReadOptions
from pipeline_runtime.store import files

_OUR_FILES = {"py-io-impl": "pipeline_runtime.sources.connectors.iceberg_files.FileIO"}
_VERSIONED = re.compile(r"v?(\d+)\b.*\.metadata\.json")


def _newest_metadata(path: str) -> str:
    """Without a catalog, the metadata file with the highest number is the table."""
    if path.endswith(".metadata.json"):
        return path
    folder, by_number = files.join(path, "metadata"), dict[int, list[str]]()
    for name in files.names(folder):
        if found := _VERSIONED.fullmatch(name):
            by_number.setdefault(int(found[1]), []).append(name)
    if not by_number:
        raise SpecError(
            f"There is no Iceberg table at {path}. Give `source.path` the folder that holds "
            "metadata/, or use `source.catalog` and `source.table`."
        )
    if len(newest := by_number[max(by_number)]) > 1 or len(by_number[min(by_number)]) > 1:
        raise DataError(
            f"{folder} has two metadata files of one version, so only a catalog knows which is "
            "the table's. Use `source.catalog` and `source.table`."
        )
    return files.join(folder, newest[0])


def _from_catalog(read_options: ReadOptions) -> Any:
    from pyiceberg.catalog import load_catalog
    from pyiceberg.exceptions import NoSuchNamespaceError, NoSuchTableError
    from pyiceberg.utils.config import Config

    given = read_options.source.catalog
    keys = {k: v.get_secret_value() for k, v in given.items()} if isinstance(given, dict) else {}
    name = given if isinstance(given, str) else keys.pop("name", None)
    if (uri := keys.get("uri", "")).startswith("sqlite:///"):
        path = os.path.join(read_options.folder, uri.removeprefix("sqlite:///"))
        if not os.path.isfile(path):
            raise SpecError(f"There is no catalog at {path}. Check `source.catalog`.")
        keys["uri"] = f"sqlite:///{path}"
    config = Config()  # .pyiceberg.yaml and the environment
    theirs = config.get_catalog_config(name or config.get_default_catalog_name()) or {}
    keys = {
        **({} if "py-io-impl" in theirs else _OUR_FILES),
        "init_catalog_tables": "false",
        **keys,
    }
    try:
        return load_catalog(name, **keys).load_table(read_options.source.table)
    except (NoSuchTableError, NoSuchNamespaceError):
        raise SpecError(
            f"The catalog has no table {read_options.source.table}. Check `source.table`, "
            "and `name` "
            "under `source.catalog`."
        ) from None


def _expression(where: Sequence[Condition]) -> Any:
    from pyiceberg import expressions as e

    compare = {">=": e.GreaterThanOrEqual, "<": e.LessThan, "<=": e.LessThanOrEqual}
    terms = [
        e.IsNull(name)
        if value is None
        else compare[op](name, value.isoformat() if isinstance(value, dt.date) else value)
        for name, op, value in where
    ]
    return functools.reduce(e.And, terms, e.AlwaysTrue())


class IcebergSnapshot(Snapshot):
    title = "Iceberg"

    def __init__(self, read_options: ReadOptions, pin: str = "") -> None:
        from pyiceberg.table import StaticTable

        # A metadata file never changes, and fixes the schema as well as the snapshot.
        if read_options.source.table:
            self._table = _from_catalog(read_options)
            if pin not in ("", self._table.metadata_location):
                self._table = StaticTable.from_metadata(pin, self._table.io.properties)
        else:
            path = pin or _newest_metadata(str(read_options.source.path))
            self._table = StaticTable.from_metadata(path, _OUR_FILES)
        self.pin, self.schema = self._table.metadata_location, self._table.schema().as_arrow()

    def files(self, where: Sequence[Condition]) -> list[str]:
        return [repr(self._table.schema())] + [
            f"{task.file.file_path} {sorted(each.file_path for each in task.delete_files)}"
            for task in self._table.scan(_expression(where)).plan_files()
        ]

    def sizes(self, where: Sequence[Condition]) -> list[int]:
        tasks = self._table.scan(_expression(where)).plan_files()
        return [task.file.file_size_in_bytes for task in tasks]

    def scan(
        self, columns: list[str], where: Sequence[Condition], share: Share = ALL
    ) -> Iterator[pa.RecordBatch]:
        from pyiceberg.io.pyarrow import ArrowScan

        table, scan = self._table, self._table.scan(_expression(where), tuple(columns))
        reader = ArrowScan(table.metadata, table.io, scan.projection(), scan.row_filter)
        # Given all the files, the library would load them all ahead of us.
        tasks = sorted(scan.plan_files(), key=lambda task: task.file.file_path)
        for task in tasks[share[0] :: share[1]]:
            yield from reader.to_record_batches([task])


class Iceberg(Table):
    library = IcebergSnapshot


CONNECTOR, read, column_names = Iceberg, Iceberg.read, Iceberg.column_names

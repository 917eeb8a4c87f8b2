"""Delta and Iceberg tables behind the same few verbs, written by their own libraries."""

import base64
import json
import os
import string
import struct
from pathlib import Path
from unittest import mock

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

_BASE85 = (
    string.digits + string.ascii_uppercase + string.ascii_lowercase + "!#$%&()*+-;<=>?@^_`{|}~"
)
_Z85 = string.digits + string.ascii_letters + ".-:+=^!/*?&<>()[]{}@%$#"


class Delta:
    def __init__(self, folder, location, rows, partition_by=None, **configuration):
        self._location = f"{location}/delta"
        is_remote = location.startswith("s3")
        self._options = {"allow_http": "true"} if is_remote else None
        self.source = {"format": "delta", "path": self._location}
        self.append(rows, partition_by=partition_by, configuration=configuration or None)

    @property
    def table(self):
        from deltalake import DeltaTable

        return DeltaTable(self._location, storage_options=self._options)

    def append(self, rows, **options):
        from deltalake import write_deltalake

        options |= {"mode": "append", "schema_mode": "merge", "storage_options": self._options}
        write_deltalake(self._location, rows, **options)

    def update(self, where, column, value):
        self.table.update(new_values={column: value}, predicate=where)

    def delete(self, where):
        self.table.delete(where)

    def mark_deleted(self, row):
        """Spark deletes with a vector in the log. deltalake reads those, but writes none."""
        from pyroaring import BitMap

        log = Path(self._location, "_delta_log")
        actions = map(json.loads, (log / f"{0:020}.json").read_text().splitlines())
        (add,) = (each["add"] for each in actions if "add" in each)
        bits = struct.pack("<IQI", 1681511377, 1, 0) + BitMap([row]).serialize()
        text = base64.b85encode(bits, pad=True).decode().translate(str.maketrans(_BASE85, _Z85))
        vector = {
            "storageType": "i",
            "pathOrInlineDv": text,
            "sizeInBytes": len(bits),
            "cardinality": 1,
        }
        commit = [
            {"remove": {"path": add["path"], "dataChange": True}},
            {"add": add | {"deletionVector": vector}},
        ]
        (log / f"{1:020}.json").write_text("\n".join(map(json.dumps, commit)))

    def compact(self):
        assert self.table.optimize.compact()["numFilesRemoved"] > 1


class Iceberg:
    def __init__(self, folder, location, rows, partition_by=None):
        from pyiceberg.catalog import load_catalog

        keys = {"type": "sql", "uri": f"sqlite:///{folder}/catalog.db", "warehouse": location}
        if location.startswith("s3"):
            keys |= {"s3.endpoint": os.environ["AWS_ENDPOINT_URL"], "s3.region": "us-east-1"}
        catalog = load_catalog("lake", **keys, **{"py-io-impl": "pyiceberg.io.fsspec.FsspecFileIO"})
        catalog.create_namespace("shop")
        self.table = catalog.create_table("shop.sales", rows.schema)
        for name in partition_by or ():
            self.table.update_spec().add_identity(name).commit()
        catalog = {"name": "lake", "uri": "sqlite:///catalog.db"}
        self.source = {"format": "iceberg", "catalog": catalog, "table": "shop.sales"}
        self.append(rows)

    def append(self, rows):
        if set(rows.column_names) - set(self.table.schema().column_names):
            self.table.update_schema().union_by_name(rows.schema).commit()
        self.table.append(rows)

    def update(self, where, column, value):
        rows = self.table.scan(where).to_arrow()
        new = pc.if_else(rows[column].is_null(), value, value).cast(rows[column].type)
        self.table.overwrite(rows.set_column(rows.column_names.index(column), column, new), where)

    def delete(self, where):
        self.table.delete(where)

    def mark_deleted(self, row, content="POSITION_DELETES"):
        """Spark and Flink delete with files of their own. pyiceberg writes none itself."""
        from pyiceberg import manifest
        from pyiceberg.typedef import Record

        (task,) = self.table.scan().plan_files()
        path = f"{self.table.location()}/data/deletes-{row}.parquet"
        pq.write_table(pa.table({"file_path": [task.file.file_path], "pos": [row]}), path)
        file = manifest.DataFile.from_args(
            content=manifest.DataFileContent[content],
            file_path=path,
            file_format=manifest.FileFormat.PARQUET,
            partition=Record(),
            record_count=1,
            file_size_in_bytes=os.path.getsize(path),
        )
        file.spec_id = 0
        deletes = manifest.ManifestContent.DELETES
        with (
            mock.patch.object(manifest.ManifestWriterV2, "content", return_value=deletes),
            self.table.transaction() as change,
            change.update_snapshot().fast_append() as append,
        ):
            append.append_data_file(file)

    def compact(self):
        """pyiceberg has no compaction of its own, so this does what one does."""
        rows = self.table.scan().to_arrow()
        self.table.overwrite(rows.take(list(reversed(range(rows.num_rows)))))

"""How pyiceberg opens a table's files, unless the user has chosen a `py-io-impl`."""

from typing import Any

from pyiceberg.io.fsspec import FsspecFileIO
from pyiceberg.io.pyarrow import PyArrowFileIO

from pipeline_runtime.store import files, remote


class FileIO(FsspecFileIO):
    """Buckets get the endpoint and credentials that all other paths do. Arrow has HDFS and OSS."""

    def new_input(self, location: str) -> Any:
        if files.is_local(location) or remote.scheme(location) in remote.STORE_EXTRAS:
            return super().new_input(location)
        return PyArrowFileIO(self.properties).new_input(location)

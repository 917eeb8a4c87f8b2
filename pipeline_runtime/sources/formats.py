"""Which format a file has, and the module that reads it."""

import importlib
import re
from collections.abc import Sequence
from typing import Any

from pipeline_runtime.artifacts.partitions import InputFile
from pipeline_runtime.sources import streams
from pipeline_runtime.sources.pieces import Reading

# Each module has `read(reading, span)`, and `cut(reading, whole)` if its files can be shared out.
_MODULES = {
    "csv": "delimited.reader",
    "parquet": "parquet",
    "jsonl": "json_lines.reader",
    "tfrecord": "tfrecord.reader",
    "images": "images",
    "sql": "sql",
}
_NAMES = re.compile(
    r"(?:\.(?:(?P<csv>csv|tsv|tab|psv)|(?P<parquet>parquet|parq|pq)|(?P<jsonl>jsonl|ndjson|json)"
    r"|(?P<images>jpe?g|png|gif|bmp|webp|tiff?|heic))|(?P<tfrecord>tfrecords?(?:-\d+-of-\d+)?))"
    r"(?:\.(?:gz|gzip|zst|zstd|bz2|xz|zip))?$",
    re.IGNORECASE,
)
_CONTENTS = re.compile(
    rb'(?P<parquet>PAR1\x15)|(?P<jsonl>(?:\xef\xbb\xbf)?\s*(?:\[\s*)?\{\s*")'
    rb"|(?P<images>\xff\xd8\xff|\x89PNG|GIF8[79]a)|(?P<tfrecord>...\0{5}....\n)",
    re.DOTALL,
)


def module(name: str) -> Any:
    return importlib.import_module(f"pipeline_runtime.sources.{_MODULES[name]}")


def by_name(path: str) -> str | None:
    found = _NAMES.search(path)
    return found.lastgroup if found else None


def by_contents(file: InputFile) -> str | None:
    found = _CONTENTS.match(streams.head(file, 256))
    return found.lastgroup if found else None


def guess(file: InputFile) -> str:
    return by_name(file.path) or by_contents(file) or "csv"


def of_files(reading: Reading, found: Sequence[InputFile]) -> list[tuple[InputFile, str]]:
    """The files that hold rows, each with its format."""
    source = reading.source
    found = [file for file in found if not file.name.startswith("image:")]
    declared = "sql" if source.is_sql else source.format
    has_images = any(column.type == "image" for column in reading.columns.values())
    if declared is None and has_images:
        named = [by_name(file.path) for file in found]
        if "images" in named and set(named) <= {"images", None}:
            declared = "images"
        else:  # a table, perhaps in one folder with the images that it points to
            found = [file for file, name in zip(found, named, strict=True) if name != "images"]
    if declared == "images":
        found = module("images").among(found)
    return [(file, declared or guess(file)) for file in found]

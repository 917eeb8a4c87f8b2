"""Which format a file has, and the module that reads it."""

import importlib
import re
from collections.abc import Sequence
from typing import Any

from pipeline_runtime.artifacts.partitions import InputFile
from pipeline_runtime.sources.formats import streams
from pipeline_runtime.spec.read_options import ReadOptions
from pipeline_runtime.spec.source import FILES
from pipeline_runtime.store import files

# Each module has `read(read_options, span)`, and `cut` if its files can be shared among workers.
_MODULES = {
    "csv": "delimited.reader",
    "parquet": "parquet",
    "jsonl": "json_lines.reader",
    "tfrecord": "tfrecord",
    "images": "images",
    "excel": "excel",
    "arrow": "arrow_ipc",
    "orc": "orc",
    "avro": "avro",
}
_NAMES = re.compile(
    r"(?:\.(?:(?P<csv>csv|tsv|tab|psv)|(?P<parquet>parquet|parq|pq)|(?P<jsonl>jsonl|ndjson|json)"
    r"|(?P<excel>xls[xmb]?|ods)|(?P<arrow>arrows?|feather|ipc)|(?P<orc>orc)|(?P<avro>avro)"
    r"|(?P<images>jpe?g|png|gif|bmp|webp|tiff?|heic))|(?P<tfrecord>tfrecords?(?:-\d+-of-\d+)?))"
    r"(?:\.(?:gz|gzip|zst|zstd|bz2|xz|zip))?$",
    re.IGNORECASE,
)
_CONTENTS = re.compile(
    rb'(?P<parquet>PAR1\x15)|(?P<jsonl>(?:\xef\xbb\xbf)?\s*(?:\[\s*)?\{\s*")'
    rb"|(?P<arrow>ARROW1\0|\xff{4})|(?P<orc>ORC.{0,8}[\0\2-\x08])|(?P<avro>Obj\x01)"
    rb"|(?P<images>\xff\xd8\xff|\x89PNG|GIF8[79]a)|(?P<tfrecord>...\0{5}....\n)",
    re.DOTALL,
)


def module(name: str) -> Any:
    """A source that is not files is read by its connector's module."""
    path = f"formats.{_MODULES[name]}" if name in _MODULES else f"connectors.{name}"
    return importlib.import_module(f"pipeline_runtime.sources.{path}")


def by_name(path: str) -> str | None:
    found = _NAMES.search(path)
    return found.lastgroup if found else None


def by_contents(file: InputFile) -> str | None:
    found = _CONTENTS.match(streams.head(file, 256))
    return found.lastgroup if found else None


def guess(file: InputFile) -> str:
    if (named := by_name(file.path)) == "excel":
        with files.open_read(file.path) as data:  # many programs export text as .xls
            named = named if data.read(4) in (b"PK\3\4", b"\xd0\xcf\x11\xe0") else None
    return named or by_contents(file) or "csv"


def of_files(read_options: ReadOptions, found: Sequence[InputFile]) -> list[tuple[InputFile, str]]:
    """The files that hold rows, each with its format."""
    source = read_options.source
    found = [file for file in found if not file.is_referenced_image]
    declared = source.format if source.kind == FILES else source.kind
    if declared is None and read_options.has_images:
        named = [by_name(file.path) for file in found]
        if "images" in named and set(named) <= {"images", None}:
            declared = "images"
        else:  # a table, perhaps in one folder with the images that it points to
            found = [file for file, name in zip(found, named, strict=True) if name != "images"]
    if declared == "images":
        found = module("images").among(found)
    return [(file, declared or guess(file)) for file in found]

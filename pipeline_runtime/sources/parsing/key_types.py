"""Gives an id that is not declared the type that it has in its file, so that it joins back."""

from collections.abc import Collection, Sequence

import pyarrow as pa

from pipeline_runtime.artifacts.partitions import InputFile
from pipeline_runtime.sources.formats import readers
from pipeline_runtime.sources.formats.json_lines import reader as json_lines
from pipeline_runtime.sources.parsing import names
from pipeline_runtime.sources.pieces import Span
from pipeline_runtime.spec.columns import Column
from pipeline_runtime.spec.read_options import ReadOptions

_GLANCE_BYTES = 64 << 10


def _type(found: pa.DataType) -> str:
    if pa.types.is_dictionary(found):
        return _type(found.value_type)
    if pa.types.is_signed_integer(found):
        return "int"
    return "timestamp" if pa.types.is_timestamp(found) else "string"


def with_key_types(
    read_options: ReadOptions, found: Sequence[InputFile], declared: Collection[str]
) -> ReadOptions:
    """From the first rows of the first file. In CSV every id is text, and keeps its zeros."""
    keys = [key for key in read_options.keys if key not in declared]
    file, kind = next(iter(readers.of_files(read_options, found) if keys else ()), (None, ""))
    if file is None or kind in ("csv", "images"):
        return read_options
    span = Span(file, chunk_bytes=_GLANCE_BYTES)
    if kind == "jsonl":
        seen = json_lines.examples(read_options, span)
        values = list(seen.values())
        places = names.candidates(keys, list(seen))
        whole = [k for k, (at, *_) in places.items() if type(values[at]) is int]
        types = {k: "int" for k in whole if abs(values[places[k][0]]) < 2**63}
    else:
        raw = next(iter(readers.module(kind).read(read_options, span)), None)
        types = {k: _type(raw.columns[k].type) for k in keys if raw and k in raw.columns}
    columns = read_options.columns | {key: Column(type=each) for key, each in types.items()}
    return read_options.model_copy(update={"columns": columns})

"""Reads ORC with Arrow: the wanted columns only, a stripe at a time."""

from collections.abc import Iterator

from pyarrow.orc import ORCFile

from pipeline_runtime.sources.formats import columnar
from pipeline_runtime.sources.pieces import Raw, Span
from pipeline_runtime.spec.read_options import Reading


def column_names(reading: Reading, span: Span) -> list[str]:
    with columnar.opened(span.file, "ORC") as data:
        return columnar.column_names(ORCFile(data).schema)


def read(reading: Reading, span: Span) -> Iterator[Raw]:
    with columnar.opened(span.file, "ORC") as data:
        orc = ORCFile(data)
        paths = columnar.locate(reading, orc.schema, span.file)
        wanted = list(dict.fromkeys(path[0] for path in paths.values()))
        stripes = (orc.read_stripe(at, wanted) for at in range(orc.nstripes))
        yield from columnar.raws(stripes, paths, span.chunk_bytes)

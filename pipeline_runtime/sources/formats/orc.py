"""Reads ORC with Arrow: the wanted columns only, a stripe at a time."""

from collections.abc import Iterator

from pyarrow.orc import ORCFile

from pipeline_runtime.sources.formats import columnar
from pipeline_runtime.sources.pieces import RawBatch, Span
from pipeline_runtime.spec.read_options import ReadOptions


def column_names(read_options: ReadOptions, span: Span) -> list[str]:
    with columnar.opened(span.file, "ORC") as data:
        return columnar.column_names(ORCFile(data).schema)


def read(read_options: ReadOptions, span: Span) -> Iterator[RawBatch]:
    with columnar.opened(span.file, "ORC") as data:
        orc = ORCFile(data)
        paths = columnar.locate(read_options, orc.schema, span.file)
        wanted = list(dict.fromkeys(path[0] for path in paths.values()))
        stripes = (orc.read_stripe(at, wanted) for at in range(orc.nstripes))
        yield from columnar.raws(stripes, paths, span.chunk_bytes)

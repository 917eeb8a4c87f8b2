"""What all sources of Arrow batches share: finding the declared columns, also inside structs."""

import contextlib
from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from pipeline_runtime.artifacts.partitions import InputFile
from pipeline_runtime.errors import DataError
from pipeline_runtime.sources.parsing import names
from pipeline_runtime.sources.parsing.arrow_types import plain
from pipeline_runtime.sources.pieces import RawBatch, numbered
from pipeline_runtime.spec.read_options import ReadOptions
from pipeline_runtime.store import files

Path = tuple[str, ...]
# Encodings can hide how large rows are, so a batch is capped by its cells too.
MOST_CELLS = 4_000_000
_DAMAGE = (pa.ArrowException, OSError, UnicodeDecodeError)


@contextlib.contextmanager
def opened(file: InputFile, kind: str, damage: Any = _DAMAGE) -> Iterator[Any]:
    """The file, with what its library raises turned into a refusal."""
    if file.size == 0:
        raise DataError(f"{file.name} is empty, so it is not {kind}. Export it again.")
    with pa.OSFile(file.path) if files.is_local(file.path) else files.open_read(file.path) as data:
        try:
            yield data
        except DataError:
            raise
        except damage as error:
            if getattr(error, "errno", None):  # the disk's or the network's fault, not the file's
                raise
            raise DataError(
                f"{file.name} is cut off, damaged or not {kind} ({str(error).strip()[:200]}). "
                "Copy or export it again, or set `source.format`."
            ) from None


def _is_struct(field: Any) -> bool:
    return pa.types.is_struct(field.type) and b"ARROW:extension:name" not in (field.metadata or {})


def _paths(fields: Any, parent: Path = ()) -> Iterator[tuple[Path, Any]]:
    for field in fields:
        yield (*parent, field.name), field
        if _is_struct(field):
            yield from _paths(field.type, (*parent, field.name))


def column_names(schema: pa.Schema) -> list[str]:
    """A struct's fields have dotted names."""
    return [".".join(path) for path, field in _paths(schema) if not _is_struct(field)]


def locate(read_options: ReadOptions, schema: pa.Schema, file: InputFile) -> dict[str, Path]:
    paths = [path for path, _ in _paths(schema)]
    places = names.locate(read_options, [".".join(path) for path in paths], file)
    return {name: paths[at] for name, at in places.items()}


def column(batch: pa.RecordBatch, path: Path) -> Any:
    at = batch.schema.get_field_index(path[0])
    values, field = batch.column(at), batch.schema.field(at)
    for name in path[1:]:
        values, field = pc.struct_field(values, [name]), field.type.field(name)
    return plain(values, field)


def rows_at_once(paths: dict[str, Path]) -> int:
    return max(1, MOST_CELLS // max(len(paths), 16))


def raws(
    batches: Iterable[pa.RecordBatch], paths: dict[str, Path], size: int
) -> Iterator[RawBatch]:
    """The batches' rows in order, about `size` bytes at a time."""
    first = 1
    for batch in batches:
        step = max(1, min(size * batch.num_rows // max(batch.nbytes, 1), rows_at_once(paths)))
        for at in range(0, batch.num_rows, step):
            part = batch.slice(at, step)
            columns = {name: column(part, path) for name, path in paths.items()}
            yield RawBatch(columns, numbered(first + at, part.num_rows))
        first += batch.num_rows

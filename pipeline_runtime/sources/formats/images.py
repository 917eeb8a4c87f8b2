"""Images: a class folder's files as rows, and the files that a table's column points to."""

import io
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa
from PIL import Image

from pipeline_runtime.artifacts.partitions import InputFile
from pipeline_runtime.errors import DataError, SpecError
from pipeline_runtime.sources import limits
from pipeline_runtime.sources.formats import readers
from pipeline_runtime.sources.parsing import names
from pipeline_runtime.sources.pieces import PIECE_BYTES, RawBatch, Span, numbered
from pipeline_runtime.spec.read_options import ReadOptions
from pipeline_runtime.store import files

_DECODABLE = ("JPEG", "PNG", "GIF", "BMP", "WEBP")  # by TensorFlow, in training and in the export
# Pillow forgives a file that lacks its last bytes, and TensorFlow does not.
_ENDINGS = {"PNG": b"IEND\xaeB`\x82", "GIF": b"\0;"}
_OWN_COLUMNS = ("label", "file")


class _BadImage(Exception):
    pass


def among(found: Sequence[InputFile]) -> list[InputFile]:
    """The images, without the licences and notes that lie beside them."""

    def is_image(file: InputFile) -> bool:
        try:
            return (readers.by_name(file.path) or readers.by_contents(file)) == "images"
        except DataError:  # an archive of the folder, say
            return False

    return [file for file in found if len(found) == 1 or is_image(file)]


def read(read_options: ReadOptions, span: Span) -> Iterator[RawBatch]:
    """One row: the image, its folder's name as the label, and its own name as `file`."""
    file, cells = span.file, {}
    folder = os.path.basename(os.path.dirname(file.name)) or None
    for name in read_options.wanted:
        if read_options.columns[name].type == "image":
            cells[name] = file.path
        elif name in names.from_path(read_options, file):
            continue
        elif name in (read_options.label, *_OWN_COLUMNS):
            cells[name] = file.name if name == "file" else folder  # type: ignore[assignment]
        else:
            raise SpecError(
                f"A folder of images gives an `image`, a `label` and a `file`, but no {name!r}. "
                "For other columns, make the source a table with a column of paths."
            )
    columns = {name: pa.array([cell], pa.string()) for name, cell in cells.items()}
    yield RawBatch(columns, numbered(1, 1), nulls_marked=True)


def _check(data: bytes) -> None:
    """Decode the image now, so that it can't stop training later."""
    if not data:
        raise _BadImage("is empty")
    try:
        image = Image.open(io.BytesIO(data), formats=_DECODABLE)
        if image.width * image.height > limits.IMAGE_PIXELS:
            raise Image.DecompressionBombError
        if image.format == "BMP" and data[28] < 24:
            raise _BadImage("is a BMP with a palette, which TensorFlow misreads; use PNG")
        if image.format == "WEBP" and (image.mode == "RGBA" or getattr(image, "n_frames", 1) > 1):
            raise _BadImage("is a transparent or animated WebP, which TensorFlow refuses; use PNG")
        if _ENDINGS.get(image.format or "", b"") not in (
            data[-256:] if image.format == "GIF" else data
        ):
            raise _BadImage("is cut off")
        image.verify()
        image = Image.open(io.BytesIO(data), formats=_DECODABLE)
        image.draft(None, (1, 1))  # a JPEG is checked as well at an eighth of its size
        image.load()
    except Image.DecompressionBombError:
        raise _BadImage(f"has over {limits.IMAGE_PIXELS:,} pixels, which is the limit") from None
    except Image.UnidentifiedImageError:
        raise _BadImage("is not a JPEG, PNG, GIF, BMP or WebP image") from None
    except _BadImage:
        raise
    except Exception as error:  # each of Pillow's decoders has its own kinds
        raise _BadImage(f"is cut off or damaged ({error})") from None


def _located(cell: str, read_options: ReadOptions, table: InputFile) -> str | None:
    """The file that a cell names, from the table's folder or else from the spec's."""
    if "\0" in cell:
        return None
    if not files.is_local(cell.removeprefix("file://")):
        # Data must not be able to send requests to hosts of its own choosing.
        same_store = cell.split("/")[:3] == table.path.split("/")[:3]
        return cell if same_store and files.exists(cell) else None
    for folder in filter(None, (os.path.dirname(table.path), read_options.folder)):
        for name in dict.fromkeys((cell, cell.replace("\\", "/"))):
            if not files.is_local(folder):
                if files.exists(path := files.join(folder, name.removeprefix("./"))):
                    return path
            elif os.path.isfile(path := files.resolve(name, folder)):
                return path
    return None


def _fetch(cell: str, read_options: ReadOptions, table: InputFile) -> bytes:
    if not (path := _located(cell, read_options, table)):
        raise _BadImage("was not found; a path starts at the table's folder or the spec's")
    with files.open_read(path) as file:
        if file.seek(0, os.SEEK_END) > limits.RECORD_BYTES:
            raise _BadImage(f"is over the limit of {limits.RECORD_LIMIT}")
        file.seek(0)
        return file.read()


def _cells(read_options: ReadOptions, raw: RawBatch, name: str, file: InputFile) -> list[Any]:
    """Each row's path as text, its image as bytes, or None."""
    column = raw.columns.get(name, pa.nulls(len(raw.lines)))
    kind = column.type
    if pa.types.is_struct(kind) and "bytes" in kind.names:  # as Hugging Face stores images
        return [cell and cell["bytes"] for cell in column.to_pylist()]
    try:
        cells = column.cast(pa.large_binary()).to_pylist()
    except pa.ArrowException:
        raise DataError(
            f"{file.name}: column {name!r} is stored as {kind}, but an image is a path or bytes."
        ) from None
    if "binary" in str(kind) and not raw.nulls_marked:
        return [cell or None for cell in cells]
    paths = (os.fsdecode(cell or b"") for cell in cells)
    return [None if path in ("", *read_options.source.null_values) else path for path in paths]


def _image_columns(read_options: ReadOptions) -> list[str]:
    return [name for name in read_options.wanted if read_options.columns[name].type == "image"]


def load(read_options: ReadOptions, raw: RawBatch, file: InputFile) -> Iterator[RawBatch]:
    """The same rows with their images' bytes, in parts of about PIECE_BYTES."""
    cells = {name: _cells(read_options, raw, name, file) for name in _image_columns(read_options)}
    rejects, start = sorted(raw.rejects, key=lambda reject: reject[0]), 0
    while True:
        loaded: dict[str, list[bytes | None]] = {name: [] for name in cells}
        end, size = start, 0
        while end < len(raw.lines) and size < PIECE_BYTES:
            for name, column in cells.items():
                cell, data = column[end], None
                try:
                    data = _fetch(cell, read_options, file) if isinstance(cell, str) else cell
                    if data is not None:
                        _check(data)
                except _BadImage as error:
                    shown = file.name if cell == file.path else cell
                    subject = repr(shown[:300]) if isinstance(shown, str) else "the image"
                    rejects.append((int(raw.lines[end]), name, f"{subject} {error}"))
                    data = None
                loaded[name].append(data)
                size += len(data or b"")
            end += 1
        is_last = end == len(raw.lines)
        own = [each for each in rejects if is_last or each[0] < raw.lines[end]]
        rejects = [each for each in rejects if not is_last and each[0] >= raw.lines[end]]
        columns = {name: column[start:end] for name, column in raw.columns.items()}
        columns.update({name: pa.array(each, pa.binary()) for name, each in loaded.items()})
        yield replace(raw, columns=columns, lines=raw.lines[start:end], rejects=own)
        if is_last:
            return
        start = end


def referenced_files(read_options: ReadOptions, found: Sequence[InputFile]) -> Iterable[str]:
    """The files that the tables' image columns point to. A folder of images has none."""
    read_options = read_options.model_copy(update={"wanted": tuple(_image_columns(read_options))})
    for file, kind in readers.of_files(read_options, found):
        for raw in () if kind == "images" else readers.module(kind).read(read_options, Span(file)):
            for name in read_options.wanted:
                for cell in set(_cells(read_options, raw, name, file)):
                    if isinstance(cell, str) and (path := _located(cell, read_options, file)):
                        yield path

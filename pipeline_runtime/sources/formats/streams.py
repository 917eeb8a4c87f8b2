"""Opens a file as the bytes that it holds, whatever its compression and encoding."""

import bz2
import codecs
import contextlib
import gzip
import lzma
import re
import zipfile
import zlib
from collections.abc import Iterator
from typing import IO, Any

import pyarrow as pa

from pipeline_runtime.artifacts.partitions import InputFile
from pipeline_runtime.errors import DataError
from pipeline_runtime.store import files

_MAGIC = re.compile(
    rb"(?P<gzip>\x1f\x8b\x08)|(?P<zstd>\x28\xb5\x2f\xfd|\x50\x2a\x4d\x18)|(?P<xz>\xfd7zXZ\x00)"
    rb"|(?P<bz2>BZh[1-9](?:1AY&SY|\x17rE8P))|(?P<zip>PK\x03\x04|PK\x05\x06)"
)
_DAMAGE = (EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, pa.ArrowException, OSError)
DOCUMENT = "this is a spreadsheet or a document. For a workbook, set `source.format: excel`."
_STEP = 1 << 18


class BrokenStream(DataError):
    """The bytes can't be read to their end. Whoever counts lines adds the place."""

    def at(self, file: InputFile, place: str) -> DataError:
        return DataError(f"{file.name}, {place}: {self}")


def _compression(file: IO[bytes]) -> str | None:
    found = _MAGIC.match(file.read(10))
    file.seek(0)
    return found.lastgroup if found else None


def is_compressed(file: InputFile) -> bool:
    with files.open_read(file.path) as stream:
        return _compression(stream) is not None


def _member(stream: IO[bytes]) -> IO[bytes]:
    archive = zipfile.ZipFile(stream)
    names = [name for name in archive.namelist() if not re.search(r"(^|/)(\.|__MACOSX|$)", name)]
    if "[Content_Types].xml" in names or "mimetype" in names:
        raise BrokenStream(DOCUMENT)
    if len(names) != 1:
        raise BrokenStream(
            f"the zip archive holds {len(names)} files, and Headrace reads archives of one. "
            "Unpack it, and point `source.path` at the files."
        )
    try:
        return archive.open(names[0])
    except RuntimeError as error:  # a password, or a method that zipfile lacks
        raise BrokenStream(f"the zip archive can't be opened ({error}). Unpack it.") from None


def _unpacked(stream: IO[bytes], kind: str) -> Any:
    if kind == "zstd":
        return pa.CompressedInputStream(pa.PythonFile(stream, "r"), "zstd")
    openers: dict[str, Any] = {"gzip": gzip.open, "bz2": bz2.open, "xz": lzma.open, "zip": _member}
    return openers[kind](stream)


def chunks(file: InputFile, size: int, start: int = 0, end: int | None = None) -> Iterator[bytes]:
    """The uncompressed bytes from `start` to `end`, about `size` at a time."""
    with files.open_read(file.path) as stream:
        if kind := _compression(stream):
            yield from skipping(_unpacked_chunks(stream, kind, size), start)
            return
        stream.seek(start)
        while chunk := stream.read(size if end is None else min(size, end - stream.tell())):
            yield chunk


def _unpacked_chunks(stream: IO[bytes], kind: str, size: int) -> Iterator[bytes]:
    parts: list[bytes] = []
    held = 0
    try:
        with contextlib.closing(_unpacked(stream, kind)) as unpacked:
            # Short reads, so that all before a damaged place is given out and its line is known.
            read = unpacked.read if kind == "zstd" else unpacked.read1
            while part := read(min(_STEP, size - held)):
                parts.append(part)
                held += len(part)
                if held >= size:
                    yield b"".join(parts)
                    parts, held = [], 0
    except _DAMAGE as error:
        if getattr(error, "errno", None):  # the disk's or the network's fault, not the file's
            raise
        yield b"".join(parts)
        raise BrokenStream(
            f"the {kind} data is cut off or damaged ({error}). Copy or export the file again."
        ) from None
    if parts:
        yield b"".join(parts)


def skipping(source: Iterator[bytes], count: int) -> Iterator[bytes]:
    for chunk in source:
        if count < len(chunk):
            yield chunk[count:]
        count = max(0, count - len(chunk))


def head(file: InputFile, size: int) -> bytes:
    """The first bytes. Damage further on is left for the reader to find."""
    try:
        first = next(source := chunks(file, size), b"")
        return first or next(source, b"")
    except BrokenStream as error:
        raise error.at(file, "line 1") from None


def recoded(source: Iterator[bytes], encoding: str) -> Iterator[bytes]:
    """The same text in UTF-8."""
    decoder = codecs.getincrementaldecoder(encoding)()
    try:
        for chunk in source:
            yield decoder.decode(chunk).encode()
        yield decoder.decode(b"", True).encode()
    except UnicodeError as error:
        if isinstance(error, UnicodeDecodeError):
            yield error.object[: error.start].decode(encoding, "ignore").encode()
        raise BrokenStream(f"the text is not valid {encoding}. Set `source.encoding`.") from None

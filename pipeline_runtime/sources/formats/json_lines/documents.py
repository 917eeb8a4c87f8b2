"""Rewrites a JSON array of objects, or objects that span lines, as one object per line."""

import codecs
import json
import re
from collections.abc import Iterator
from dataclasses import replace

from pipeline_runtime.errors import DataError
from pipeline_runtime.sources import limits
from pipeline_runtime.sources.formats.text import TextFile
from pipeline_runtime.sources.pieces import Span

_START = re.compile(rb"\s*(?:\[\s*(?:\{|\]\s*$)|\{[ \t]*[\r\n]\s*\")")
_BETWEEN = re.compile(r"[\s,\[\]]*")
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str)


def is_document(head: bytes) -> bool:
    return bool(_START.match(head))


def chunks(text: TextFile, span: Span) -> Iterator[tuple[bytes, int]]:
    """Chunks of lines, each with the number of its first object."""
    decoder = codecs.getincrementaldecoder("utf-8")("surrogateescape")
    held, number, line, depth, cause = "", 1, 1, 0, ""
    # An object that a chunk's end cuts is parsed again, so chunks must not be small.
    for data, _ in text.chunks(replace(span, chunk_bytes=max(span.chunk_bytes, 4 << 20)), len):
        held += decoder.decode(text.utf8(data))
        objects: list[str] = []
        at = 0
        while True:
            gap = _BETWEEN.match(held, at)
            assert gap
            at, depth = gap.end(), depth + gap[0].count("[") - gap[0].count("]")
            try:
                end = _DECODER.raw_decode(held, at)[1]
            except json.JSONDecodeError as error:
                cause = error.msg
                break
            except RecursionError:
                raise DataError(
                    f"{text.file.name}: object {number + len(objects)} is nested over "
                    f"{limits.NESTING} levels deep, which is the limit."
                ) from None
            objects.append(held[at:end].replace("\n", " ").replace("\r", " ") + "\n")
            at = end
        if objects:
            yield "".join(objects).encode("utf-8", "surrogateescape"), number
        number, line, held = number + len(objects), line + held.count("\n", 0, at), held[at:]
        if len(held) > limits.RECORD_BYTES:
            break
    if held or depth:
        raise DataError(
            f"{text.file.name}, line {line}: object {number} is cut off, not valid JSON ({cause}) "
            f"or over {limits.RECORD_LIMIT}. Export the file again, best as JSON Lines."
        )

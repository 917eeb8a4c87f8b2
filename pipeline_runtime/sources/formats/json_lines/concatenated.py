"""Puts JSON objects that have nothing between them, as Firehose writes them, on separate lines."""

import json
import re
from collections.abc import Iterator

from pipeline_runtime.errors import DataError
from pipeline_runtime.sources.formats.text import TextFile
from pipeline_runtime.sources.pieces import Span

# Outside a string, a closing brace comes just before an opening one only between two documents.
_NEXT = rb"[ \t]*\{"
# Atomic groups, since a possessive repeat of a group matches wrongly before Python 3.11.5.
_STRING = rb'"(?>(?:[^"\\\r\n]++|\\[^\r\n])*)"'
_RECORD = re.compile(
    rb'(?>(?:[^"}\r\n]++|%b|\}(?!%b))*)\}(?=%b)|[^\r\n]*+(?:\r\n?|\n)' % (_STRING, _NEXT, _NEXT)
)
_SUSPECT = re.compile(rb'\}[ \t]*\{"')
_CERTAIN = re.compile(rb'\}[ \t]*\{"\w')  # no valid line has this, not even in a string


def _records(data: bytes) -> Iterator[bytes]:
    at = 0
    while found := _RECORD.match(data, at):
        yield found[0]
        at = found.end()


def is_concatenated(head: bytes) -> bool:
    if not _SUSPECT.search(head):
        return False
    return bool(_CERTAIN.search(head)) or any(each.endswith(b"}") for each in _records(head))


def _last_end(data: bytes) -> int:
    return sum(map(len, _records(data.removesuffix(b"\r"))))


def chunks(text: TextFile, span: Span) -> Iterator[tuple[bytes, int]]:
    """Chunks of lines, each with the number of its first object."""
    number = 1
    for data, _ in text.chunks(span, _last_end):
        lines = [each.rstrip(b"\r\n") for each in _records(text.utf8(data) + b"\n")]
        lines = [each for each in lines if each.strip()]
        for at, line in enumerate(lines):
            if _SUSPECT.search(line) and not _is_json(line):
                raise DataError(
                    f"{text.file.name}: object {number + at} is not valid JSON, so the objects "
                    "after it can't be told apart. Fix it, or export the file as JSON Lines."
                )
        if lines:
            yield b"\n".join(lines) + b"\n", number
        number += len(lines)


def _is_json(line: bytes) -> bool:
    try:
        json.loads(line.decode(errors="replace"))
    except (ValueError, RecursionError):
        return False
    return True

"""Asks chardet what a source's text is, if it is not UTF-8. A run never guesses."""

import codecs
import contextlib
import re
from collections.abc import Sequence

import chardet

from pipeline_runtime.artifacts.partitions import InputFile
from pipeline_runtime.errors import DataError
from pipeline_runtime.sources.formats import streams, text
from pipeline_runtime.sources.parsing.strings import is_utf8

_SEARCHED_BYTES = 8 << 20  # of each file
_ENOUGH_LINES = 500
_WORDS_SHOWN = 5
_LONGEST_WORD = 20
_WORD = re.compile(r'[^\s,;|"]*[^\x00-\x7f][^\s,;|"]*')


def sample(files: Sequence[InputFile]) -> bytes:
    """Lines beyond ASCII, from the files that have no byte order mark."""
    lines: list[bytes] = []
    for file in files:
        with contextlib.suppress(DataError):  # reading the file will say what is wrong
            head = streams.head(file, _SEARCHED_BYTES)
            if text.is_unmarked_wide(head):
                return head[: text.HEAD_BYTES]
            if not (head.isascii() or text.marked_encoding(head)[1]):
                lines += [line for line in head.splitlines() if not line.isascii()]
        if len(lines) >= _ENOUGH_LINES:
            break
    lines = lines[:_ENOUGH_LINES]
    return b"" if 2 * sum(map(is_utf8, lines)) >= len(lines) else b"\n".join(lines) + b"\n"


def guess(sample: bytes) -> str | None:
    name = chardet.detect(sample)["encoding"] if sample else None
    return name and codecs.lookup(name).name


def words(sample: bytes, encoding: str) -> str:
    """A few as the encoding reads them, for a person to judge it by."""
    found = dict.fromkeys(_WORD.findall(sample.decode(encoding, "replace")))
    return ", ".join(word[:_LONGEST_WORD] for word in list(found)[:_WORDS_SHOWN])

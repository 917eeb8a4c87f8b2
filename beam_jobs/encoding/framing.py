"""The TFRecord container: length, its checksum, payload, its checksum."""

import struct
from collections.abc import Iterable
from typing import Any

import google_crc32c

HEADER_BYTES = 12  # a record's length, and the checksum of that
FOOTER_BYTES = 4  # the checksum of its data


def masked(crc: Any) -> Any:
    """Of an int, or of each entry of a uint32 array."""
    return (((crc >> 15) | (crc << 17)) + 0xA282EAD8) & 0xFFFFFFFF


def header(size: int) -> bytes:
    length = struct.pack("<Q", size)
    return length + struct.pack("<I", masked(google_crc32c.value(length)))


def frame(payloads: Iterable[bytes]) -> bytes:
    pieces: list[bytes] = []
    for payload in payloads:
        checksum = struct.pack("<I", masked(google_crc32c.value(payload)))
        pieces += (header(len(payload)), payload, checksum)
    return b"".join(pieces)

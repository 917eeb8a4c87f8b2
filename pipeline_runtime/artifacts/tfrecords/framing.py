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


def checksum(data: bytes) -> bytes:
    return struct.pack("<I", masked(google_crc32c.value(data)))


def header(size: int) -> bytes:
    length = struct.pack("<Q", size)
    return length + checksum(length)


def frame(payloads: Iterable[bytes]) -> bytes:
    return b"".join(part for each in payloads for part in (header(len(each)), each, checksum(each)))

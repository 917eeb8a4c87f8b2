"""The TFRecord container: length, its checksum, payload, its checksum."""

import struct
from collections.abc import Iterable
from typing import TypeVar

import google_crc32c
import numpy as np
from numpy.typing import NDArray

Crc = TypeVar("Crc", int, NDArray[np.uint32])
HEADER_BYTES, FOOTER_BYTES = 12, 4


def masked(crc: Crc) -> Crc:
    return (((crc >> 15) | (crc << 17)) + 0xA282EAD8) & 0xFFFFFFFF


def header(size: int) -> bytes:
    length = struct.pack("<Q", size)
    return length + struct.pack("<I", masked(google_crc32c.value(length)))


def frame(payloads: Iterable[bytes]) -> bytes:
    pieces = []
    for payload in payloads:
        checksum = struct.pack("<I", masked(google_crc32c.value(payload)))
        pieces += (header(len(payload)), payload, checksum)
    return b"".join(pieces)

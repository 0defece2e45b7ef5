"""The frame of a TFRecord: its length and its content, each followed by a checksum."""

import struct
from collections.abc import Iterable, Iterator

import google_crc32c

_HEAD, _TAIL = struct.Struct("<QI"), struct.Struct("<I")
FRAME_BYTES = _HEAD.size + _TAIL.size


def framed(record: bytes) -> bytes:
    length = len(record).to_bytes(8, "little")
    return b"".join([length, _TAIL.pack(_checksum(length)), record, _TAIL.pack(_checksum(record))])


def unframed(content: bytes) -> list[bytes]:
    """The records that fill these bytes."""
    return list(records_in([content]))


def records_in(pieces: Iterable[bytes]) -> Iterator[bytes]:
    """Raises ValueError at a record that is damaged or cut short."""
    held: list[bytes] = []
    size, needed = 0, _HEAD.size
    for piece in pieces:
        held.append(piece)
        size += len(piece)
        if size < needed:
            continue
        content, at, needed = b"".join(held), 0, _HEAD.size
        while len(content) - at >= _HEAD.size:
            length, checksum = _HEAD.unpack_from(content, at)
            if checksum != _checksum(content[at : at + 8]):
                raise ValueError("a checksum is wrong")
            if len(content) - at < length + FRAME_BYTES:
                needed = length + FRAME_BYTES
                break
            at += _HEAD.size
            record = content[at : at + length]
            if _TAIL.unpack_from(content, at + length) != (_checksum(record),):
                raise ValueError("a checksum is wrong")
            yield record
            at += length + _TAIL.size
        held, size = [content[at:]], len(content) - at
    if size:
        raise ValueError("it is cut short")


def _checksum(content: bytes) -> int:
    crc = google_crc32c.value(content)
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF

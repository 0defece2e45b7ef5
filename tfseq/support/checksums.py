"""A 64-bit checksum of bytes that can be put together from those of their parts.

It is CRC-32 beside CRC-32C. Stored positions depend on it, so its result must never change.
"""

import functools
import zlib
from typing import NamedTuple

import google_crc32c

# With the lowest power in the highest bit, as both CRCs have them.
_POLYNOMIALS = 0xEDB88320, 0x82F63B78
_ONE = 1 << 31


class Checksum(NamedTuple):
    length: int = 0
    crc32: int = 0
    crc32c: int = 0

    def extended(self, content: bytes | memoryview) -> "Checksum":
        return Checksum(
            self.length + len(content),
            zlib.crc32(content, self.crc32),
            google_crc32c.extend(self.crc32c, bytes(content)),
        )

    def followed_by(self, other: "Checksum") -> "Checksum":
        crcs = (
            _shifted(own, 8 * other.length, polynomial) ^ later
            for own, later, polynomial in zip(self[1:], other[1:], _POLYNOMIALS, strict=True)
        )
        return Checksum(self.length + other.length, *crcs)


def _shifted(crc: int, bits: int, polynomial: int) -> int:
    """The remainder of the CRC times x to the power `bits`."""
    for place in range(bits.bit_length() if crc else 0):
        if bits >> place & 1:
            crc = _product(crc, _power(place, polynomial), polynomial)
    return crc


@functools.cache
def _power(place: int, polynomial: int) -> int:
    """The remainder of x to the power 2**place."""
    if place == 0:
        return _ONE >> 1
    root = _power(place - 1, polynomial)
    return _product(root, root, polynomial)


def _product(one: int, other: int, polynomial: int) -> int:
    total = 0
    for place in range(32):
        if one & _ONE >> place:
            total ^= other
        other = other >> 1 ^ polynomial * (other & 1)
    return total

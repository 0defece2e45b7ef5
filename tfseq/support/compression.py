"""Decompresses a file by its suffix. Several streams in one file are read one after another."""

import bz2
import functools
import gzip
import lzma
import sys
import zlib
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

PIECE_BYTES = 2**20


class Unreadable(Exception):
    """Why the rest of a file cannot be read. The catcher knows the line, and adds the place."""


class _GzipDecompressor:
    """zlib's, with the interface that the other three share."""

    def __init__(self) -> None:
        self._zlib = zlib.decompressobj(zlib.MAX_WBITS + 16)
        self.eof, self.needs_input, self.unused_data = False, True, b""

    def decompress(self, data: bytes, max_length: int) -> bytes:
        plain = self._zlib.decompress(self._zlib.unconsumed_tail + data, max_length)
        self.eof, self.unused_data = self._zlib.eof, self._zlib.unused_data
        self.needs_input = len(plain) < max_length
        return plain


class Compression(NamedTuple):
    name: str
    # A pattern for the first bytes of such a file.
    signature: bytes
    decompressor: Callable[[], Any]
    compress: Callable[[bytes], bytes]


# Large corpora are often made with `zstd --long=31`, which the default window refuses.
_zstd = functools.partial(
    zstd.ZstdDecompressor, options={zstd.DecompressionParameter.window_log_max: 31}
)
COMPRESSIONS = {
    ".gz": Compression("gzip", rb"\x1f\x8b", _GzipDecompressor, gzip.compress),
    ".bz2": Compression("bzip2", rb"BZh[1-9]1AY&SY", bz2.BZ2Decompressor, bz2.compress),
    ".xz": Compression("xz", rb"\xfd7zXZ\x00", lzma.LZMADecompressor, lzma.compress),
    ".zst": Compression("Zstandard", rb"\x28\xb5\x2f\xfd", _zstd, zstd.compress),
}


def compression_suffix(path: str) -> str:
    """Such as ".gz", or "" for a plain file."""
    return next(filter(path.lower().endswith, COMPRESSIONS), "")


def as_named(path: str, content: bytes) -> bytes:
    """The content, compressed if the path's suffix says so."""
    suffix = compression_suffix(path)
    return COMPRESSIONS[suffix].compress(content) if suffix else content


def decompressed(pieces: Iterator[bytes], suffix: str) -> Iterator[bytes]:
    name, _, decompressor, _ = COMPRESSIONS[suffix]
    try:
        yield from _streams(pieces, decompressor)
    except EOFError:
        raise Unreadable(f"the {name} file is truncated. Copy or download it again.") from None
    except (OSError, zlib.error, lzma.LZMAError, zstd.ZstdError) as error:
        raise Unreadable(
            f"not valid {name} data: {error}. Copy it again or, if it is plain text, take "
            f"{suffix} off its name."
        ) from None


def _streams(pieces: Iterator[bytes], decompressor: Callable[[], Any]) -> Iterator[bytes]:
    """BZ2File and LZMAFile would stop in silence at padding, or at a damaged later stream."""
    stream = decompressor()
    for data in pieces:
        while data or not (stream.eof or stream.needs_input):
            if stream.eof:
                if not (data := data.lstrip(b"\0")):
                    break
                stream = decompressor()
            if plain := stream.decompress(data, PIECE_BYTES):
                yield plain
            data = stream.unused_data if stream.eof else b""
    if not stream.eof:
        raise EOFError

"""Cuts bytes into checked lines of UTF-8. Only LF ends a line."""

import codecs
import os
from collections.abc import Iterator, Sequence
from typing import IO, Any, NamedTuple

import numpy as np

from tfseq.errors import DataError
from tfseq.support.compression import Unreadable
from tfseq.support.files import read_pieces
from tfseq.support.packed_texts import TEXT_END, PackedTexts
from tfseq.support.signatures import refuse_other_than_text

_LF, _CR = b"\n\r"
_HIGH_BITS = np.uint64(0x8080808080808080)
_CR_ONLY = (
    "lines end in CR alone, as on old Macs, and only LF ends a line. Save the file with LF or "
    "CRLF line ends."
)

# Another encoding's bad bytes become a lone surrogate, which the check of each line then finds.
codecs.register_error("tfseq.mark", lambda error: ("\udcff", error.end))


class Lines(NamedTuple):
    """Consecutive lines without their ends. A faulty one is empty, and has its cause by row."""

    first: int
    texts: Sequence[bytes]
    faults: dict[int, str]


class Window(NamedTuple):
    """A part of a file: its lines or records from number `first` to number `last`.

    They lie between `start` and `stop`. In a text those are bytes, and `line` begins at `start`.
    """

    start: int = 0
    stop: int | None = None
    line: int = 1
    first: int = 1
    last: int | None = None


WHOLE = Window()


def read_lines(
    source: str | os.PathLike[str] | IO[bytes], encoding: str = "utf-8", max_line_bytes: int = 2**20
) -> Iterator[list[str]]:
    """Chunks of the lines of a path or a binary file. The first bad line raises DataError."""
    for lines in scan_lines(source, encoding, max_line_bytes):
        good = min(lines.faults, default=len(lines.texts))
        if good:
            yield [text.decode() for text in lines.texts[:good]]
        if lines.faults:
            raise DataError(f"{_name(source)}:{lines.first + good}: {lines.faults[good]}")


def scan_lines(source: Any, encoding: str, limit: int, window: Window = WHOLE) -> Iterator[Lines]:
    """Reports a line's faults and goes on. A fault of the whole file raises DataError.

    Each step reads one piece of the file, and gives no lines if none ends there.
    """
    number = window.line
    pieces = checked_pieces(source, encoding, window)
    try:
        for run in _whole_lines(_as_utf8(pieces, encoding), limit, seen_lf=number > 1):
            run = run.removeprefix(codecs.BOM_UTF8) if number == 1 else run
            texts = _packed_if_faultless(run, limit)
            lines = Lines(number, texts, {}) if texts else _checked(number, run, encoding, limit)
            number += len(lines.texts)
            yield lines if window is WHOLE else _inside(lines, window)
    except Unreadable as error:
        raise DataError(f"{_name(source)}:{number}: {error}") from None


def _inside(lines: Lines, window: Window) -> Lines:
    start = min(max(window.first - lines.first, 0), len(lines.texts))
    stop = len(lines.texts) if window.last is None else max(window.last + 1 - lines.first, start)
    faults = {row - start: cause for row, cause in lines.faults.items() if start <= row < stop}
    return Lines(lines.first + start, lines.texts[start:stop], faults)


def checked_pieces(source: Any, encoding: str, window: Window = WHOLE) -> Iterator[bytes]:
    """The bytes of a file that does not look like anything but text in this encoding."""
    source = os.fspath(source) if isinstance(source, os.PathLike) else source
    for count, piece in enumerate(read_pieces(source, window.start, window.stop)):
        if count == window.start == 0:
            _check_start(piece, _codec(encoding))
        yield piece


def _codec(encoding: str) -> str:
    return codecs.lookup(encoding).name.removesuffix("-sig")


def _name(source: Any) -> str:
    is_path = isinstance(source, str | os.PathLike)
    return str(source if is_path else getattr(source, "name", "<input>"))


def _as_utf8(pieces: Iterator[bytes], encoding: str) -> Iterator[bytes]:
    codec = _codec(encoding)
    decoder = codecs.getincrementaldecoder(codec)("tfseq.mark")
    try:
        for piece in pieces:
            yield piece if codec == "utf-8" else _marked_utf8(decoder.decode(piece))
        yield _marked_utf8(decoder.decode(b"", final=True))
    except UnicodeError as error:
        raise Unreadable(f"the file is not {encoding}: {error}. Correct `encoding`.") from None


def _marked_utf8(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


def _check_start(head: bytes, codec: str) -> None:
    """Refuses a file that would otherwise be misread, or be faulty on every line."""
    refuse_other_than_text(head)
    if head.startswith(codecs.BOM_UTF8) and codec != "utf-8":
        raise Unreadable(f"the file is marked as UTF-8, not {codec}. Remove `encoding`.")
    if codec.startswith(("utf-16", "utf-32")):
        return
    if found := _utf16_name(head):
        raise Unreadable(
            f"the file is UTF-16, not {codec.upper()}. Save it as UTF-8, or set "
            f"`encoding: {found}`."
        )


def _utf16_name(head: bytes) -> str | None:
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    # Without a BOM it can pass for UTF-8, but has a NUL beside every line end and every space.
    ends = max(head.count(b"\n\0"), head.count(b"\0\n"))
    if 2 * ends > head.count(b"\n") and head.count(b"\0") > 2 * ends:
        return "utf-16-be" if head.index(b"\n") % 2 else "utf-16-le"
    return None


def _whole_lines(pieces: Iterator[bytes], limit: int, seen_lf: bool) -> Iterator[bytearray]:
    """Runs of lines, each with its LF. Of an overlong line, only enough to show that it is."""
    rest, discarding = bytearray(), False
    for piece in pieces:
        if discarding:
            _, lf, piece = piece.partition(b"\n")
            discarding = not lf
        run = bytearray()
        if end := piece.rfind(b"\n") + 1:
            run, rest, seen_lf = run.join([rest, memoryview(piece)[:end]]), bytearray(), True
        rest += piece[end:]
        yield run
        # A BOM and a CR do not count towards the limit.
        if len(rest) > limit + 4:
            if not seen_lf and b"\r" in rest[:limit]:
                raise Unreadable(_CR_ONLY)
            yield rest + b"...\n"
            rest, seen_lf, discarding = bytearray(), True, True
    if not seen_lf and b"\r" in rest.rstrip(b"\r"):
        raise Unreadable(_CR_ONLY)
    if rest and (seen_lf or rest != codecs.BOM_UTF8):
        yield rest + b"\n"


def _packed_if_faultless(run: bytearray, limit: int) -> PackedTexts | None:
    """Checks all lines at once, and takes over the run's memory if they pass."""
    array = np.frombuffer(run, np.uint8)
    ends = (array == _LF).nonzero()[0]
    if not (len(ends) and _is_utf8(run)):
        return None
    if (has_cr := array[ends - 1] == _CR).any():
        run, ends = run.replace(b"\r", b""), ends - has_cr.cumsum()
        if len(run) != ends[-1] + 1:
            return None  # Not every CR was part of a CRLF.
        array = np.frombuffer(run, np.uint8)
    texts = PackedTexts(run, np.concatenate([[0], ends + 1]))
    if len(run) > limit and texts.lengths.max() > limit:
        return None
    array[ends] = ord(TEXT_END)
    return texts


def _is_utf8(content: bytearray) -> bool:
    """Each stretch of ASCII is first cut down to a few bytes.

    Decoding it all is slower, holds the GIL, and fragments a reading thread's heap.
    """
    words = np.frombuffer(content, np.uint64, len(content) // 8)
    kept = (words & _HIGH_BITS) != 0
    kept[1:] |= kept[:-1]
    try:
        (words.compress(kept).tobytes() + content[words.nbytes :]).decode()
    except UnicodeDecodeError:
        return False
    return True


def _checked(first: int, run: bytearray, encoding: str, limit: int) -> Lines:
    texts = [text.rstrip(b"\r") for text in bytes(run).split(b"\n")[:-1]]
    faults = {}
    if max(map(len, texts), default=0) > limit or not _is_utf8(run):
        for row, text in enumerate(texts):
            if fault := _length_fault(text, limit) or _decoding_fault(text, encoding):
                faults[row], texts[row] = fault, b""
    return Lines(first, texts, faults)


def _length_fault(text: bytes, limit: int) -> str | None:
    if len(text) <= limit:
        return None
    return f"the line is longer than {limit:,} bytes. Split it, or raise max_line_bytes."


def _decoding_fault(text: bytes, encoding: str) -> str | None:
    try:
        text.decode()
    except UnicodeDecodeError as error:
        before = text[max(0, error.start - 20) : error.start].decode(errors="ignore")
        is_utf8 = codecs.lookup(encoding).name.startswith("utf-8")
        byte = f"byte 0x{text[error.start]:02x}" if is_utf8 else "a byte"
        place = f"after {before!r}" if before else "at the start of the line"
        return (
            f"{byte} {place} is not valid {encoding.upper()}. Save the file as UTF-8, or set "
            "`encoding` to what it is, such as cp1252."
        )
    return None

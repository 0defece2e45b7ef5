"""Tells from a file's first bytes that it is not what it was given as."""

import re
import reprlib
import tarfile

from tfseq.errors import DataError
from tfseq.support.compression import COMPRESSIONS, Unreadable

_POINTER = re.compile(rb"version https://(git-lfs|hawser)\.github\.com/spec/v1\r?\n")
# An XML declaration, or how the files of WMT, IWSLT, NIST, TMX and WikiExtractor begin.
_MARKUP = re.compile(
    rb"\s*<(\?xml\s|!DOCTYPE\s|(srcset|refset|tstset|mteval|tmx|xliff|dataset|doc|seg)[\s>]"
    rb"|url>http)",
    re.IGNORECASE,
)
_UNPACK = "Unpack it, and name the files that it holds."
_NOT_TEXT = {
    rb"PK\x03\x04|PK\x05\x06": "a zip archive or a workbook. Unzip it, or export it as CSV.",
    rb"7z\xbc\xaf\x27\x1c": f"a 7z archive. {_UNPACK}",
    rb"Rar!\x1a\x07": f"a RAR archive. {_UNPACK}",
    rb"PAR1\x15": "Parquet, not text. Give it as `path`, with `format: parquet`.",
    **{
        signature: f"{name} data. End its name in {suffix}, or decompress it."
        for suffix, (name, signature, *_) in COMPRESSIONS.items()
    },
}


def refuse_pointer(head: bytes) -> None:
    if _POINTER.match(head):
        raise Unreadable(
            "the file is a Git LFS pointer, which only stands in for the data. Fetch that with "
            "`git lfs pull`."
        )


def refuse_other_than_text(head: bytes) -> None:
    for signature, what in _NOT_TEXT.items():
        if re.match(signature, head):
            raise Unreadable(f"the file is {what}")
    try:
        tarfile.TarInfo.frombuf(head[: tarfile.BLOCKSIZE], "utf-8", "replace")
    except tarfile.HeaderError:
        return
    raise Unreadable(f"the file is a tar archive. {_UNPACK}")


def refuse_markup(path: str, first_line: bytes) -> None:
    """For a file that is to hold a sentence on each line."""
    if _MARKUP.match(first_line):
        raise DataError(
            f"{path}:1: the file begins with {reprlib.repr(first_line.decode())}, so it is SGML or "
            "XML, and its tags would be taken for text. End a test set's name in .sgm, give "
            "TMX as `path`, or extract the sentences. "
            "To learn the markup itself, use `format: documents` or JSON Lines."
        )

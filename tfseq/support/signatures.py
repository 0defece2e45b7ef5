"""Tells from a file's first bytes that it is not what it was given as."""

import re
import tarfile

from tfseq.support.compression import COMPRESSIONS, Unreadable

_POINTER = re.compile(rb"version https://(git-lfs|hawser)\.github\.com/spec/v1\r?\n")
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

"""Reads a whole JSON file, whose lines may be of any length."""

import json
import re
from collections.abc import Iterator
from typing import Any

from tfseq.errors import DataError
from tfseq.support.compression import Unreadable
from tfseq.support.files import read_bytes
from tfseq.support.signatures import refuse_other_than_text

# Files that were joined by `cat` keep their BOMs.
_VALUE_START = re.compile(r"[^\s\ufeff]")


def read_text(path: str, encoding: str) -> str:
    content = read_bytes(path)
    try:
        refuse_other_than_text(content)
        return content.decode(encoding)
    except Unreadable as error:
        raise DataError(f"{path}: {error}") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise DataError(
            f"{path}:{line}: byte 0x{error.object[error.start]:02x}, at offset {error.start:,}, "
            f"is not valid {encoding.upper()}. Save the file as UTF-8, or set `encoding` to what "
            "it is, such as utf-16 or cp1252."
        ) from None


def json_values(path: str, text: str) -> Iterator[tuple[int, Any]]:
    """Each top-level value with its first line: one, or many if the text is JSON Lines."""
    decoder, line, previous, end = json.JSONDecoder(), 1, 0, 0
    while found := _VALUE_START.search(text, end):
        line += text.count("\n", previous, found.start())
        previous = found.start()
        try:
            value, end = decoder.raw_decode(text, previous)
        except json.JSONDecodeError as error:
            raise DataError(
                f"{path}:{error.lineno}: not valid JSON ({error.msg}: column {error.colno}, at "
                f"{text[error.pos : error.pos + 30]!r}). Correct it or, if the file was cut "
                "short, copy it again."
            ) from None
        except (ValueError, RecursionError) as error:
            raise DataError(f"{path}:{line}: not valid JSON ({error}). Correct it.") from None
        yield line, value

"""Reads a whole JSON file, whose lines may be of any length."""

import json
import re
from collections.abc import Iterator
from typing import Any

from tfseq.errors import DataError
from tfseq.support.compression import Unreadable
from tfseq.support.lines import checked_pieces

# Files that were joined by `cat` keep their BOMs.
VALUE_START = re.compile(r"[^\s\ufeff]")


def read_text(path: str, encoding: str) -> str:
    try:
        return b"".join(checked_pieces(path, encoding)).decode(encoding)
    except Unreadable as error:
        raise DataError(f"{path}: {error}") from None
    except UnicodeDecodeError as error:
        raise bad_byte(path, 1, error, encoding) from None


def bad_byte(path: str, first_line: int, error: UnicodeDecodeError, encoding: str) -> DataError:
    line = first_line + error.object.count(b"\n", 0, error.start)
    before = error.object[max(0, error.start - 20) : error.start].decode(errors="ignore")
    return DataError(
        f"{path}:{line}: byte 0x{error.object[error.start]:02x}, after {before!r}, is not valid "
        f"{encoding.upper()}. Save the file as UTF-8, or set `encoding` to what it is, such as "
        "utf-16 or cp1252."
    )


def bad_json(place: str, cause: str, text: str) -> DataError:
    return DataError(
        f"{place}: not valid JSON ({cause}, at {text!r}). Correct it or, if the file was cut "
        "short, copy it again."
    )


def json_values(path: str, text: str) -> Iterator[tuple[int, Any]]:
    """Each top-level value with its first line: one, or many if the text is JSON Lines."""
    decoder, line, previous, end = json.JSONDecoder(), 1, 0, 0
    while found := VALUE_START.search(text, end):
        line += text.count("\n", previous, found.start())
        previous = found.start()
        try:
            value, end = decoder.raw_decode(text, previous)
        except json.JSONDecodeError as error:
            cause, there = f"{error.msg}: column {error.colno}", text[error.pos : error.pos + 30]
            raise bad_json(f"{path}:{error.lineno}", cause, there) from None
        except (ValueError, RecursionError) as error:
            raise DataError(f"{path}:{line}: not valid JSON ({error}). Correct it.") from None
        yield line, value

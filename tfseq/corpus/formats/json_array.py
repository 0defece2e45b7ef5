"""Reads a JSON array of records, a record at a time."""

import codecs
import json
from collections.abc import Iterator
from typing import Any

from tfseq.corpus.formats.base import FormatKind
from tfseq.corpus.questions.reader import nesting_key
from tfseq.corpus.source import CorpusFile
from tfseq.errors import DataError
from tfseq.support.compression import Unreadable
from tfseq.support.json_text import VALUE_START, bad_byte, bad_json
from tfseq.support.lines import checked_pieces

# A value that is cut short fails within this many characters of the cut, or as an open string.
_NEAR_THE_END = 16


def _records(file: CorpusFile) -> Iterator[tuple[int, Any]]:
    """A file may hold several arrays, and records outside any."""
    text = _JsonStream(file)
    while text.peek():
        if not text.take("["):
            yield text.value()
        elif not text.take("]"):
            yield text.value()
            while text.take(","):
                yield text.value()
            if not text.take("]"):
                raise text.fault("Expecting ',' or ']'")


def is_nested(file: CorpusFile) -> bool:
    """Whether its first record only holds others, as in SQuAD."""
    _, first = next(_records(file), (1, {}))
    if isinstance(first, dict):
        first = first.get(nesting_key(first))
    first = first[0] if isinstance(first, list) and first else first
    return first == [] or isinstance(first, dict)


class _JsonStream:
    """Holds little more of the file than the value that is being read."""

    def __init__(self, file: CorpusFile) -> None:
        self._file, self._decoder = file, json.JSONDecoder()
        self._pieces = codecs.iterdecode(checked_pieces(file.path, file.encoding), file.encoding)
        self._text, self._at, self._line = "", 0, 1

    def peek(self) -> str:
        """The next character after any whitespace, or "" at the end."""
        while not (found := VALUE_START.search(self._text, self._at)):
            self._advance(len(self._text))
            if not self._read_more():
                return ""
        self._advance(found.start())
        return found[0]

    def take(self, mark: str) -> bool:
        is_next = self.peek() == mark
        self._at += is_next
        return is_next

    def value(self) -> tuple[int, Any]:
        """With its first line."""
        self.peek()
        while True:
            try:
                value, end = self._decoder.raw_decode(self._text, self._at)
            except json.JSONDecodeError as error:
                may_be_cut = self._is_near_end(error.pos) or error.msg.startswith("Unterminated")
                if may_be_cut and self._read_more():
                    continue
                self._advance(error.pos)
                raise self.fault(error.msg) from None
            except (ValueError, RecursionError) as error:
                raise self.fault(str(error)) from None
            if not (self._is_near_end(end) and self._read_more()):
                line = self._line
                self._advance(end)
                return line, value

    def fault(self, cause: str) -> DataError:
        return bad_json(f"{self._file}:{self._line}", cause, self._text[self._at : self._at + 30])

    def _is_near_end(self, place: int) -> bool:
        return len(self._text) - place < _NEAR_THE_END

    def _advance(self, place: int) -> None:
        self._line += self._text.count("\n", self._at, place)
        self._at = place

    def _read_more(self) -> bool:
        """Doubles what is held, so that a long value is parsed only a few times."""
        parts, added = [self._text[self._at :]], 0
        try:
            while added <= len(parts[0]) and (piece := next(self._pieces, "")):
                parts.append(piece)
                added += len(piece)
        except (Unreadable, UnicodeError) as error:
            line = self._line + sum(part.count("\n") for part in parts)
            if isinstance(error, UnicodeDecodeError):
                raise bad_byte(self._file.path, line, error, self._file.encoding) from None
            raise DataError(f"{self._file}:{line}: {error}") from None
        if added:
            self._text, self._at = "".join(parts), 0
        return bool(added)


JSON_ARRAY = FormatKind(_records, suffixes=(".json",))

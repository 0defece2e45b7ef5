"""Reads CoNLL and CoNLL-U: a word on each line, and a blank line after each sentence."""

import collections
import itertools
import re
import reprlib
from collections.abc import Iterator, Sequence
from typing import Any

from tfseq.corpus.formats.base import FormatKind
from tfseq.corpus.records import Malformed, Reading, chunked
from tfseq.corpus.source import CorpusFile, Piece, Source
from tfseq.errors import DataError

CONLLU_COLUMNS = ("id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc")

_SAMPLE_LINES = 200
_DOCUMENT_START = "-DOCSTART-"
_METADATA = re.compile(
    r"# *[\w.:-]+( [\w.:-]+)? *= |# new(doc|par)\b|#(begin|end) document\b|# id [\w-]*\d"
)
_SETTING = re.compile(r"\w+=\S+")
_WORD_ID = re.compile(r"\d+([-.]\d+)?")


def _read(source: Source, _: object, pieces: Sequence[Piece]) -> Reading:
    held = source.held_by_first(_Sentences(source, path).places for path in source.paths)
    chunks = (
        chunk
        for number, file in source.files_of(pieces)
        for chunk in chunked(number, held, _Sentences(source, file.path).records(held))
    )
    return Reading(source.columns(held), chunks)


class WordLines:
    """One file. Its first lines tell what parts the columns, and how many there are.

    Attributes:
      usual: The fields of a line that has as many as most.
      is_numbered: Whether the first column counts the words, as in CoNLL-U.
    """

    def __init__(self, file: CorpusFile) -> None:
        lines = file.lines_or_faults()
        head: list[tuple[int, str | Malformed]] = []
        sample: dict[int, str] = {}
        hashed: dict[int, str] = {}
        for line, text in lines:
            head.append((line, text))
            if isinstance(text, str) and not (_ends_sentence(text) or _METADATA.match(text)):
                (hashed if text.startswith("#") else sample)[line] = text
            if len(sample) + len(hashed) == _SAMPLE_LINES:
                break
        self._lines = itertools.chain(head, lines)
        sample = sample or hashed
        self._has_tabs = 2 * sum("\t" in text.strip(" \t") for text in sample.values()) > len(
            sample
        )
        rows = {line: self._fields(text) for line, text in sample.items()}
        widths = collections.Counter(map(len, rows.values()))
        self._line = max(rows, key=lambda line: widths[len(rows[line])], default=1)
        self.usual = rows.get(self._line, [])
        self.is_numbered = len(self.usual) > 2 and all(
            _WORD_ID.fullmatch(row[0]) for row in rows.values() if len(row) == len(self.usual)
        )

    def _fields(self, text: str) -> list[str]:
        if self._has_tabs:
            return [cell.strip(" ") for cell in text.rstrip(" \t").split("\t")]
        return list(filter(None, text.replace("\t", " ").split(" ")))

    def _is_comment(self, text: str, row: list[str]) -> bool:
        """A word may begin with # too, as a hashtag does."""
        if not text.startswith("#"):
            return False
        if self.is_numbered or _METADATA.match(text) or row[0].startswith("# "):
            return True
        is_unlike = len(row) != len(self.usual) or ("\t" in text.strip() and not self._has_tabs)
        sets = _SETTING.fullmatch(row[-1]) and not _SETTING.fullmatch(self.usual[-1])
        return row[0] == "#" and bool(is_unlike or sets)


class _Sentences(WordLines):
    """A file's sentences, as the values of a corpus's features."""

    def __init__(self, source: Source, path: str) -> None:
        super().__init__(source.file(path))
        self._source, self._path = source, path
        self.places = self._find_places() if self.usual else {}
        # What is read as words is no count of them.
        if any(
            at == 0 and source.features[name].type == "text" for name, at in self.places.items()
        ):
            self.is_numbered = False

    def records(self, held: Sequence[str]) -> Iterator[tuple[int, list[Any] | Malformed]]:
        """A malformed sentence comes with the line at fault, and a good one with its first."""
        if self.places and list(self.places) != list(held):
            raise self._refusal(f"holds {', '.join(self.places)}, but another {', '.join(held)}")
        for is_gap, lines in itertools.groupby(self._lines, lambda each: _ends_sentence(each[1])):
            if not is_gap and (sentence := self._sentence(lines, held)):
                yield sentence

    def _sentence(
        self, lines: Iterator[tuple[int, str | Malformed]], held: Sequence[str]
    ) -> tuple[int, list[Any] | Malformed] | None:
        rows: list[list[str]] = []
        first, size, limit = 0, 0, self._source.corpus.max_line_bytes
        for line, text in lines:
            if isinstance(text, Malformed):
                return line, text
            # Files that were joined by `cat` keep their BOMs.
            text = text if rows else text.removeprefix("\ufeff")
            row = self._fields(text)
            if not rows and self._is_comment(text, row):
                continue
            if len(row) != len(self.usual):
                return line, Malformed(
                    f"the line has {len(row)} of {len(self.usual)} columns: {reprlib.repr(row)}. "
                    f"Write it like line {self._line}, {reprlib.repr(self.usual)}, with "
                    f"{'tabs' if self._has_tabs else 'spaces'} between them."
                )
            first, size = first or line, size + len(text.encode())
            if size > limit:
                return first, Malformed(
                    f"the sentence is longer than {limit:,} bytes. Put a blank line after each "
                    "sentence, or raise max_line_bytes."
                )
            rows.append(row)
        rows = _spoken_words(rows) if self.is_numbered else rows
        return (first, [self._value(name, rows) for name in held]) if rows else None

    def _value(self, name: str, rows: list[list[str]]) -> list[str] | str:
        cells = [row[self.places[name]] for row in rows]
        feature = self._source.features[name]
        return cells if feature.depth and feature.type != "ids" else " ".join(cells)

    def _find_places(self) -> dict[str, int]:
        features, width = self._source.features, len(self.usual)
        if columns := self._source.corpus.columns:
            return {name: self._place(columns[name]) for name in features}
        names = sorted(features.keys() - {"weight"}, key=list(features).index)
        names.sort(key=lambda name: features[name].type != "text")
        if self.is_numbered or not len(self._source.required) <= width <= len(names):
            raise self._refusal(f"does not show which columns are {', '.join(names)}")
        return {name: place for place, name in enumerate(names[:width])}

    def _place(self, column: int | str) -> int:
        if isinstance(column, int) and column < len(self.usual):
            return column
        if len(self.usual) == len(CONLLU_COLUMNS) and str(column).lower() in CONLLU_COLUMNS:
            return CONLLU_COLUMNS.index(str(column).lower())
        raise self._refusal(f"has no column {column!r}")

    def _refusal(self, problem: str) -> DataError:
        found = ", ".join(f"{at}: {reprlib.repr(cell)}" for at, cell in enumerate(self.usual[:50]))
        return DataError(
            f"{self._path}:{self._line}: the file {problem}. Its columns are {found}. Set "
            "`columns` to numbers from 0 or, for CoNLL-U, to names such as form and upos."
        )


def _spoken_words(rows: list[list[str]]) -> list[list[str]]:
    """Less CoNLL-U's contractions, such as 1-2 before word 1, and left-out words, such as 1.1."""
    ids = [row[0] for row in rows]
    if "1" not in ids:
        return rows
    known = {"0", *ids}
    return [row for row in rows if row[0].isdecimal() or re.split("[-.]", row[0])[0] not in known]


def _ends_sentence(text: str | Malformed) -> bool:
    return isinstance(text, str) and (not text.strip(" \t") or text.startswith(_DOCUMENT_START))


CONLL = FormatKind(table=_read, suffixes=(".conll", ".conllu"), common_keys=("columns",))

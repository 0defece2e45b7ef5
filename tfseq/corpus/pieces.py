"""Divides a corpus into the inputs of its shards: small files are joined, and large ones cut.

A text file is cut between lines. So that each piece knows its lines' numbers, and aligned files
are cut at the same line, tasks first count the line ends of each large file.
"""

import bisect
import codecs
import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, cast

import numpy as np

from tfseq.corpus.building import MOST_SHARDS, SHARE_THE_CACHE
from tfseq.corpus.cache import Entry
from tfseq.corpus.formats.table_options import TableOptions
from tfseq.corpus.readers import kind_of
from tfseq.corpus.segments import is_sgml
from tfseq.corpus.settings import Corpus
from tfseq.corpus.source import Piece, Source
from tfseq.errors import DataError
from tfseq.support import files, notes, tasks
from tfseq.support.compression import Unreadable, compression_suffix
from tfseq.support.hashing import digest
from tfseq.support.lines import Window
from tfseq.support.tasks import Advance, CacheTask

SHARD_BYTES = 2**25
_MARKS_PER_TASK = 64
# About how much larger a file is once it is decompressed.
_COMPRESSION = 3


class _Mark(NamedTuple):
    """The start of a line, and the line ends and the double quotes that come before it."""

    byte: int
    lines: int
    quotes: int


class Division:
    """Once its `tasks` are done, `shards` tells what each shard reads."""

    def __init__(self, source: Source, entry: Entry) -> None:
        self._source, self._corpus = source, cast(Corpus, source.corpus)
        self._entry, self._kind = entry, kind_of(source)
        self._sizes = [sum(map(self._plain_size, {*each.values()})) for each in source.file_sets]
        self._shard_bytes = max(SHARD_BYTES, sum(self._sizes) // MOST_SHARDS)
        # These count examples from the corpus's start: a limit, and a question without an id.
        self._is_one_shard = bool(self._corpus.limit or source.is_qa or self._kind.holds_questions)
        options = self._corpus.options
        self._delimiter = None
        if isinstance(options, TableOptions) and options.is_quoted:
            self._delimiter = options.separator.encode()
        cut = filter(self._is_cut_by_lines, range(len(self._sizes)))
        paths = (path for number in cut for path in source.file_sets[number].values())
        self._counts = {path: self._counting(path) for path in paths}
        self.tasks = [task for own in self._counts.values() for task in own]

    def shards(self) -> list[tuple[list[Piece], int]]:
        """Each one's pieces, and about how many bytes those have."""
        inputs: list[list[Piece]] = []
        sizes: list[int] = []
        for number, size in enumerate(self._sizes):
            pieces = self._pieces(number)
            if inputs and (self._is_one_shard or sizes[-1] + size <= self._shard_bytes):
                inputs[-1] += pieces
                sizes[-1] += size
            else:
                inputs += [[piece] for piece in pieces]
                sizes += [size // len(pieces)] * len(pieces)
        return list(zip(inputs, sizes, strict=True))

    def _plain_size(self, path: str) -> int:
        size = self._entry.stamps[path].size if path in self._entry.stamps else 0
        return size * (_COMPRESSION if compression_suffix(path) else 1)

    def _is_large(self, number: int) -> bool:
        is_plain = not any(map(compression_suffix, self._source.file_sets[number].values()))
        return self._sizes[number] > 1.5 * self._shard_bytes and is_plain and not self._is_one_shard

    def _is_cut_by_lines(self, number: int) -> bool:
        is_utf8 = codecs.lookup(self._corpus.encoding).name.startswith("utf-8")
        has_tags = any(map(is_sgml, self._source.file_sets[number].values()))
        return self._kind.is_by_line and is_utf8 and not has_tags and self._is_large(number)

    def _counting(self, path: str) -> list[CacheTask]:
        size = self._entry.stamps[path].size
        return [
            CacheTask(
                self._entry.path(f"lines-{digest(path)[:16]}-{start}{notes.SUFFIX}"),
                functools.partial(_count, path, start, stop, self._delimiter),
            )
            for start, stop in itertools.pairwise([*range(0, size, self._shard_bytes), size])
        ]

    def _pieces(self, number: int) -> list[Piece]:
        paths = list(dict.fromkeys(self._source.file_sets[number].values()))
        count = round(self._sizes[number] / self._shard_bytes)
        windows: Sequence[Sequence[Window]] = ()
        if self._is_cut_by_lines(number):
            windows = _line_windows(list(map(self._marks, paths)), count)
        elif self._kind.divide and self._is_large(number):
            windows = [[each] for each in self._kind.divide(self._source.file(paths[0]), count)]
        pieces = [Piece(number, dict(zip(paths, each, strict=True))) for each in windows]
        return pieces if len(pieces) > 1 else [Piece(number)]

    def _marks(self, path: str) -> list[_Mark]:
        """Some places at which a record starts, as far as quotes tell that beyond doubt."""
        marks, lines, quotes = [_Mark(0, 0, 0)], 0, 0
        for counted in tasks.results_of(self._counts[path]):
            if counted is None:
                raise DataError(f"The lines of {path} were not counted. {SHARE_THE_CACHE}")
            if not counted["is_regular"][quotes % 2]:
                break
            found = (_Mark(at, lines + ends, quotes + seen) for at, ends, seen in counted["marks"])
            marks += [mark for mark in found if mark.quotes % 2 == 0]
            lines, quotes = lines + counted["lines"], quotes + counted["quotes"]
        return marks


def _count(path: str, start: int, stop: int, delimiter: bytes | None, _: Advance) -> dict[str, Any]:
    """Counts in these bytes. Quotes count only in a table with a `delimiter` and CSV's quoting.

    "is_regular" says whether all of them stand at the edges of fields: if an even number of them
    comes before these bytes, and if an odd number does.
    """
    marks, lines, quotes, is_regular = [], 0, 0, np.ones(2, bool)
    try:
        before = b"".join(files.stored_pieces(path, start - 1, start)) if start else b"\n"
        for piece in files.stored_pieces(path, start, stop):
            lines += int(np.count_nonzero(np.frombuffer(piece, np.uint8) == ord("\n")))
            if delimiter:
                text = piece if start else piece.removeprefix(codecs.BOM_UTF8)
                is_regular &= np.roll(_are_regular(before + text, delimiter), quotes)
                quotes += piece.count(b'"')
            if end := piece.rfind(b"\n") + 1:
                later = piece.count(b'"', end) if delimiter else 0
                marks.append(_Mark(start + end, lines, quotes - later))
            start, before = start + len(piece), piece[-1:]
    except Unreadable as error:
        raise DataError(f"{path}: {error}") from None
    marks = marks[:: len(marks) // _MARKS_PER_TASK + 1]
    return {"marks": marks, "lines": lines, "quotes": quotes, "is_regular": is_regular.tolist()}


def _are_regular(text: bytes, delimiter: bytes) -> list[bool]:
    """As "is_regular", for the text after its first byte."""
    array = np.frombuffer(text, np.uint8)
    is_quote, is_edge = array == ord('"'), np.isin(array, list(b'"\r\n' + delimiter))
    # Whether each byte but the last is followed by the inside of a field, were the first not.
    is_inside = (is_quote.cumsum() - is_quote[0])[:-1] % 2 == 1
    opens_badly, closes_badly = is_quote[1:] & ~is_edge[:-1], is_quote[:-1] & ~is_edge[1:]
    is_bad = opens_badly | closes_badly
    return [not (is_bad & ~is_inside).any(), not (is_bad & is_inside).any()]


def _line_windows(marks: Sequence[Sequence[_Mark]], count: int) -> list[Sequence[Window]]:
    """For each of about `count` pieces, its window on each of the aligned files."""
    # Past the shortest file there is no cut, so that the last piece finds if the lengths differ.
    last = min(own[-1].lines for own in marks)
    largest = max(marks, key=lambda own: own[-1].byte)
    usable = [mark for mark in largest if 0 < mark.lines < last]
    wanted = np.arange(1, count) * largest[-1].byte // count
    chosen = np.searchsorted([mark.byte for mark in usable], wanted).tolist()
    cuts = sorted({usable[at].lines for at in chosen if at < len(usable)})
    return list(zip(*(_windows(own, cuts) for own in marks), strict=True))


def _windows(marks: Sequence[_Mark], cuts: Sequence[int]) -> Iterator[Window]:
    lines = [mark.lines for mark in marks]
    for before, last in itertools.pairwise([0, *cuts, None]):
        assert before is not None, "only the last window is open"
        start = marks[bisect.bisect_right(lines, before) - 1]
        stop = None if last is None else marks[bisect.bisect_left(lines, last)].byte
        yield Window(start.byte, stop, start.lines + 1, before + 1, last)

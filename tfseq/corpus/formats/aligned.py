"""Reads line-aligned files: one for each feature, with an example on each line."""

import collections
import itertools
from collections.abc import Iterator, Sequence

from tfseq.corpus.formats.base import FormatKind
from tfseq.corpus.records import Chunk, Malformed, Reading
from tfseq.corpus.segments import Segment, is_sgml, segments_of
from tfseq.corpus.source import Piece, Source
from tfseq.errors import DataError
from tfseq.support.lines import Lines, scan_lines
from tfseq.support.signatures import refuse_markup

_SEGMENTS_AT_ONCE = 1024


def _read(source: Source, _: object, pieces: Sequence[Piece]) -> Reading:
    chunks = (chunk for piece in pieces for chunk in _chunks(source, piece))
    return Reading(source.columns(source.features), chunks)


class _Cursor:
    """Hands out a file's lines in the amounts that the other files can match."""

    def __init__(self, scanned: Iterator[Lines], first: int) -> None:
        self._scanned = (lines for lines in scanned if lines.texts)
        self._lines = Lines(first, [], {})

    def available(self) -> int:
        if not self._lines.texts:
            self._lines = next(self._scanned, self._lines)
        return len(self._lines.texts)

    def take(self, count: int) -> Lines:
        first, texts, faults = self._lines
        later = {row - count: cause for row, cause in faults.items() if row >= count}
        self._lines = Lines(first + count, texts[count:], later)
        return Lines(first, texts[:count], {row: faults[row] for row in faults if row < count})

    def count_to_end(self) -> int:
        while count := self.available():
            self.take(count)
        return self._lines.first - 1


def _chunks(source: Source, piece: Piece) -> Iterator[Chunk]:
    corpus, files, cursors = source.corpus, source.file_sets[piece.file_set], {}
    # The files of SGML, with the segments that have been read of each and not yet compared.
    named = {name: collections.deque[Segment]() for name in files if is_sgml(files[name])}
    for name, path in files.items():
        window = piece.window_on(path)
        scanned = scan_lines(path, corpus.encoding, corpus.max_line_bytes, window)
        if name in named:
            segments = segments_of(path, corpus.encoding, corpus.max_line_bytes)
            scanned = _as_lines(segments, named[name])
        cursors[name], line = _Cursor(scanned, window.first), window.first
    while count := min(cursor.available() for cursor in cursors.values()):
        chunk = Chunk(piece.file_set, range(line, line + count), {}, {})
        for name, cursor in cursors.items():
            _, chunk.values[name], faults = cursor.take(count)
            if line == 1 and name not in named:
                refuse_markup(files[name], next(iter(chunk.values[name][:1])))
            for row, cause in faults.items():
                chunk.faults.setdefault(row, Malformed(cause, name))
        for _ in range(count if named else 0):
            _require_same({files[name]: own.popleft() for name, own in named.items()})
        yield chunk
        line += count
    counts = {files[name]: cursor.count_to_end() for name, cursor in cursors.items()}
    if len(set(counts.values())) > 1:
        found = ", but ".join(f"{path} has {count:,} lines" for path, count in counts.items())
        raise DataError(
            f"{found}. Line-aligned files need equally many. Look for a missing line, a line "
            "break inside a sentence, or blank lines at the end."
        )


def _as_lines(segments: Iterator[Segment], seen: collections.deque[Segment]) -> Iterator[Lines]:
    number = 1
    while some := list(itertools.islice(segments, _SEGMENTS_AT_ONCE)):
        seen += some
        yield Lines(number, [each.text.encode() for each in some], {})
        number += len(some)


def _require_same(by_path: dict[str, Segment]) -> None:
    if len({each.name for each in by_path.values()}) > 1:
        found = ", but ".join(
            f"{path}:{line} has segment {segment} of the document {document!r}"
            for path, (line, (document, segment), _) in by_path.items()
        )
        raise DataError(f"{found}. Give the files of one test set, with one order of documents.")


ALIGNED = FormatKind(table=_read, common_keys=(), is_by_line=True)

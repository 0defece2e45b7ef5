"""Reads line-aligned files: one for each feature, with an example on each line."""

import collections
import itertools
from collections.abc import Iterator

from tfseq.corpus.formats.base import FormatKind
from tfseq.corpus.records import Chunk, Malformed, Reading
from tfseq.corpus.source import Source
from tfseq.errors import DataError
from tfseq.support.lines import Lines, scan_lines
from tfseq.support.signatures import refuse_markup
from tfseq.support.threads import read_ahead, thread_pool

# Each file is read by so many pieces at a time, and so many shards are begun before their turn.
_PIECES_AHEAD, _SHARDS_AHEAD = 4, 2
_THREADS = 4


def _read(source: Source, _: object) -> Reading:
    return Reading(source.columns(source.features), _all_chunks(source))


class _Cursor:
    """Hands out a file's lines in the amounts that the other files can match."""

    def __init__(self, scanned: Iterator[Lines]) -> None:
        self._scanned = (lines for lines in scanned if lines.texts)
        self._lines = Lines(1, [], {})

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


def _all_chunks(source: Source) -> Iterator[Chunk]:
    corpus = source.corpus

    def begin(path: str) -> _Cursor:
        scanned = scan_lines(path, corpus.encoding, corpus.max_line_bytes)
        return _Cursor(read_ahead(pool, scanned, _PIECES_AHEAD))

    with thread_pool(_THREADS) as pool:
        shards = ({name: begin(path) for name, path in files.items()} for files in source.shards)
        begun = collections.deque(itertools.islice(shards, _SHARDS_AHEAD))
        for shard, files in enumerate(source.shards):
            begun.extend(itertools.islice(shards, 1))
            yield from _chunks(shard, files, begun.popleft())


def _chunks(shard: int, files: dict[str, str], cursors: dict[str, _Cursor]) -> Iterator[Chunk]:
    line = 1
    while count := min(cursor.available() for cursor in cursors.values()):
        chunk = Chunk(shard, range(line, line + count), {}, {})
        for name, cursor in cursors.items():
            _, chunk.values[name], faults = cursor.take(count)
            if line == 1:
                refuse_markup(files[name], next(iter(chunk.values[name][:1])))
            for row, cause in faults.items():
                chunk.faults.setdefault(row, Malformed(cause, name))
        yield chunk
        line += count
    counts = {files[name]: cursor.count_to_end() for name, cursor in cursors.items()}
    if len(set(counts.values())) > 1:
        found = ", but ".join(f"{path} has {count:,} lines" for path, count in counts.items())
        raise DataError(
            f"{found}. Line-aligned files need equally many. Look for a missing line, a line "
            "break inside a sentence, or blank lines at the end."
        )


ALIGNED = FormatKind(table=_read, common_keys=())

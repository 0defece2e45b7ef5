"""Splits the lines of TSV and CSV into fields."""

import csv
import itertools
from collections.abc import Iterator

from tfseq.corpus.records import Malformed
from tfseq.corpus.source import CorpusFile
from tfseq.errors import DataError

Row = tuple[int, list[str] | Malformed]


def literal_rows(file: CorpusFile, delimiter: str) -> Iterator[Row]:
    for line, text in file.lines_or_faults():
        yield line, text if isinstance(text, Malformed) else text.split(delimiter)


def quoted_rows(file: CorpusFile, delimiter: str) -> Iterator[Row]:
    # The module's own limit is for the whole process, so it is only ever raised.
    csv.field_size_limit(max(csv.field_size_limit(), file.max_line_bytes + 1))
    lines = file.lines_or_faults()
    for line, text in lines:
        if isinstance(text, Malformed):
            yield line, text
        elif '"' not in text:
            yield line, text.split(delimiter)
        else:
            record = _QuotedRecord(text, lines, file.max_line_bytes)
            try:
                yield line, next(csv.reader(record, delimiter=delimiter, strict=True))
            except csv.Error as error:
                cause = (
                    f"bad quoting ({error}). Close each quote and double those inside a field, "
                    "or set `quoting: none` or `delimiter`."
                )
                if record.lines > 1:
                    # Nobody can tell how many examples the open quote swallowed, to count them.
                    raise DataError(f"{file}:{line}: {cause}") from None
                yield line, Malformed(cause)


class _QuotedRecord:
    """Feeds the csv module the further lines that an open quote asks for, up to the limit."""

    def __init__(self, first: str, rest: Iterator[tuple[int, str | Malformed]], limit: int) -> None:
        self._texts = itertools.chain([(0, first)], rest)
        self._limit = limit
        self.lines = 0

    def __iter__(self) -> Iterator[str]:
        size = -1
        for line, text in self._texts:
            self.lines += 1
            if isinstance(text, Malformed):
                raise csv.Error(f"the field runs into line {line}, where {text}")
            size += len(text.encode()) + 1
            if size > self._limit:
                raise csv.Error(f"a quote is still open after max_line_bytes, {self._limit:,}")
            yield text + "\n"

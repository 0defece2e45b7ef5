"""Reads TSV and CSV."""

import collections
import csv
import itertools
import re
import reprlib
from collections.abc import Iterator, Sequence
from typing import Any

from tfseq.corpus.formats.base import FormatKind
from tfseq.corpus.formats.table_options import CsvOptions, TableOptions
from tfseq.corpus.records import Malformed, Reading, chunked
from tfseq.corpus.source import CorpusFile, Source
from tfseq.errors import DataError
from tfseq.support.log import logger

Row = tuple[int, list[str] | Malformed]

_SAMPLE_ROWS = 100
_DOUBLED_QUOTES = re.compile(r'"[^"]*(""[^"]*)+"')


def _read(source: Source, options: TableOptions) -> Reading:
    # The first shard that has rows decides which features the corpus holds.
    tables = (_Table(source, options, path) for path in source.paths)
    held = next((list(table.places) for table in tables if table.places), list(source.features))
    chunks = (
        chunk
        for shard, path in enumerate(source.paths)
        for chunk in chunked(shard, held, _Table(source, options, path).records(held))
    )
    return Reading(source.columns(held), chunks)


class _Table:
    """One file: its header if it has one, its width, and the place of each feature."""

    def __init__(self, source: Source, options: TableOptions, path: str) -> None:
        self._source, self._path, corpus = source, path, source.corpus
        self._options, self._delimiter, self._quoted = options, options.separator, options.is_quoted
        rows = (_quoted_rows if self._quoted else _literal_rows)(source.file(path), self._delimiter)
        head = _head(rows, stop_at_fault=corpus.on_error == "stop")
        filled = [(line, row) for line, row in head if isinstance(row, Malformed) or any(row)]
        sample = [(line, row) for line, row in filled if not isinstance(row, Malformed)]
        self._all_quoted = len(sample) > 1 and all(
            any(cell[:1] == '"' == cell[-1] for cell in row) for _, row in sample
        )
        self._header: list[str] | None = None
        self._line, self._first = sample[0] if sample else (1, [])
        if filled and self._has_header():
            line, row = filled[0]
            if isinstance(row, Malformed):
                raise DataError(f"{path}:{line}: {row}")
            self._header, head = row, [each for each in head if each[0] > line]
        elif sample:
            # The usual width, so that a bad first row is the one to be blamed.
            widths = collections.Counter(len(row) for _, row in sample)
            self._line, self._first = max(sample, key=lambda each: widths[len(each[1])])
        self._rows = itertools.chain(head, rows)
        self.places = self._find_places() if sample else {}

    def records(self, held: Sequence[str]) -> Iterator[tuple[int, Sequence[Any] | Malformed]]:
        if self.places and list(self.places) != list(held):
            raise self._refusal(f"holds {', '.join(self.places)}, but another {', '.join(held)}")
        self._warn_of_header()
        places = list(self.places.values()) or [0] * len(held)
        width, header = len(self._first) or len(held), self._header
        all_text = all(self._source.features[name].type == "text" for name in held)
        for line, row in self._watched_for_quotes():
            if isinstance(row, Malformed):
                yield line, row
            elif not row[0].strip() and _is_spacing(row, width, all_text):
                continue
            elif len(row) < width or any(row[width:]):
                yield line, self._width_fault(row, width)
            elif width > 1 and row == header:
                yield line, Malformed("the header stands here again. Remove the line.")
            else:
                yield line, [row[place] for place in places]

    def _has_header(self) -> bool:
        if self._options.header is not None:
            return self._options.header
        names = [name for name in self._source.features if name != "weight"]
        found = [name for name in names if _named(self._first, name)]
        names_features = found and len(found) >= min(len(names), len(self._first))
        return self._options.is_csv or self._source.corpus.names_columns or bool(names_features)

    def _find_places(self) -> dict[str, int]:
        source = self._source
        if source.corpus.columns:
            return {name: self._place(source.corpus.columns[name]) for name in source.features}
        if self._header is None:
            return self._in_order()
        found = [name for name in source.features if _named(self._header, name)]
        wanted = {*found, *source.required} or source.features
        return {name: self._place(name) for name in source.features if name in wanted}

    def _in_order(self) -> dict[str, int]:
        names, width = list(self._source.features), len(self._first)
        if width < len(names):
            names = [name for name in names if name != "weight"]
        if any(self._first[len(names) :]) or width < len(self._source.required):
            raise self._refusal(f"has {_columns(width)} for the features {', '.join(names)}")
        return {name: place for place, name in enumerate(names[:width])}

    def _place(self, column: int | str) -> int:
        if isinstance(column, int):
            places = [column] if column < len(self._first) else []
        else:
            places = _named(self._first, column)
        if len(places) != 1:
            raise self._refusal(f"has {'more than one' if places else 'no'} column {column!r}")
        return places[0]

    def _refusal(self, problem: str) -> DataError:
        found = ", ".join(f"{at}: {reprlib.repr(cell)}" for at, cell in enumerate(self._first[:50]))
        return DataError(
            f"{self._path}:{self._line}: the table {problem}. Split at {self._delimiter!r}, its "
            f"columns are {found}. Set `columns` (names, or numbers from 0), `delimiter` or "
            "`header`, and remove any lines above the table."
        )

    def _width_fault(self, row: list[str], width: int) -> Malformed:
        remedy = "Quote the field" if self._quoted else "Remove it, or set `quoting: csv`"
        return Malformed(
            f"the row has {_columns(len(row))}, but line {self._line} has {width}: "
            f"{reprlib.repr(row)}. Is a field missing, or does one hold {self._delimiter!r} or a "
            f"line break? {remedy}."
        )

    def _watched_for_quotes(self) -> Iterator[Row]:
        """The rows, with one warning if quotes that are literal by default look otherwise."""
        if not self._quoted and self._options.quoting is None:
            for line, row in self._rows:
                yield line, row
                if self._all_quoted or (
                    isinstance(row, list) and any(map(_DOUBLED_QUOTES.fullmatch, row))
                ):
                    logger.warning(
                        f"{self._path}:{line}: a field is quoted as spreadsheets do it, and its "
                        "quotes are kept as text. Set `quoting: csv` to remove them, or "
                        "`quoting: none` to keep them."
                    )
                    break
        yield from self._rows

    def _warn_of_header(self) -> None:
        corpus = self._source.corpus
        by_number = corpus.columns and not corpus.names_columns
        if self._header and self._options.header is None and by_number:
            logger.warning(
                f"{self._path}:{self._line}: {reprlib.repr(self._header)} is taken for a header. "
                "Set `header: false` if it is an example, or `header: true` if not."
            )


def _head(rows: Iterator[Row], stop_at_fault: bool) -> list[Row]:
    head, filled = [], 0
    for line, row in rows:
        head.append((line, row))
        filled += not isinstance(row, Malformed) and any(row)
        if filled == _SAMPLE_ROWS or (stop_at_fault and isinstance(row, Malformed)):
            break
    return head


def _named(header: Sequence[str], name: str) -> list[int]:
    exact = [place for place, cell in enumerate(header) if cell == name]
    return exact or [at for at, cell in enumerate(header) if cell.strip().lower() == name.lower()]


def _columns(count: int) -> str:
    return f"{count} column{'s' * (count != 1)}"


def _is_spacing(row: list[str], width: int, all_text: bool) -> bool:
    """A blank row is an example only if it has every field, and they may all be empty texts."""
    return not "".join(row).strip() and not (all_text and len(row) >= width)


def _literal_rows(file: CorpusFile, delimiter: str) -> Iterator[Row]:
    for line, text in file.lines_or_faults():
        yield line, text if isinstance(text, Malformed) else text.split(delimiter)


def _quoted_rows(file: CorpusFile, delimiter: str) -> Iterator[Row]:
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


TSV = FormatKind(
    table=_read, suffixes=(".tsv", ".tab"), options=TableOptions, common_keys=("columns",)
)
CSV = FormatKind(table=_read, suffixes=(".csv",), options=CsvOptions, common_keys=("columns",))

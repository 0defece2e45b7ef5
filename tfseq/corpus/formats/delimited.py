"""Reads TSV and CSV."""

import collections
import dataclasses
import itertools
import re
import reprlib
from collections.abc import Iterator, Sequence
from typing import Any

from tfseq.corpus.formats.base import FormatKind
from tfseq.corpus.formats.table_options import CsvOptions, TableOptions
from tfseq.corpus.formats.table_rows import Row, literal_rows, quoted_rows
from tfseq.corpus.records import Malformed, Reading, chunked
from tfseq.corpus.source import PART_PREFIX, CorpusFile, Piece, Source
from tfseq.errors import DataError
from tfseq.support.languages import are_languages
from tfseq.support.lines import WHOLE

_SAMPLE_ROWS = 100
_DOUBLED_QUOTES = re.compile(r'"[^"]*(""[^"]*)+"')


def _read(source: Source, options: TableOptions, pieces: Sequence[Piece]) -> Reading:
    tables = (_Table(source, options, source.file(path)) for path in source.paths)
    held = source.held_by_first(table.places for table in tables)
    names = [*held, *source.chat_parts]
    chunks = (
        chunk
        for number, file in source.files_of(pieces)
        for chunk in chunked(number, names, _Table(source, options, file).records(held))
    )
    return Reading(source.columns(held), chunks)


class _Table:
    """One file: its header if it has one, its width, and the place of each feature."""

    def __init__(self, source: Source, options: TableOptions, file: CorpusFile) -> None:
        self._source, self._path, corpus = source, file.path, source.corpus
        self._options, self._delimiter, self._quoted = options, options.separator, options.is_quoted
        split = quoted_rows if self._quoted else literal_rows
        rows = split(source.file(file.path), self._delimiter)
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
                raise DataError(f"{file}:{line}: {row}")
            self._header, head = row, [each for each in head if each[0] > line]
        elif sample:
            # The usual width, so that a bad first row is the one to be blamed.
            widths = collections.Counter(len(row) for _, row in sample)
            self._line, self._first = max(sample, key=lambda each: widths[len(each[1])])
        self._rows: Iterator[Row] = itertools.chain(head, rows)
        if file._window != WHOLE:
            above = filled[0][0] if self._header else 0
            self._rows = (each for each in split(file, self._delimiter) if each[0] > above)
        self.places = self._find_places() if sample else {}

    def records(self, held: Sequence[str]) -> Iterator[tuple[int, Sequence[Any] | Malformed]]:
        if self.places and list(self.places) != list(held):
            raise self._refusal(f"holds {', '.join(self.places)}, but another {', '.join(held)}")
        self._require_clear_header()
        places = list(self.places.values()) or [0] * len(held)
        width, header = len(self._first) or len(held), self._header
        all_text = all(self._source.features[name].type == "text" for name in held)
        parts = [self._place_of_part(name) for name in self._source.chat_parts]
        nameless = self._nameless_places([*places, *parts])
        for line, row in self._watched_for_quotes():
            if isinstance(row, Malformed):
                yield line, row
            elif not row[0].strip() and _is_spacing(row, width, all_text):
                continue
            elif len(row) < width or any(row[width:]):
                yield line, self._width_fault(row, width)
            elif width > 1 and row == header:
                yield line, Malformed("the header stands here again. Remove the line.")
            elif nameless and (fault := self._nameless_fault(row, nameless)):
                yield line, fault
            else:
                of_chat = [None if place is None else row[place] for place in parts]
                yield line, [row[place] for place in places] + of_chat

    def _has_header(self) -> bool:
        if self._options.header is not None:
            return self._options.header
        names = [name for name in self._source.features if name != "weight"]
        found = [name for name in names if _named(self._first, name)]
        names_features = found and len(found) >= min(len(names), len(self._first))
        return self._options.is_csv or self._source.corpus.names_columns or bool(names_features)

    def _find_places(self) -> dict[str, int]:
        source = self._source
        if source.named and (columns := source.corpus.columns):
            return {name: self._place(name, columns[name]) for name in source.features}
        if self._header is None:
            return self._in_order()
        found = [name for name in source.features if _named(self._header, name)]
        wanted = {*found, *source.required} or source.features
        return {name: self._place(name, name) for name in source.features if name in wanted}

    def _place_of_part(self, name: str) -> int | None:
        """Where the table has this part of its chats, if it does."""
        name, columns = name.removeprefix(PART_PREFIX), self._source.corpus.columns or {}
        if self.places and (name in columns or _named(self._header or (), name)):
            return self._place(name, columns.get(name, name))
        return None

    def _in_order(self) -> dict[str, int]:
        names, width = list(self._source.features), len(self._first)
        for optional in (["weight"], self._source.defaults):
            names = [name for name in names if name not in optional or width >= len(names)]
        if any(self._first[len(names) :]) or width < len(self._source.required):
            raise self._refusal(f"has {_columns(width)} for the features {', '.join(names)}")
        return {name: place for place, name in enumerate(names[:width])}

    def _place(self, name: str, column: int | str) -> int:
        if isinstance(column, int):
            places = [column] if column < len(self._first) else []
        else:
            places = _named(self._first, column)
        if len(places) != 1:
            raise self._refusal(
                f"has {'more than one' if places else 'no'} column {column!r}", name
            )
        return places[0]

    def _refusal(self, problem: str, name: str | None = None) -> DataError:
        found = ", ".join(f"{at}: {reprlib.repr(cell)}" for at, cell in enumerate(self._first[:50]))
        return self._source.error_for(name)(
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
        """The rows. It raises if quotes that are literal by default look otherwise."""
        if self._quoted or self._options.quoting:
            yield from self._rows
            return
        for line, row in self._rows:
            cells = () if isinstance(row, Malformed) else row
            if (self._all_quoted and any(cells)) or any(map(_DOUBLED_QUOTES.fullmatch, cells)):
                raise DataError(
                    f"{self._path}:{line}: {reprlib.repr(row)} is quoted as spreadsheets do it. "
                    "Set `quoting: csv` to remove such quotes, or `quoting: none` if they are text."
                )
            yield line, row

    def _require_clear_header(self) -> None:
        """Raises if the default may lose an example, or train on a header."""
        corpus, header = self._source.corpus, self._header
        if self._options.header is not None or corpus.names_columns:
            return
        is_in_doubt = are_languages(self._first)
        if header:
            is_named = any(_named(header, name) for name in self._source.features)
            is_in_doubt = bool(corpus.columns) and not is_named
        if is_in_doubt:
            raise DataError(
                f"{self._path}:{self._line}: {reprlib.repr(self._first)} may be a header or an "
                "example. Set `header: true` or `header: false`."
            )

    def _nameless_places(self, read: Sequence[int | None]) -> list[int]:
        """The columns into which a text that is cut at a delimiter would run unseen."""
        if self._header is None and self._source.corpus.columns:
            return []
        names = self._header or [""] * len(self._first)
        known = [place for place, name in enumerate(names) if name.strip() or place in read]
        return list(range(max(known, default=0) + 1, len(names)))

    def _nameless_fault(self, row: list[str], nameless: list[int]) -> Malformed | None:
        for place in nameless:
            if cell := row[place].strip():
                return Malformed(
                    f"{reprlib.repr(cell)} stands in column {place}, which has no name. If a "
                    f"{self._delimiter!r} cut a text in two, quote that text; otherwise name the "
                    "column or remove it."
                )
        return None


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


_TABLE = FormatKind(table=_read, common_keys=("columns",), is_by_line=True)
TSV = dataclasses.replace(_TABLE, suffixes=(".tsv", ".tab"), options=TableOptions)
CSV = dataclasses.replace(_TABLE, suffixes=(".csv",), options=CsvOptions)

"""The first records of a file, by column."""

import dataclasses
import itertools
import reprlib
import statistics
from collections.abc import Collection, Iterator
from typing import Any

from tfseq.cli.init.headers import has_header
from tfseq.corpus.formats import FORMATS
from tfseq.corpus.formats.json_array import is_nested
from tfseq.corpus.formats.table_rows import literal_rows, quoted_rows
from tfseq.corpus.records import Malformed
from tfseq.corpus.source import CorpusFile
from tfseq.errors import DataError

SAMPLED = 500

Key = str | int


@dataclasses.dataclass(frozen=True)
class Sample:
    columns: dict[Key, list[Any]]
    # What a corpus must say for its reader to find these columns.
    options: dict[str, Any]


def sample_of(
    file: CorpusFile, format_: str, known_names: Collection[str], header: bool | None
) -> Sample:
    """`header` says whether a table has one, if the user did."""
    is_table = format_ in ("csv", "tsv")
    sample = _table(file, format_, known_names, header) if is_table else _keyed(file, format_)
    if not sample.columns:
        raise DataError(f"{file} holds no examples. Check the file.")
    return sample


def _keyed(file: CorpusFile, format_: str) -> Sample:
    kind, columns = FORMATS[format_], dict[Key, list[Any]]()
    assert kind.records
    if format_ == "json" and is_nested(file):
        raise DataError(f"{file} is nested as SQuAD is. Start from configs/squad.yaml instead.")
    records = kind.records(file, None) if kind.is_binary else kind.records(file)
    for _, record in _first(file, records):
        for key, value in _leaves(record) if isinstance(record, dict) else ():
            columns.setdefault(key, []).append(value)
    return Sample(columns, {})


def _leaves(record: dict[str, Any], depth: int = 4) -> Iterator[tuple[str, Any]]:
    for key, value in record.items():
        is_message = isinstance(value, dict) and ("role" in value or {"from", "value"} <= {*value})
        if isinstance(value, dict) and depth and not is_message:
            yield from ((f"{key}.{inner}", each) for inner, each in _leaves(value, depth - 1))
        elif value is not None:
            yield key, value


def _table(
    file: CorpusFile, format_: str, known_names: Collection[str], header: bool | None
) -> Sample:
    options: dict[str, Any] = {}
    if format_ == "csv":
        first = next((text for _, text in file.lines() if text.strip()), "")
        if (delimiter := max(",;\t", key=first.count)) != ",":
            options["delimiter"] = delimiter
        lines = quoted_rows(file, delimiter)
    else:
        lines = literal_rows(file, "\t")
    rows = [row for _, row in _first(file, lines) if "".join(row).strip()]
    if not rows:
        return Sample({}, {})
    width = statistics.mode(map(len, rows))
    columns = list(zip(*(row for row in rows if len(row) == width), strict=True))
    if header is None and (header := has_header(columns, known_names, format_ == "csv")) is None:
        raise DataError(
            f"{file}: its first row, {reprlib.repr(rows[0])}, may be a header or an example. Pass "
            "--header or --noheader."
        )
    if header:
        return Sample({each[0]: list(each[1:]) for each in columns if each[0].strip()}, options)
    return Sample(dict(enumerate(map(list, columns))), options | {"header": False})


def _first(file: CorpusFile, records: Any) -> Iterator[tuple[int, Any]]:
    for line, record in itertools.islice(records, SAMPLED):
        if isinstance(record, Malformed):
            raise DataError(f"{file}:{line}: {record}")
        yield line, record

"""What a reader hands to the store."""

import contextlib
import decimal
import itertools
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from tfseq.corpus.notices import Notices

ValueKind = Literal["text", "uint16", "int32", "int64", "float32", "bool"]

_CHUNK_RECORDS = 256


class Column(NamedTuple):
    """Each example holds one value of this kind or, with a rank, lists nested that deep."""

    name: str
    kind: ValueKind
    rank: int = 0


class Malformed(NamedTuple):
    """Stands in for a record that cannot be read: why, and in which column if in one."""

    cause: str
    column: str | None = None

    def __str__(self) -> str:
        return f"{self.column}: {self.cause}" if self.column else self.cause


class Chunk(NamedTuple):
    """Consecutive records of one file set, by column.

    A feature's values are as the file has them (str, bytes of checked UTF-8, or JSON values), and
    are converted later. A row that has a fault may hold None. A column is a list or, if it comes
    from a line file, `PackedTexts`.
    """

    file_set: int
    lines: Sequence[int]
    values: dict[str, Any]
    faults: dict[int, Malformed]


class Reading(NamedTuple):
    """What a reader returns. Columns that are not features are stored and read all the same."""

    columns: list[Column]
    chunks: Iterator[Chunk]
    # Complete once the chunks are read.
    notices: Notices | None = None


@contextlib.contextmanager
def closed_after(chunks: Iterator[Chunk]) -> Iterator[None]:
    """Ends a reader's files, which an error's traceback would keep alive."""
    try:
        yield
    finally:
        if isinstance(chunks, Generator):
            chunks.close()


def chunked(
    file_set: int, names: Sequence[str], records: Iterable[tuple[int, Sequence[Any] | Malformed]]
) -> Iterator[Chunk]:
    """For a reader that goes record by record: each is a line, and its values or its fault."""
    records = iter(records)
    while True:
        lines: list[int] = []
        rows: list[Sequence[Any]] = []
        faults = {}
        for line, row in itertools.islice(records, _CHUNK_RECORDS):
            lines.append(line)
            if isinstance(row, Malformed):
                # Ends the chunk, so that the fault is reported before anything more is read.
                faults[len(rows)] = row
                rows.append([None] * len(names))
                break
            rows.append(row)
        if not rows:
            return
        columns = map(list, zip(*rows, strict=True))
        yield Chunk(file_set, lines, dict(zip(names, columns, strict=True)), faults)


def plain_value(value: Any) -> Any:
    """As JSON would give it. Bad bytes become lone surrogates, which a text refuses later."""
    if isinstance(value, Mapping):
        return {str(key): plain_value(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [plain_value(each) for each in value]
    if isinstance(value, bytes):
        return value.decode(errors="surrogateescape")
    if isinstance(value, decimal.Decimal):
        return float(value)
    return plain_value(value.tolist()) if hasattr(value, "tolist") else value

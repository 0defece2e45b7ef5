"""Reads Parquet with pyarrow: only the columns that are used, and a few rows at a time."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from tfseq.corpus.formats.arrow_rows import ROWS_AT_ONCE, ArrowRows, read_with_pyarrow
from tfseq.corpus.formats.base import FormatKind, Wanted
from tfseq.corpus.source import CorpusFile
from tfseq.support.lines import Window

# For each column. It is also the size of a request to remote storage.
_BUFFER_BYTES = 2**22


def _records(file: CorpusFile, wanted: Wanted) -> Iterator[tuple[int, Any]]:
    def rows(pyarrow: Any, stream: Any) -> Iterator[dict[str, Any]]:
        table = pyarrow.parquet.ParquetFile(
            stream, buffer_size=_BUFFER_BYTES, pre_buffer=False, page_checksum_verification=True
        )
        own = ArrowRows(table.schema_arrow, wanted)
        for group in range(table.num_row_groups)[file._window.start : file._window.stop]:
            yield from own.of(table.iter_batches(ROWS_AT_ONCE, [group], own.names, False))

    return read_with_pyarrow(file, "Parquet", rows)


def _divide(file: CorpusFile, count: int) -> list[Window]:
    """Between row groups."""

    def sizes(pyarrow: Any, stream: Any) -> Iterator[int]:
        footer = pyarrow.parquet.read_metadata(stream)
        return (footer.row_group(at).num_rows for at in range(footer.num_row_groups))

    edges = np.cumsum([0, *(rows for _, rows in read_with_pyarrow(file, "Parquet", sizes))])
    cuts = np.unique(edges.searchsorted(np.arange(count) * edges[-1] // count)).tolist()
    return [
        Window(start, stop, first=int(edges[start]) + 1)
        for start, stop in zip(cuts, [*cuts[1:], None], strict=True)
    ]


PARQUET = FormatKind(_records, suffixes=(".parquet", ".pq"), is_binary=True, divide=_divide)

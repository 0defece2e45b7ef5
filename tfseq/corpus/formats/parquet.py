"""Reads Parquet with pyarrow: only the columns that are used, and a few rows at a time."""

import re
from collections.abc import Iterator
from typing import Any

import tensorflow as tf

from tfseq.corpus.formats.base import FormatKind, Wanted
from tfseq.corpus.records import plain_value
from tfseq.corpus.source import CorpusFile
from tfseq.errors import ConfigError, DataError
from tfseq.support.compression import PIECE_BYTES, Unreadable
from tfseq.support.signatures import refuse_pointer

_ROWS_AT_ONCE = 256
_UNLIKE_JSON = re.compile("binary|decimal")


class _ArrowFile(tf.io.gfile.GFile):
    closed = False  # pyarrow asks.


def _records(file: CorpusFile, wanted: Wanted) -> Iterator[tuple[int, Any]]:
    try:
        import pyarrow.parquet
    except ImportError:
        raise ConfigError(
            f"{file} is Parquet, which needs pyarrow. Run `pip install pyarrow`."
        ) from None

    number = 0
    try:
        with _ArrowFile(file.path, "rb") as stream:
            refuse_pointer(stream.read(100))
            table = pyarrow.parquet.ParquetFile(
                stream, buffer_size=PIECE_BYTES, pre_buffer=False, page_checksum_verification=True
            )
            for number, row in enumerate(_rows(table, wanted), 1):
                yield number, row
    except Unreadable as error:
        raise DataError(f"{file}: {error}") from None
    except tf.errors.OpError as error:
        raise DataError(f"Cannot read {file}: {error.message}. Check its permissions.") from None
    except (pyarrow.ArrowException, OSError, ValueError, KeyError, OverflowError) as error:
        raise DataError(
            f"{file}: not valid Parquet{f' after row {number:,}' * bool(number)}: "
            f"{str(error).strip().rstrip('.')}. Copy it again, or correct `format`."
        ) from None


def _rows(table: Any, wanted: Wanted) -> Iterator[dict[str, Any]]:
    schema = table.schema_arrow
    used = [
        field
        for field in schema
        if wanted is None
        or any(f"{key}.".lower().startswith(f"{field.name}.".lower()) for key in wanted)
    ]
    # The others keep their names, for the message about a key that is missing.
    blank = dict.fromkeys(schema.names)
    needs_care = any(_UNLIKE_JSON.search(str(field.type)) for field in used)
    names = [field.name for field in used]
    for group in range(table.num_row_groups):
        for batch in table.iter_batches(_ROWS_AT_ONCE, [group], names, use_threads=False):
            for row in batch.to_pylist(maps_as_pydicts="strict"):
                yield blank | (plain_value(row) if needs_care else row)


PARQUET = FormatKind(_records, suffixes=(".parquet", ".pq"), is_binary=True)

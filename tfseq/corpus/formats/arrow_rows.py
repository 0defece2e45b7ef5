"""What Parquet and Arrow share: pyarrow, and its rows as records."""

import importlib
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

from tfseq.corpus.formats.base import Wanted
from tfseq.corpus.records import plain_value
from tfseq.corpus.source import CorpusFile
from tfseq.errors import ConfigError, DataError
from tfseq.support import files
from tfseq.support.compression import Unreadable

_Row = TypeVar("_Row")

ROWS_AT_ONCE = 256
_UNLIKE_JSON = re.compile("binary|decimal")


def read_with_pyarrow(
    file: CorpusFile, form: str, rows: Callable[[Any, Any], Iterable[_Row]]
) -> Iterator[tuple[int, _Row]]:
    """Numbers what `rows` yields when it is given pyarrow and the open file."""
    try:
        importlib.import_module("pyarrow.parquet")
    except ImportError:
        raise ConfigError(
            f"{file} is {form}, which needs pyarrow. Run `pip install pyarrow`."
        ) from None
    import pyarrow

    number = file._window.first - 1
    try:
        with files.open_seekable(file.path) as stream:
            for row in rows(pyarrow, stream):
                yield (number := number + 1), row
    except (pyarrow.ArrowException, OSError, ValueError, KeyError, OverflowError) as error:
        try:
            # This finds a pointer, or a file that cannot be read.
            next(files.stored_pieces(file.path), None)
        except Unreadable as cause:
            raise DataError(f"{file}: {cause}") from None
        raise DataError(
            f"{file}: not valid {form}{f' after row {number:,}' * bool(number)}: "
            f"{str(error).strip().rstrip('.')}. Copy it again, or correct `format`."
        ) from None


class ArrowRows:
    """Converts only the columns that are wanted.

    Attributes:
      names: Those columns.
    """

    def __init__(self, schema: Any, wanted: Wanted) -> None:
        used = [
            field
            for field in schema
            if wanted is None
            or any(f"{key}.".lower().startswith(f"{field.name}.".lower()) for key in wanted)
        ]
        self.names = [field.name for field in used]
        # The others keep their names, for the message about a key that is missing.
        self._blank = dict.fromkeys(schema.names)
        self._needs_care = any(_UNLIKE_JSON.search(str(field.type)) for field in used)

    def of(self, batches: Iterable[Any]) -> Iterator[dict[str, Any]]:
        for batch in batches:
            batch = batch.select(self.names)
            # An Arrow file has no checksums, and a damaged offset would crash the process.
            batch.validate(full=True)
            for first in range(0, batch.num_rows, ROWS_AT_ONCE):
                for row in batch.slice(first, ROWS_AT_ONCE).to_pylist(maps_as_pydicts="strict"):
                    yield self._blank | (plain_value(row) if self._needs_care else row)

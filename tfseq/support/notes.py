"""Small JSON values that processes leave for each other. gzip's checksum guards each."""

import contextlib
import gzip
import json
import zlib
from collections.abc import Iterator
from typing import Any

from tfseq.errors import DataError
from tfseq.support import files
from tfseq.support.storage import is_local
from tfseq.support.writing import drafting

SUFFIX = ".json.gz"
# A reply may be damaged on its way, and the file be whole.
_REMOTE_TRIES = 5


def read_note(path: str) -> Any:
    """The value, or None if the note is missing or damaged."""
    for _ in range(1 if is_local(path) else _REMOTE_TRIES):
        try:
            content = files.read_stored(path)
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError as error:
            raise DataError(
                f"Cannot read {path}: {error}. Check cache_dir, and your access to it."
            ) from None
        with contextlib.suppress(OSError, EOFError, ValueError, zlib.error):
            return json.loads(gzip.decompress(content))
    return None


def write_note(path: str, value: Any) -> None:
    """Raises OSError."""
    with drafting(path, is_durable=False) as file:
        file.write(gzip.compress(json.dumps(value).encode(), compresslevel=1, mtime=0))


@contextlib.contextmanager
def writing_cache(path: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise DataError(
            f"Cannot write the store at {path}: {error}. It needs the right to write there, and "
            "about as much room as the unzipped corpus. Run `tfseq prepare` where it has both, or "
            "set cache_dir to another folder."
        ) from None

"""Writing, on any file system, so that a reader or a crash never meets half a file."""

import contextlib
import os
import shutil
import tempfile
import uuid
import weakref
from collections.abc import Iterator
from typing import IO, Any

from tfseq.errors import ConfigError
from tfseq.support.storage import is_local, local_path, request

_BUFFER_BYTES = 2**18


@contextlib.contextmanager
def writing_to(path: str, *others: type[Exception]) -> Iterator[None]:
    """Reports a full disk or a bad path as the user's to fix, also if `others` stand for it."""
    caught: tuple[type[Exception], ...] = (OSError, *others)
    try:
        yield
    except BrokenPipeError:
        raise
    except caught as error:
        raise ConfigError(
            f"Cannot write {path}: {getattr(error, 'message', error)}. Check the path, its "
            "permissions and the free space."
        ) from None


def is_stream(path: str) -> bool:
    """Whether this is a pipe or a device, which can be neither read twice nor replaced."""
    return os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path))


def draft_beside(path: str) -> tuple[str, str]:
    """A local path with links followed, and an unused name next to that."""
    path = os.path.realpath(local_path(path))
    return path, f"{path}.{uuid.uuid4().hex}.tmp"


@contextlib.contextmanager
def drafting(path: str, is_durable: bool = True) -> Iterator[IO[bytes]]:
    """A local file that takes the place of `path` only if the block succeeds. Raises OSError.

    One that is not durable is quicker to write, but may be damaged by a power cut.
    """
    if not is_local(path):
        with tempfile.NamedTemporaryFile() as file:
            yield file
            file.flush()
            upload(file.name, path)
        return
    target, draft = draft_beside(path)
    os.makedirs(os.path.dirname(target), exist_ok=True)
    try:
        with open(draft, "wb", _BUFFER_BYTES) as stream:
            yield stream
            if is_durable:
                stream.flush()
                os.fsync(stream.fileno())
        os.replace(draft, target)
    finally:
        with contextlib.suppress(OSError):
            os.unlink(draft)


@contextlib.contextmanager
def replacing(path: str) -> Iterator[IO[bytes]]:
    """As `drafting`, for a path that a user has named."""
    if os.path.isdir(local_path(path)):
        raise ConfigError(f"Cannot write {path}: it is a folder. Name a file.")
    with writing_to(path), open(path, "wb") if is_stream(path) else drafting(path) as file:
        yield file


def write_atomically(path: str, content: bytes) -> None:
    with replacing(path) as file:
        file.write(content)


class WrittenLocally:
    """A folder for TensorFlow to write in. For a remote path it is a temporary one.

    Attributes:
      local: Its path on this host.
    """

    def __init__(self, path: str) -> None:
        self._path, self.local = path, local_path(path)
        if not is_local(path):
            self.local = tempfile.mkdtemp(prefix="tfseq-")
            weakref.finalize(self, shutil.rmtree, self.local, ignore_errors=True)

    def copy(self) -> None:
        """Puts all that it holds at the remote path, if there is one."""
        if not is_local(self._path):
            with writing_to(self._path):
                upload(self.local, self._path)


def upload(source: str, path: str) -> None:
    """Copies a local file, or a folder with all that it holds, to a remote path."""

    def put(system: Any, name: str) -> None:
        # Object stores, whose clients are asynchronous, need no folders and would make a bucket.
        if not system.async_impl:
            system.makedirs(os.path.dirname(name), exist_ok=True)
        system.put_file(source, name)

    if not os.path.isdir(source):
        request(path, put)
        return
    # The files of a folder, which say that it is complete, come after its folders.
    for entry in sorted(os.scandir(source), key=lambda each: (each.is_file(), each.name)):
        upload(entry.path, os.path.join(path, entry.name))


def remove(path: str) -> None:
    """Deletes a file, or a folder with all that it holds, if it is there."""

    def delete(system: Any, name: str) -> None:
        # `rm` takes its argument for a glob, unless the file system is the local one.
        for each in () if is_local(path) else system.find(name):
            system.rm_file(each)
        if is_local(path) or (not system.async_impl and system.isdir(name)):
            system.rm(name, recursive=True)

    with contextlib.suppress(FileNotFoundError):
        request(path, delete)

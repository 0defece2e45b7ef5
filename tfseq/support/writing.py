"""Writing so that a reader, or a crash, never meets half a file."""

import contextlib
import os
import uuid
from collections.abc import Iterator
from typing import IO

import tensorflow as tf

from tfseq.errors import ConfigError

_FILE_ERRORS = (
    tf.errors.AlreadyExistsError,
    tf.errors.FailedPreconditionError,
    tf.errors.NotFoundError,
    tf.errors.PermissionDeniedError,
    tf.errors.ResourceExhaustedError,
    tf.errors.UnimplementedError,
)


@contextlib.contextmanager
def writing_to(path: str) -> Iterator[None]:
    """Reports a full disk or a bad path as the user's to fix."""
    try:
        yield
    except _FILE_ERRORS as error:
        raise ConfigError(
            f"Cannot write {path}: {error.message}. Check the path, its permissions and the "
            "free space."
        ) from None


def is_stream(path: str) -> bool:
    """Whether this is a pipe or a device, which can be neither read twice nor replaced."""
    return os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path))


def draft_beside(path: str) -> tuple[str, str]:
    """The path with links followed, and an unused name next to that."""
    path = path.rstrip("/") if "://" in path else os.path.realpath(path)
    return path, f"{path}.{uuid.uuid4().hex}.tmp"


@contextlib.contextmanager
def replacing(path: str) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` only if the block succeeds."""
    if is_stream(path):
        with open(path, "wb") as stream:
            yield stream
        return
    if tf.io.gfile.isdir(path):
        raise ConfigError(f"Cannot write {path}: it is a folder. Name a file.")
    target, draft = draft_beside(path)
    try:
        with writing_to(path):
            tf.io.gfile.makedirs(os.path.dirname(target))
            with tf.io.gfile.GFile(draft, "wb") as file:
                # Opening is lazy, and a bad path should show before the work.
                file.write(b"")
                yield file
            tf.io.gfile.rename(draft, target, overwrite=True)
    finally:
        with contextlib.suppress(tf.errors.OpError):
            tf.io.gfile.remove(draft)


def write_atomically(path: str, content: bytes) -> None:
    with replacing(path) as file:
        file.write(content)

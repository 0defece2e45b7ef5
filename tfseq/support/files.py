"""Finds a corpus's files, reads their bytes, and tells when they have changed."""

import contextlib
import glob
import gzip
import hashlib
import os
import pathlib
import time
import zlib
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import tensorflow as tf

from tfseq.errors import DataError
from tfseq.support.writing import is_stream

_PIECE_BYTES = 2**19
_SECOND = 10**9


class Unreadable(Exception):
    """Why the rest of a file cannot be read. The catcher knows the line, and adds the place."""


class Stamp(NamedTuple):
    """Differs whenever a file's content may."""

    size: int
    changed_ns: int
    detail: str


def expand(patterns: Iterable[str]) -> list[str]:
    """The files in the order given, each glob's matches sorted."""
    paths = []
    for pattern in patterns:
        try:
            matches = [pattern] if tf.io.gfile.exists(pattern) else _matches(pattern)
            files = sorted(path for path in matches if not tf.io.gfile.isdir(path))
        except tf.errors.OpError as error:
            raise DataError(f"Cannot read {pattern}: {error.message}. Check the path.") from None
        if matches and not files:
            raise DataError(f"{pattern} is a folder. Name its files, or a glob such as *.tsv.")
        if not files:
            raise DataError(
                f"{pattern}: no such file. Check the path; it is relative to the config file."
            )
        if pipe := next(filter(is_stream, files), None):
            raise DataError(f"{pipe} is a pipe or a device. Save the corpus to a file.")
        paths += files
    return paths


def _matches(pattern: str) -> list[str]:
    if "://" in pattern:
        return tf.io.gfile.glob(pattern)
    # The folders that exist are literal, even if their names hold brackets.
    folder = next(parent for parent in pathlib.Path(pattern).parents if os.path.isdir(parent))
    rest = os.path.relpath(pattern, folder)
    return glob.glob(os.path.join(glob.escape(str(folder)), rest), recursive=True)


def read_pieces(source: Any) -> Iterator[bytes]:
    """The bytes of an open binary file or of a path, unzipped if that ends in .gz."""
    try:
        with contextlib.ExitStack() as stack:
            file = source
            if isinstance(source, str):
                # GFile seeks, which a pipe cannot.
                opener = open if is_stream(source) else tf.io.gfile.GFile
                file = stack.enter_context(opener(source, "rb"))
                if source.lower().endswith(".gz"):
                    file = stack.enter_context(gzip.GzipFile(fileobj=file, mode="rb"))
            # read1 hands over what a pipe holds now, and what precedes the damage in a gzip.
            read = getattr(file, "read1", file.read)
            while piece := read(_PIECE_BYTES):
                yield piece
            if isinstance(file, gzip.GzipFile) and file.mtime is None:
                raise EOFError
    except EOFError:
        raise Unreadable("the gzip file is truncated. Copy or download it again.") from None
    except (gzip.BadGzipFile, zlib.error) as error:
        raise Unreadable(
            f"not valid gzip data: {error}. Copy it again or, if it is plain text, take .gz off "
            "its name."
        ) from None
    except tf.errors.NotFoundError:
        raise Unreadable("no such file. Check the path.") from None
    except (tf.errors.OpError, OSError) as error:
        cause = getattr(error, "message", error)
        raise Unreadable(f"cannot be read: {cause}. Check the path and its permissions.") from None


def read_bytes(path: str) -> bytes:
    try:
        return b"".join(read_pieces(path))
    except Unreadable as error:
        raise DataError(f"{path}: {error}") from None


def stamp(path: str) -> Stamp:
    try:
        if is_local(path):
            # gfile.stat has whole seconds only. No tool can put ctime back, as `cp -p` does mtime.
            local = os.stat(path.removeprefix("file://"))
            return Stamp(local.st_size, local.st_ctime_ns, f"{local.st_mtime_ns} {local.st_ino}")
        remote = tf.io.gfile.stat(path)
        content = hashlib.sha256()
        for piece in () if remote.mtime_nsec else read_pieces(path):
            content.update(piece)  # This file system keeps no times.
        return Stamp(remote.length, remote.mtime_nsec, content.hexdigest())
    except (tf.errors.OpError, OSError, Unreadable) as error:
        raise DataError(f"Cannot read {path}: {getattr(error, 'message', error)}") from None


def is_local(path: str) -> bool:
    return "://" not in path.removeprefix("file://")


def wait_until_settled(stamps: Iterable[Stamp]) -> None:
    """File times advance in ticks, so a second write within one tick would leave no trace."""
    for each in stamps:
        tick = _SECOND // 80 if each.changed_ns % _SECOND else 2 * _SECOND
        age = time.time_ns() - each.changed_ns
        if abs(age) < tick:
            time.sleep((tick - age) / _SECOND)

"""Finds a corpus's files, reads their bytes, and tells when they have changed."""

import contextlib
import functools
import glob
import hashlib
import os
import pathlib
import time
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import tensorflow as tf

from tfseq.errors import DataError
from tfseq.support.compression import PIECE_BYTES, Unreadable, compression_suffix, decompressed
from tfseq.support.signatures import refuse_pointer
from tfseq.support.writing import is_stream

_SECOND = 10**9


class Stamp(NamedTuple):
    """Differs whenever a file's content may."""

    size: int
    changed_ns: int
    detail: str


def expand(patterns: Iterable[str]) -> list[str]:
    """The files in the order given, each glob's matches sorted. See `each_once` for repeats."""
    found = (((path,), path != pattern) for pattern in patterns for path in matches(pattern))
    return [path for (path,) in each_once(found)]


def each_once(shards: Iterable[tuple[tuple[str, ...], bool]]) -> list[tuple[str, ...]]:
    """Takes the files of each shard, and whether a glob found them.

    A shard comes twice only if it is named twice, since that is a way to weight it.
    """
    kept: list[tuple[str, ...]] = []
    first_was_matched: dict[tuple[str, ...], bool] = {}
    for paths, is_matched in shards:
        key = tuple(map(os.path.normpath, paths))
        if key not in first_was_matched or not (is_matched or first_was_matched[key]):
            kept.append(paths)
        first_was_matched.setdefault(key, is_matched)
    return kept


def matches(pattern: str) -> list[str]:
    """The file at a path, or those that a glob matches, sorted. There is at least one."""
    try:
        found = [pattern] if tf.io.gfile.exists(pattern) else _matches(pattern)
        for path in found:
            path.encode()
        files = sorted({path for path in found if not tf.io.gfile.isdir(path)})
    except tf.errors.OpError as error:
        raise DataError(f"Cannot read {pattern}: {error.message}. Check the path.") from None
    except UnicodeEncodeError as error:
        raise DataError(f"The name of {error.object} is not UTF-8. Rename the file.") from None
    if found and not files:
        raise DataError(f"{pattern} is a folder. Name its files, or a glob such as *.tsv.")
    if not files:
        raise DataError(
            f"{pattern}: no such file. Check the path; it is relative to the config file."
        )
    if pipe := next(filter(is_stream, files), None):
        raise DataError(f"{pipe} is a pipe or a device. Save the corpus to a file.")
    return files


def _matches(pattern: str) -> list[str]:
    if pattern.startswith("file://"):
        return [f"file://{path}" for path in _matches(pattern.removeprefix("file://"))]
    if "://" in pattern:
        if "**" in pattern:
            raise DataError(
                f"{pattern}: `**` works only on local files. List a pattern for each depth, such "
                "as *.tsv and */*.tsv."
            )
        return tf.io.gfile.glob(pattern)
    # The folders that exist are literal, even if their names hold brackets.
    folder = next(filter(os.path.isdir, pathlib.Path(pattern).parents), pathlib.Path())
    rest = os.path.relpath(pattern or os.curdir, folder)
    return glob.glob(os.path.join(glob.escape(str(folder)), rest), recursive=True)


def is_there(path: str) -> bool:
    """False also where the path cannot be reached. Whoever reads it will say why."""
    with contextlib.suppress(tf.errors.OpError):
        return tf.io.gfile.exists(path)
    return False


def read_pieces(source: Any) -> Iterator[bytes]:
    """The bytes of an open binary file or of a path, decompressed if its suffix says so."""
    suffix = compression_suffix(source) if isinstance(source, str) else ""
    return decompressed(_stored_pieces(source), suffix) if suffix else _stored_pieces(source)


def _stored_pieces(source: Any) -> Iterator[bytes]:
    try:
        with contextlib.ExitStack() as stack:
            file = source
            if isinstance(source, str):
                # GFile copies what it reads, and seeks, which a pipe cannot.
                opener = open if is_local(source) else tf.io.gfile.GFile
                file = stack.enter_context(opener(source.removeprefix("file://"), "rb"))
            # read1 hands over what a pipe holds now.
            read = getattr(file, "read1", file.read)
            piece = read(PIECE_BYTES)
            refuse_pointer(piece)
            while piece:
                yield piece
                piece = read(PIECE_BYTES)
    except (tf.errors.NotFoundError, FileNotFoundError):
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


def content_digest(path: str) -> str:
    """The hash of a local file, or the empty text if there is none."""
    return _file_digest(path, stamp(os.path.abspath(path))) if os.path.isfile(path) else ""


@functools.lru_cache(maxsize=1024)
def _file_digest(path: str, _stamp: Stamp) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def is_local(path: str) -> bool:
    return "://" not in path.removeprefix("file://")


def wait_until_settled(stamps: Iterable[Stamp]) -> None:
    """File times advance in ticks, so a second write within one tick would leave no trace."""
    for each in stamps:
        tick = _SECOND // 80 if each.changed_ns % _SECOND else 2 * _SECOND
        age = time.time_ns() - each.changed_ns
        if abs(age) < tick:
            time.sleep((tick - age) / _SECOND)

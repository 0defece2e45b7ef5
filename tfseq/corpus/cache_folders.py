"""The folders of the cache: their names, their leases, what they hold, and when they are deleted.

Whoever uses a folder holds a shared lock on its lease, which the system releases when the process
dies. Deleting takes the same lock exclusively.
"""

import contextlib
import fcntl
import functools
import gzip
import json
import os
import pathlib
import re
import time
import zlib
from collections.abc import Callable
from typing import Any, NamedTuple

import tensorflow as tf

from tfseq.corpus.blocks import FORMAT_VERSION
from tfseq.errors import DataError
from tfseq.support import files
from tfseq.support.hashing import digest

UNUSED_DAYS = 30
KINDS = ("text", "ids", "sorted", "filter", "names", "links", "unfinished")

BLOCKS, MANIFEST, PARTIAL = "blocks.tfrecord", "manifest.json.gz", "partial"
BUILD_LOCK, LEASE = "build.lock", "lease"

_FOLDER_NAME = re.compile(r"tfseq-v\d+-[0-9a-f]{16}-[0-9a-f]{16}")
# A file of any other name is not tfseq's to delete.
_OWN_FILE = re.compile(rf"memo.*|(part-\d+\.)?({BLOCKS}|{MANIFEST}|{PARTIAL}|{BUILD_LOCK})")

Manifest = dict[str, Any]


class Stored(NamedTuple):
    """A folder of the cache, as `tfseq cache` lists it."""

    folder: pathlib.Path
    # One of `KINDS`.
    kind: str
    files: list[str]
    size: int
    last_used: float

    @property
    def name(self) -> str:
        """Short enough to type."""
        return digest(self.folder.name)[:8]


def folder_for(cache: pathlib.Path, family: Any, state: Any) -> pathlib.Path:
    """Folders of one family hold versions of the same thing, so a new one replaces the others."""
    return cache / f"tfseq-v{FORMAT_VERSION}-{digest(family)[:16]}-{digest(state)[:16]}"


def family_of(folder: pathlib.Path) -> str:
    return folder.name.rpartition("-")[0]


def lease(folder: pathlib.Path, how: int = fcntl.LOCK_SH) -> int | None:
    """A descriptor that holds the lease, or None if the folder was deleted meanwhile."""
    with contextlib.suppress(FileExistsError):
        os.makedirs(folder)
    with contextlib.suppress(FileNotFoundError), contextlib.ExitStack() as on_failure:
        # A shared lock needs no right to write, so a complete cache may be read-only.
        is_there = how == fcntl.LOCK_SH and (folder / LEASE).exists()
        held = os.open(folder / LEASE, os.O_RDONLY if is_there else os.O_RDWR | os.O_CREAT, 0o666)
        on_failure.callback(os.close, held)
        fcntl.flock(held, how)
        if os.path.samestat(os.fstat(held), os.stat(folder / LEASE)):
            on_failure.pop_all()
            return held
    return None


def load_manifest(folder: pathlib.Path, prefix: str = "") -> Manifest | None:
    """The manifest, if it and the blocks are whole.

    Blocks that were touched since they were written, as by `chmod` or a copy, are read through.
    """
    blocks = str(folder / (prefix + BLOCKS))
    try:
        manifest = json.loads(gzip.decompress((folder / (prefix + MANIFEST)).read_bytes()))
        now, written = files.stamp(blocks), files.Stamp(*manifest["blocks"])
    except (OSError, EOFError, zlib.error, ValueError, DataError):
        return None
    is_whole = now == written or (now.size == written.size and _was_found_whole(blocks, now))
    return manifest if is_whole else None


def has_whole_records(path: str) -> bool:
    """Whether every record of a file of blocks matches its checksum."""
    with tf.init_scope(), tf.device("CPU"):
        try:
            for _ in tf.data.TFRecordDataset(path).batch(64):
                pass
        except tf.errors.OpError:
            return False
    return True


@functools.lru_cache(maxsize=1024)
def _was_found_whole(path: str, _stamp: files.Stamp) -> bool:
    return has_whole_records(path)


def listing(cache: pathlib.Path) -> list[Stored]:
    """The most recently used comes first."""
    found = []
    for folder in _folders(cache, "tfseq-v*"):
        manifest = load_manifest(folder) or {}
        kind = manifest.get("kind", "unfinished")
        # Another process may be deleting it.
        with contextlib.suppress(FileNotFoundError):
            size = sum(each.stat().st_size for each in folder.iterdir())
            names = manifest.get("files") or list(manifest.get("sources", ()))
            found.append(Stored(folder, kind, names, size, (folder / LEASE).stat().st_mtime))
    return sorted(found, key=lambda each: -each.last_used)


def delete(folder: pathlib.Path, wanted: Callable[[pathlib.Path], bool] | None = None) -> None:
    """Raises BlockingIOError if it is in use. `wanted` is asked once nobody can use it."""
    held = lease(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
    if held is None:
        return
    try:
        if not wanted or wanted(folder):
            own = (each.name for each in folder.iterdir() if _OWN_FILE.fullmatch(each.name))
            for name in (MANIFEST, *own, LEASE):
                (folder / name).unlink(missing_ok=True)
            folder.rmdir()
    finally:
        os.close(held)


def sweep(own: pathlib.Path, thorough: bool) -> None:
    """Deletes the others of a folder's family and, if thorough, all that will not be used again."""
    family = family_of(own)
    for folder in _folders(own.parent, "tfseq-v*" if thorough else f"{family}-*"):
        # A folder that is in use, or is another user's, stays.
        with contextlib.suppress(OSError):
            if folder != own:
                delete(folder, None if family_of(folder) == family else _is_obsolete)


def _folders(cache: pathlib.Path, pattern: str) -> list[pathlib.Path]:
    found = cache.glob(pattern)
    return [each for each in found if _FOLDER_NAME.fullmatch(each.name) and not each.is_symlink()]


def _is_obsolete(folder: pathlib.Path) -> bool:
    if time.time() - (folder / LEASE).stat().st_mtime > UNUSED_DAYS * 24 * 3600:
        return True
    if not folder.name.startswith(f"tfseq-v{FORMAT_VERSION}-"):
        return False  # Another installation may still use it.
    manifest = load_manifest(folder)
    try:
        return manifest is None or any(
            files.is_local(path) and files.stamp(path) != tuple(stamp)
            for path, stamp in manifest["sources"].items()
        )
    except DataError:
        return True

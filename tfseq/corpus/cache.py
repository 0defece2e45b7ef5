"""Keeps stores on disk: each is built once, published whole, and leased while it is in use.

An entry is a folder named after what it holds and the state of its files. The manifest is written
last: without it, there is no store.
"""

import contextlib
import copy
import gzip
import json
import os
import pathlib
import uuid
import weakref
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Self

import filelock
import platformdirs
import tensorflow as tf

from tfseq.corpus import cache_folders
from tfseq.corpus.cache_folders import BLOCKS, BUILD_LOCK, MANIFEST, PARTIAL, Manifest
from tfseq.errors import ConfigError, DataError
from tfseq.support import files
from tfseq.support.hashing import digest
from tfseq.support.log import logger

_MOST_MEMOS = 32


def cache_folder(configured: str | None) -> pathlib.Path:
    if configured and not files.is_local(configured):
        raise ConfigError(
            f"cache_dir is {configured}, but the store needs file locks. Name a local or a "
            "mounted folder; the corpus itself may be remote."
        )
    return pathlib.Path(
        (configured or platformdirs.user_cache_dir("tfseq")).removeprefix("file://")
    )


class _Lease:
    def __init__(self, folder: pathlib.Path) -> None:
        while (held := cache_folders.lease(folder)) is None:
            pass  # Another process has just cleared it away.
        weakref.finalize(self, os.close, held)
        with contextlib.suppress(OSError):
            os.utime(held)


class Entry:
    """The lease on one store. It is cleared away once a file of `stamps` has changed.

    `kind` is what `tfseq cache` calls it.
    """

    def __init__(self, folder: pathlib.Path, kind: str, stamps: Mapping[str, files.Stamp]) -> None:
        self.folder, self.family = folder, cache_folders.family_of(folder)
        self._kind, self.stamps, self._prefix = kind, stamps, ""
        with self._disk_errors():
            self._lease = _Lease(folder)

    @property
    def blocks(self) -> pathlib.Path:
        return self._file(BLOCKS)

    def part(self, number: int) -> Self:
        """A further store in the same folder, which any process can build by itself."""
        part = copy.copy(self)
        part._prefix = f"part-{number}."
        return part

    def load(self) -> Manifest | None:
        return cache_folders.load_manifest(self.folder, self._prefix)

    def load_or_build(self, build: Callable[[str], Manifest]) -> Manifest:
        """`build` writes the blocks to the path that it is given, and describes them."""
        manifest = self.load()
        if not self._prefix:
            cache_folders.sweep(self.folder, thorough=manifest is None)
        if manifest is None:
            with self._disk_errors(), self._build_lock():
                manifest = self.load() or self._build(build)
        return manifest

    def build_unless_taken(self, build: Callable[[str], Manifest]) -> bool:
        """As `load_or_build`, but returns False at once if another process is building it."""
        lock = filelock.FileLock(self._file(BUILD_LOCK), blocking=False)
        with self._disk_errors(), contextlib.suppress(filelock.Timeout), lock:
            return bool(self.load() or self._build(build))
        return False

    def remembered(self, key: str, compute: Callable[[], Any]) -> Any:
        """A small JSON value that is slow to work out. If it cannot be kept, it is only slower."""
        path = self.folder / f"memo-{digest(key)[:16]}"
        # gzip's checksum guards it.
        with contextlib.suppress(OSError, EOFError, ValueError, zlib.error):
            return json.loads(gzip.decompress(path.read_bytes()))
        value, draft = compute(), path.with_suffix(f".{uuid.uuid4().hex}")
        with contextlib.suppress(OSError):
            draft.write_bytes(gzip.compress(json.dumps(value).encode(), compresslevel=1))
            draft.replace(path)
            for old in sorted(self.folder.glob("memo*"), key=os.path.getmtime)[:-_MOST_MEMOS]:
                old.unlink()
        return value

    def discard(self) -> None:
        """Has the next run build the store again."""
        with contextlib.suppress(OSError):
            self._file(MANIFEST).unlink()

    def discard_if_damaged(self) -> None:
        """Reads all blocks, to find damage that left their size and time as they were."""
        if self.load() and not cache_folders.has_whole_records(str(self.blocks)):
            logger.warning(f"{self.blocks} is damaged, and is built again.")
            self.discard()

    def _file(self, name: str) -> pathlib.Path:
        return self.folder / (self._prefix + name)

    def _build(self, build: Callable[[str], Manifest]) -> Manifest:
        if self._file(MANIFEST).exists():
            logger.warning(f"The store {self.folder} is damaged, and is built again.")
        partial = self._file(PARTIAL)
        try:
            manifest = build(str(partial))
            _publish(partial, self.blocks)
            written = files.stamp(str(self.blocks))
            manifest = {**manifest, "kind": self._kind, "sources": self.stamps, "blocks": written}
            # gzip's checksum guards the manifest.
            partial.write_bytes(gzip.compress(json.dumps(manifest).encode(), compresslevel=1))
            _publish(partial, self._file(MANIFEST))
        finally:
            partial.unlink(missing_ok=True)
        files.wait_until_settled([written])
        return manifest

    @contextlib.contextmanager
    def _build_lock(self) -> Iterator[None]:
        lock = filelock.FileLock(self._file(BUILD_LOCK))
        try:
            lock.acquire(timeout=2)
        except filelock.Timeout:
            logger.info(f"Waiting for another process to build {self.blocks}")
            lock.acquire()
        try:
            yield
        finally:
            lock.release()

    @contextlib.contextmanager
    def _disk_errors(self) -> Iterator[None]:
        try:
            yield
        except (OSError, tf.errors.OpError) as error:
            raise DataError(
                f"Cannot write the store in {self.folder.parent}: "
                f"{getattr(error, 'message', error)}. It needs a folder that it may write to, "
                "with about as much room as the unzipped corpus. Free some, or set cache_dir to "
                "another folder."
            ) from None


def derived_entry(entries: Sequence[Entry], kind: str, purpose: Any, state: Any) -> Entry:
    """For what is worked out from some stores. It is cleared away when their files change."""
    folder = cache_folders.folder_for(
        entries[0].folder.parent,
        [kind, purpose, *(each.family for each in entries)],
        [state, *(each.folder.name for each in entries)],
    )
    return Entry(folder, kind, {path: at for each in entries for path, at in each.stamps.items()})


def _publish(partial: pathlib.Path, final: pathlib.Path) -> None:
    with partial.open("rb") as file:
        os.fsync(file.fileno())
    partial.replace(final)

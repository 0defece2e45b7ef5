"""Keeps stores on disk: built once, published whole, leased while in use, and cleared away.

An entry is a folder named after a corpus and the state of its files. Whoever uses it holds a
shared lock on its lease, which the system releases when the process dies. Deleting takes the
same lock exclusively. The manifest is written last: without it, there is no store.
"""

import contextlib
import fcntl
import gzip
import json
import os
import pathlib
import re
import time
import weakref
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import filelock
import platformdirs
import tensorflow as tf

from tfseq.corpus.blocks import FORMAT_VERSION
from tfseq.errors import ConfigError, DataError
from tfseq.support import files
from tfseq.support.hashing import digest
from tfseq.support.log import logger

UNUSED_DAYS = 30

_ENTRY_NAME = re.compile(r"tfseq-v\d+-[0-9a-f]{16}-[0-9a-f]{16}")
_BLOCKS, _MANIFEST, _LEASE = "blocks.tfrecord", "manifest.json.gz", "lease"
_PARTIAL, _BUILD_LOCK, _MEMO = "partial", "build.lock", "memo.json"

Manifest = dict[str, Any]


def cache_folder(configured: str | None) -> pathlib.Path:
    if configured and not files.is_local(configured):
        raise ConfigError(
            f"cache_dir is {configured}, but the store needs file locks. Name a local or a "
            "mounted folder; the corpus itself may be remote."
        )
    return pathlib.Path(
        (configured or platformdirs.user_cache_dir("tfseq")).removeprefix("file://")
    )


class Entry:
    """The lease on one store. `corpus` tells what is stored, `state` which version of it."""

    def __init__(
        self, cache: pathlib.Path, corpus: Any, state: Any, stamps: Mapping[str, files.Stamp]
    ) -> None:
        self.family = f"tfseq-v{FORMAT_VERSION}-{_digest(corpus)}"
        self.folder = cache / f"{self.family}-{_digest([state, stamps])}"
        self.blocks = self.folder / _BLOCKS
        self.stamps = stamps
        with self._disk_errors():
            while (lease := _lock(self.folder, fcntl.LOCK_SH)) is None:
                pass  # Another process has just cleared it away.
            weakref.finalize(self, os.close, lease)
            os.utime(lease)

    def load_or_build(self, build: Callable[[str], Manifest]) -> Manifest:
        """`build` writes the blocks to the path that it is given, and describes them."""
        manifest = _load(self.folder)
        _sweep(self.folder.parent, self.family, thorough=manifest is None)
        if manifest is None:
            with self._disk_errors(), self._build_lock():
                manifest = _load(self.folder) or self._build(build)
        return manifest

    def remembered(self, key: str, compute: Callable[[], Any]) -> Any:
        """A small JSON value that costs a pass to find. A memo that was cut short is none."""
        memo, path = {}, self.folder / _MEMO
        with contextlib.suppress(OSError, ValueError):
            memo = json.loads(path.read_bytes())
        if key not in memo:
            memo[key] = compute()
            with contextlib.suppress(OSError):
                path.write_text(json.dumps(memo))
        return memo[key]

    def discard(self) -> None:
        """Has the next run build the store again."""
        with contextlib.suppress(OSError):
            (self.folder / _MANIFEST).unlink()

    def _build(self, build: Callable[[str], Manifest]) -> Manifest:
        if (self.folder / _MANIFEST).exists():
            logger.warning(f"The store {self.folder} is damaged, and is built again.")
        partial = self.folder / _PARTIAL
        try:
            manifest = build(str(partial))
            _publish(partial, self.blocks)
            written = files.stamp(str(self.blocks))
            manifest = {**manifest, "sources": self.stamps, "blocks": written}
            # gzip's checksum guards the manifest.
            partial.write_bytes(gzip.compress(json.dumps(manifest).encode(), compresslevel=1))
            _publish(partial, self.folder / _MANIFEST)
        finally:
            partial.unlink(missing_ok=True)
        files.wait_until_settled([written])
        return manifest

    @contextlib.contextmanager
    def _build_lock(self) -> Iterator[None]:
        lock = filelock.FileLock(self.folder / _BUILD_LOCK)
        try:
            lock.acquire(timeout=2)
        except filelock.Timeout:
            logger.info(f"Waiting for another process to build {self.folder}")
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
                f"{getattr(error, 'message', error)}. It needs about as much room as the unzipped "
                "corpus. Free some, or set cache_dir to another folder."
            ) from None


def derived_entry(entries: Sequence[Entry], purpose: Any, state: Any) -> Entry:
    """For what is worked out from some stores. It is cleared away when their files change."""
    return Entry(
        entries[0].folder.parent,
        [purpose, *(each.family for each in entries)],
        [state, *(each.folder.name for each in entries)],
        {path: stamp for each in entries for path, stamp in each.stamps.items()},
    )


def _digest(value: Any) -> str:
    return digest(value)[:16]


def _publish(partial: pathlib.Path, final: pathlib.Path) -> None:
    with partial.open("rb") as file:
        os.fsync(file.fileno())
    partial.replace(final)


def _lock(folder: pathlib.Path, how: int) -> int | None:
    """A descriptor that holds the lease, or None if the entry was deleted meanwhile."""
    with contextlib.suppress(FileExistsError):
        os.makedirs(folder)
    with contextlib.suppress(FileNotFoundError), contextlib.ExitStack() as on_failure:
        lease = os.open(folder / _LEASE, os.O_RDWR | os.O_CREAT, 0o666)
        on_failure.callback(os.close, lease)
        fcntl.flock(lease, how)
        if os.path.samestat(os.fstat(lease), os.stat(folder / _LEASE)):
            on_failure.pop_all()
            return lease
    return None


def _load(folder: pathlib.Path) -> Manifest | None:
    """The manifest, if it is whole and nothing has touched the blocks since it was written."""
    try:
        manifest = json.loads(gzip.decompress((folder / _MANIFEST).read_bytes()))
        intact = files.stamp(str(folder / _BLOCKS)) == tuple(manifest["blocks"])
    except (OSError, EOFError, zlib.error, ValueError, DataError):
        return None
    return manifest if intact else None


def _sweep(cache: pathlib.Path, family: str, thorough: bool) -> None:
    """Deletes a corpus's other entries and, if thorough, all that will never be used again."""
    for folder in cache.glob("tfseq-v*" if thorough else f"{family}-*"):
        if not _ENTRY_NAME.fullmatch(folder.name) or folder.is_symlink():
            continue
        # An entry that is in use, or is another user's, raises OSError and stays.
        with contextlib.suppress(OSError):
            lease = _lock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if lease is None:
                continue
            try:
                if folder.name.startswith(family) or _is_obsolete(folder):
                    for name in (_MANIFEST, _BLOCKS, _MEMO, _PARTIAL, _BUILD_LOCK, _LEASE):
                        (folder / name).unlink(missing_ok=True)
                    folder.rmdir()
            finally:
                os.close(lease)


def _is_obsolete(folder: pathlib.Path) -> bool:
    if time.time() - (folder / _LEASE).stat().st_mtime > UNUSED_DAYS * 24 * 3600:
        return True
    if not folder.name.startswith(f"tfseq-v{FORMAT_VERSION}-"):
        return False  # Another installation may still use it.
    manifest = _load(folder)
    try:
        return manifest is None or any(
            files.is_local(path) and files.stamp(path) != tuple(stamp)
            for path, stamp in manifest["sources"].items()
        )
    except DataError:
        return True

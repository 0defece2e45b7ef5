"""Reads ranges of remote files, ahead of need, through a bounded amount of local disk."""

import bisect
import collections
import contextlib
import dataclasses
import functools
import hashlib
import io
import multiprocessing.pool
import os
import re
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, Self, TypeVar

from tfseq.support import storage

_Parsed = TypeVar("_Parsed")

# A request costs as much as about a megabyte does. So the first at a place takes a multiple of
# what is needed, and each further one is so many times the last.
_FIRST_SPARE, _GROWTH, _MOST_AHEAD = 7, 8, 2**20
_CALLS_AHEAD = 4
_DISK_FOR_SEEKING = 2**26
_MD5 = re.compile('"?[0-9a-f]{32}"?')


class RemoteFile(NamedTuple):
    """One version of a file. It keeps the options that were in use when it was opened."""

    path: str
    size: int
    version: str
    system: Any
    name: str

    @classmethod
    def at(cls, path: str, size: int, version: str) -> Self:
        return cls(path, size, version, *storage.located(path))

    def fetch_once(self, start: int, end: int) -> bytes:
        content = self.system.cat_file(self.name, start=start, end=end)
        if len(content) != end - start:
            raise OSError(f"asked for {end - start:,} bytes, and got {len(content):,}")
        return content

    def fetch(self, start: int, end: int, parse: Callable[[bytes], Any] = bytes) -> Any:
        """A reply for which `parse` raises is asked for again."""
        return storage.retried(self.path, lambda: parse(self.fetch_once(start, end)), True)

    def fetch_checked(self) -> bytes:
        """All of a small file. It is checked if its version is an MD5 hash, as S3's often is."""
        content, earlier = self.fetch(0, self.size), None
        # A version may only look like a hash. Then two replies that agree are enough.
        while _MD5.fullmatch(self.version) and content != earlier:
            if hashlib.md5(content, usedforsecurity=False).hexdigest() in self.version:
                break
            content, earlier = self.fetch(0, self.size), content
        return content


class Range(NamedTuple):
    file: RemoteFile
    start: int
    end: int


@dataclasses.dataclass(eq=False)
class _Extent:
    """A range that has been asked for, and its place among all bytes that the disk has taken."""

    file: RemoteFile
    start: int
    end: int
    place: int
    is_kept: bool = True
    is_stored: bool = False
    is_settled: threading.Event = dataclasses.field(default_factory=threading.Event)


class Fetcher:
    """Keeps what it fetches in one nameless temporary file, in which the oldest is overwritten."""

    def __init__(self, disk_bytes: int) -> None:
        self._capacity, self._taken = disk_bytes, 0
        self._disk = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        # Unlike an executor's, these threads do not hold up the end of the process.
        self._threads = multiprocessing.pool.ThreadPool(storage.REQUESTS_AT_ONCE)
        weakref.finalize(self, self._threads.terminate)
        self._lock = threading.Lock()
        self._by_file: dict[RemoteFile, list[_Extent]] = collections.defaultdict(list)
        self._by_age: collections.deque[_Extent] = collections.deque()

    def read(
        self, ranges: Sequence[Range], parse: Callable[[bytes], _Parsed], ahead: float = 0
    ) -> Iterator[_Parsed]:
        """What `parse` makes of each range. It raises ValueError if the bytes are damaged.

        If later calls will read on from the end of each range, `ahead` is the share of the disk
        that their bytes may take.
        """
        room = int(ahead * self._capacity / max(len(ranges), 1))
        with self._lock:
            covers = [self._cover(*each, room) for each in ranges]
            for each, extents in zip(ranges, covers, strict=True) if room else ():
                self._look_ahead(each, extents[-1], room)
        for each, extents in zip(ranges, covers, strict=True):
            try:
                yield parse(b"".join(self._stored(extent, each) for extent in extents))
            except (OSError, ValueError):
                with self._lock:
                    for extent in extents:
                        self._forget(extent)
                yield each.file.fetch(each.start, each.end, parse)

    def _cover(self, file: RemoteFile, start: int, end: int, room: int) -> list[_Extent]:
        """The extents that hold a range. It asks for those that are missing, with some to spare."""
        found, farthest = [], end + min(_FIRST_SPARE * (end - start), _MOST_AHEAD, room)
        while start < end:
            following = self._first_after(file, start)
            if following is None or following.start > start:
                limit = following.start if following else file.size
                following = self._ask(file, start, min(farthest, limit))
            found.append(following)
            start = following.end
        return found

    def _look_ahead(self, needed: Range, last: _Extent, room: int) -> None:
        """Asks for more once what this place has left would last only a few calls."""
        file, size = needed.file, needed.end - needed.start
        while last.end < file.size and last.end - needed.end < min(_CALLS_AHEAD * size, room):
            following = self._first_after(file, last.end)
            if following is None or following.start > last.end:
                more = min(_GROWTH * (last.end - last.start), max(_MOST_AHEAD, 2 * size), room)
                limit = following.start if following else file.size
                following = self._ask(
                    file, last.end, min(last.end + max(more, min(size, room)), limit)
                )
            last = following

    def _first_after(self, file: RemoteFile, start: int) -> _Extent | None:
        """The first extent that ends after this byte."""
        extents = self._by_file[file]
        at = bisect.bisect_right(extents, start, key=lambda each: each.end)
        return extents[at] if at < len(extents) else None

    def _ask(self, file: RemoteFile, start: int, end: int) -> _Extent:
        if self._taken % self._capacity + end - start > self._capacity:
            self._taken += -self._taken % self._capacity
        extent = _Extent(file, start, end, self._taken)
        self._taken += end - start
        bisect.insort(self._by_file[file], extent, key=lambda each: each.end)
        self._by_age.append(extent)
        while self._by_age and self._by_age[0].place < self._taken - self._capacity:
            self._forget(self._by_age.popleft())
        self._threads.apply_async(self._store, [extent])
        return extent

    def _forget(self, extent: _Extent) -> None:
        if extent.is_kept:
            extent.is_kept = False
            self._by_file[extent.file].remove(extent)

    def _store(self, extent: _Extent) -> None:
        # Whoever needs the range tries again, and reports what goes wrong.
        with contextlib.suppress(Exception):
            content = extent.file.fetch_once(extent.start, extent.end) if extent.is_kept else b""
            with self._lock:
                if extent.is_kept:
                    at = extent.place % self._capacity
                    extent.is_stored = os.pwrite(self._disk.fileno(), content, at) == len(content)
        extent.is_settled.set()

    def _stored(self, extent: _Extent, needed: Range) -> bytes:
        extent.is_settled.wait(storage.PATIENCE_SECONDS / 4)
        start, end = max(needed.start, extent.start), min(needed.end, extent.end)
        with self._lock:
            if not (extent.is_kept and extent.is_stored):
                raise OSError("it did not arrive, or has been overwritten")
            at = extent.place % self._capacity + start - extent.start
            return os.pread(self._disk.fileno(), end - start, at)


@functools.lru_cache(maxsize=2)
def fetcher_with(disk_bytes: int) -> Fetcher:
    """All stores of a process share one, and so its disk."""
    return Fetcher(disk_bytes)


class SeekableFile(io.RawIOBase):
    """A remote file for a library that seeks. What it has just read is not fetched again."""

    def __init__(self, file: RemoteFile) -> None:
        self._file, self._at = file, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._at = offset + (0, self._at, self._file.size)[whence]
        return self._at

    def readinto(self, buffer: Any) -> int:
        wanted = Range(self._file, self._at, min(self._at + len(buffer), self._file.size))
        (content,) = fetcher_with(_DISK_FOR_SEEKING).read([wanted], bytes)
        buffer[: len(content)] = content
        self._at += len(content)
        return len(content)

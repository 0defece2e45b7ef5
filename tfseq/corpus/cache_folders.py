"""The folders of the cache: their names, who uses them, and when they are deleted.

A process locks one byte of a local cache's `in-use` file for each folder that it uses, and the
system releases that when it dies. A remote cache cannot tell, so nothing there goes by itself.
"""

import contextlib
import fcntl
import os
import re
import threading
import time
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

from tfseq.errors import DataError
from tfseq.support import files, notes
from tfseq.support.hashing import digest
from tfseq.support.storage import is_local
from tfseq.support.writing import remove

# Raise this when the same files would give other shards: a new layout, or a reader's new rule.
FORMAT_VERSION = 7
UNUSED_DAYS = 30
KINDS = ("text", "ids", "sorted", "holdout", "filter", "names", "links", "unfinished")
# The first says what a folder is for, and the last that it is complete.
ABOUT, MANIFEST = "about" + notes.SUFFIX, "manifest" + notes.SUFFIX

_FOLDER_NAME = re.compile(r"tfseq-v\d+-[0-9a-f]{16}-[0-9a-f]{16}")


class Stored(NamedTuple):
    """A folder of the cache, as `tfseq cache` lists it."""

    folder: str
    # One of `KINDS`.
    kind: str
    files: list[str]
    size: int
    last_used: float

    @property
    def name(self) -> str:
        """Short enough to type."""
        return digest(os.path.basename(self.folder))[:8]


def folder_for(cache: str, family: Any, state: Any) -> str:
    """Folders of one family hold versions of the same thing, so a new one replaces the others."""
    return os.path.join(
        cache, f"tfseq-v{FORMAT_VERSION}-{digest(family)[:16]}-{digest(state)[:16]}"
    )


def family_of(folder: str) -> str:
    return os.path.basename(folder).rpartition("-")[0]


def versions_of(folders: list[str]) -> list[str]:
    """The folders that there are of their families."""
    families = set(map(family_of, folders))
    return [each for each in _folders(os.path.dirname(folders[0])) if family_of(each) in families]


class _LockFile:
    """Closing any descriptor of a file drops all of a process's locks on it, so there is one."""

    def __init__(self, cache: str) -> None:
        path = os.path.join(cache, "in-use")
        try:
            os.makedirs(cache, exist_ok=True)
            self._descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
        except OSError:
            # A shared lock needs no right to write.
            self._descriptor = os.open(path, os.O_RDONLY)
        weakref.finalize(self, os.close, self._descriptor)

    def lock(self, folder: str, how: int) -> None:
        fcntl.lockf(self._descriptor, how, 1, int(digest(os.path.basename(folder))[:7], 16))


class Use:
    """Keeps a local folder from being deleted, for as long as it is referenced."""

    def __init__(self, folder: str) -> None:
        # Without locks the cache works all the same, and nothing in it can be deleted.
        with contextlib.suppress(OSError):
            self._file = _lock_file(folder)
            self._file.lock(folder, fcntl.LOCK_SH)
            weakref.finalize(self, self._file.lock, folder, fcntl.LOCK_UN).atexit = False


_lock_files = weakref.WeakValueDictionary[str, _LockFile]()
_uses = weakref.WeakValueDictionary[str, Use]()
# The system's locks do not keep one process's threads apart.
_among_threads = threading.RLock()


def use(folder: str) -> Use | None:
    if not is_local(folder):
        return None
    with _among_threads:
        held = _uses[os.path.realpath(folder)] = _uses.get(os.path.realpath(folder)) or Use(folder)
    with contextlib.suppress(OSError):
        os.utime(folder)
    return held


def _lock_file(folder: str) -> _LockFile:
    cache = os.path.realpath(os.path.dirname(folder))
    file = _lock_files[cache] = _lock_files.get(cache) or _LockFile(cache)
    return file


def listing(cache: str) -> list[Stored]:
    """The most recently used comes first."""
    found = []
    for folder in _folders(cache):
        inside, about = files.listing(folder), notes.read_note(os.path.join(folder, ABOUT))
        kind = about["kind"] if about and MANIFEST in inside else "unfinished"
        size = sum(each["size"] for each in inside.values())
        found.append(Stored(folder, kind, about["files"] if about else [], size, _used_at(folder)))
    return sorted(found, key=lambda each: -each.last_used)


def delete(folder: str, wanted: Callable[[str], bool] | None = None) -> None:
    """Raises BlockingIOError if it is known to be in use. `wanted` is asked once it is not."""
    with _among_threads, contextlib.ExitStack() as stack:
        if is_local(folder):
            file = _lock_file(folder)
            if os.path.realpath(folder) in _uses:
                raise BlockingIOError
            file.lock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
            stack.callback(file.lock, folder, fcntl.LOCK_UN)
        if not wanted or wanted(folder):
            remove(os.path.join(folder, MANIFEST))
            remove(folder)


def sweep(own: list[str], thorough: bool) -> None:
    """Deletes the relatives of these folders and, if thorough, all that will not be used again."""
    families, kept = set(map(family_of, own)), set(own)
    for folder in _folders(os.path.dirname(own[0])) if own and is_local(own[0]) else ():
        is_relative = family_of(folder) in families
        # A folder that is in use, or is another user's, stays.
        with contextlib.suppress(OSError, DataError):
            if folder not in kept and (is_relative or thorough):
                delete(folder, None if is_relative else _is_obsolete)


def _folders(cache: str) -> list[str]:
    try:
        names = os.listdir(cache) if is_local(cache) else files.listing(cache)
    except (FileNotFoundError, NotADirectoryError):
        return []
    except OSError as error:
        raise DataError(f"Cannot read {cache}: {error}. Check cache_dir.") from None
    own = filter(_FOLDER_NAME.fullmatch, names)
    return [path for name in own if not os.path.islink(path := os.path.join(cache, name))]


def _used_at(folder: str) -> float:
    """For a remote folder, when it was last written to."""
    inside = files.listing(folder).values()
    times = [files.changed_at(each) for each in inside]
    with contextlib.suppress(OSError):
        times.append(os.path.getmtime(folder))
    return max(times, default=0.0)


def _is_obsolete(folder: str) -> bool:
    long_ago = time.time() - UNUSED_DAYS * 24 * 3600
    if os.path.getmtime(folder) < long_ago and _used_at(folder) < long_ago:
        return True
    if not os.path.basename(folder).startswith(f"tfseq-v{FORMAT_VERSION}-"):
        return False  # Another installation may still use it.
    about = notes.read_note(os.path.join(folder, ABOUT))
    try:
        return about is None or any(
            is_local(path) and files.stamp(path) != tuple(stamp)
            for path, stamp in about["sources"].items()
        )
    except DataError:
        return True

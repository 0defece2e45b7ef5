"""Finds files on any file system, reads their bytes, and tells when they have changed."""

import collections
import contextlib
import datetime
import fnmatch
import functools
import glob
import hashlib
import os
import pathlib
import re
import shutil
import time
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import platformdirs

from tfseq.errors import DataError
from tfseq.support import storage
from tfseq.support.compression import PIECE_BYTES, Unreadable, compression_suffix, decompressed
from tfseq.support.fetching import RemoteFile, SeekableFile
from tfseq.support.hashing import digest
from tfseq.support.signatures import refuse_pointer
from tfseq.support.storage import is_local, local_path, request
from tfseq.support.writing import draft_beside, is_stream

_SECOND = 10**9
_LARGEST_REQUEST = 2**24
# What tells the versions of a remote file apart, by the names that clients give it, best first.
_VERSION_KEYS = ("ETag", "etag", "blob_id", "mtime", "LastModified", "last_modified", "created")
# For more files in one folder, listing it takes fewer requests than asking for each.
_MOST_ASKED_ALONE = 8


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
        found = _local_matches(pattern) if is_local(pattern) else _remote_matches(pattern)
        for path in found:
            path.encode()
    except OSError as error:
        raise DataError(f"Cannot read {pattern}: {error}. Check the path.") from None
    except UnicodeEncodeError as error:
        raise DataError(f"The name of {error.object} is not UTF-8. Rename the file.") from None
    files = sorted(path for path, is_file in found.items() if is_file)
    if found and not files:
        raise DataError(f"{pattern} is a folder. Name its files, or a glob such as *.tsv.")
    if not files:
        raise DataError(
            f"{pattern}: no such file. Check the path; it is relative to the config file."
        )
    if pipe := next(filter(is_stream, files), None):
        raise DataError(f"{pipe} is a pipe or a device. Save the corpus to a file.")
    return files


def _local_matches(pattern: str) -> dict[str, bool]:
    """Whether each is a file. Unlike fsspec's glob, Python's passes over hidden files."""
    plain = pattern.removeprefix("file://")
    found = [plain]
    if not os.path.exists(plain):
        # The folders that exist are literal, even if their names hold brackets.
        folder = next(filter(os.path.isdir, pathlib.Path(plain).parents), pathlib.Path())
        rest = os.path.relpath(plain or os.curdir, folder)
        found = glob.glob(os.path.join(glob.escape(str(folder)), rest), recursive=True)
    return {pattern.removesuffix(plain) + path: not os.path.isdir(path) for path in found}


def _remote_matches(pattern: str) -> dict[str, bool]:
    """By the rules of `_local_matches`, from which fsspec's glob departs."""
    with contextlib.suppress(FileNotFoundError):
        return {pattern: _facts(pattern)["type"] != "directory"}
    parts = pattern.split("/")
    folders = ("/".join(parts[:count]) for count in range(len(parts) - 1, 2, -1))
    literal = next((each for each in folders if "[" in each and is_folder(each)), "")
    rest = re.sub(r"(?<=[^/*])\*\*+|\*\*+(?=[^/*])", "*", pattern.removeprefix(literal))
    pattern = glob.escape(literal) + rest
    system, name = storage.located(pattern)
    found = request(pattern, lambda *_: system.glob(name, detail=True))
    # A client leaves out of its names what comes before them in the URL, such as the host.
    shared = len(os.path.commonprefix([pattern[::-1], name[::-1]]))
    start, known = pattern[: len(pattern) - shared], len(name) - shared
    dotted = [part for part in name.split("/") if part.startswith(".")]

    def is_hidden(part: str) -> bool:
        return part.startswith(".") and not any(fnmatch.fnmatchcase(part, x) for x in dotted)

    return {
        # Consoles mark a folder with an empty object whose name ends in a slash.
        start + each[known:]: facts["type"] != "directory" and not each.endswith("/")
        for each, facts in found.items()
        if not any(map(is_hidden, each.split("/")))
    }


def exists(path: str) -> bool:
    """Raises OSError if the storage cannot tell."""
    try:
        return bool(_facts(path))
    except (FileNotFoundError, NotADirectoryError):
        return False


def is_there(path: str) -> bool:
    """False also where the path cannot be reached. Whoever reads it will say why."""
    with contextlib.suppress(OSError, ValueError):
        return exists(path)
    return False


def is_missing(path: str) -> bool:
    """Unlike `is_there`, it does not take a failure of the storage for an answer."""
    try:
        return not exists(path)
    except (OSError, ValueError) as error:
        raise DataError(f"Cannot read {path}: {error}. Check the path.") from None


def is_folder(path: str) -> bool:
    return is_there(path) and _facts(path)["type"] == "directory"


def listing(folder: str) -> dict[str, Mapping[str, Any]]:
    """What fsspec knows of each entry of a folder, by its name. A missing folder is empty."""
    with contextlib.suppress(FileNotFoundError, NotADirectoryError):
        found = request(folder, lambda system, name: system.ls(name, detail=True))
        own = storage.located(folder)[1].rstrip("/")
        named = ((each["name"].rstrip("/"), each) for each in found)
        return {name.rpartition("/")[2]: each for name, each in named if name != own}
    return {}


def _facts(path: str) -> Mapping[str, Any]:
    return request(path, lambda system, name: system.info(name))


def read_pieces(source: Any, start: int = 0, stop: int | None = None) -> Iterator[bytes]:
    """The bytes of an open binary file or of a path, decompressed if its suffix says so.

    `start` and `stop` are for a plain file at a path.
    """
    suffix = compression_suffix(source) if isinstance(source, str) else ""
    pieces = stored_pieces(source, start, stop)
    return decompressed(pieces, suffix) if suffix else pieces


def stored_pieces(source: Any, start: int = 0, stop: int | None = None) -> Iterator[bytes]:
    """As `read_pieces`, whatever the suffix."""
    is_remote = isinstance(source, str) and not is_local(source)
    try:
        pieces = (_remote_pieces if is_remote else _local_pieces)(source, start, stop)
        for count, piece in enumerate(pieces):
            if count == start == 0:
                refuse_pointer(piece)
            yield piece
    except FileNotFoundError:
        raise Unreadable("no such file. Check the path.") from None
    except OSError as error:
        raise Unreadable(f"cannot be read: {error}. Check the path and its permissions.") from None


def _local_pieces(source: Any, start: int, stop: int | None) -> Iterator[bytes]:
    with contextlib.ExitStack() as stack:
        file = source
        if isinstance(source, str):
            file = stack.enter_context(open(local_path(source), "rb"))
        if start:
            file.seek(start)
        # read1 hands over what a pipe holds now.
        read = getattr(file, "read1", file.read)
        while piece := read(PIECE_BYTES if stop is None else min(PIECE_BYTES, stop - start)):
            start += len(piece)
            yield piece


def _remote_pieces(path: str, start: int, stop: int | None) -> Iterator[bytes]:
    """In a large file the requests begin small, since many a reader wants only the first lines."""
    file, size = _remote_file(path), PIECE_BYTES
    stop = file.size if stop is None else min(stop, file.size)
    while start < stop:
        is_all = stop - start == file.size <= _LARGEST_REQUEST
        content = file.fetch_checked() if is_all else file.fetch(start, min(start + size, stop))
        for at in range(0, len(content), PIECE_BYTES):
            yield content[at : at + PIECE_BYTES]
        start, size = start + len(content), min(4 * size, _LARGEST_REQUEST)


def _remote_file(path: str) -> RemoteFile:
    facts = _facts(path)
    if facts["type"] == "directory" or facts["size"] is None:
        raise OSError("it is a folder, or its server tells no size")
    return RemoteFile.at(path, facts["size"], _version(facts) or str(time.time_ns()))


def open_seekable(path: str) -> Any:
    return open(local_path(path), "rb") if is_local(path) else SeekableFile(_remote_file(path))


def read_bytes(path: str) -> bytes:
    try:
        return b"".join(read_pieces(path))
    except Unreadable as error:
        raise DataError(f"{path}: {error}") from None


def read_stored(path: str) -> bytes:
    """A small file as it is, in one request. Raises OSError."""
    return request(path, lambda system, name: system.cat_file(name))


def download(path: str, target: str) -> None:
    """Copies a remote file, or a folder with all that it holds. Raises OSError."""
    if not is_folder(path):
        request(path, lambda system, name: system.get_file(name, target))
        return
    os.makedirs(target, exist_ok=True)
    for name in listing(path):
        download(os.path.join(path, name), os.path.join(target, name))


def local_copy(path: str) -> str:
    """A local file or folder with the content of a path. A download is kept while it is current."""
    if is_local(path):
        return local_path(path)
    try:
        found = request(path, lambda system, name: system.find(name, detail=True))
        state = {name: [each["size"], _version(each)] for name, each in found.items()}
        folder = platformdirs.user_cache_path("tfseq") / "downloads" / digest(path)[:16]
        copy = folder / digest(state)[:16] / os.path.basename(path.rstrip("/"))
        if not (copy.exists() and all(version for _, version in state.values())):
            copy.parent.mkdir(parents=True, exist_ok=True)
            draft = draft_beside(str(copy))[1]
            download(path, draft)
            if copy.is_dir():
                shutil.rmtree(draft)
            else:
                os.replace(draft, copy)
    except OSError as error:
        raise DataError(f"Cannot download {path}: {error}. Check the path.") from None
    return str(copy)


def stamps(paths: Iterable[str]) -> dict[str, Stamp]:
    by_folder = collections.defaultdict(list)
    for path in (paths := list(dict.fromkeys(paths))):
        by_folder[os.path.dirname(path)].append(path)
    found: dict[str, Stamp] = {}
    for folder, own in by_folder.items():
        known = {}
        if len(own) > _MOST_ASKED_ALONE and not is_local(folder):
            with contextlib.suppress(OSError):
                known = listing(folder)
        found |= {path: stamp(path, known.get(os.path.basename(path))) for path in own}
    return {path: found[path] for path in paths}


def stamp(path: str, facts: Mapping[str, Any] | None = None) -> Stamp:
    """`facts` are what a listing has told of a remote file."""
    try:
        if is_local(path):
            # No tool can put ctime back, as `cp -p` does mtime.
            local = os.stat(local_path(path))
            return Stamp(local.st_size, local.st_ctime_ns, f"{local.st_mtime_ns} {local.st_ino}")
        facts = facts if facts and _version(facts) else _facts(path)
        content = hashlib.sha256()
        for piece in () if _version(facts) else stored_pieces(path):
            content.update(piece)  # This file system keeps no versions or times.
        return Stamp(facts["size"], 0, _version(facts) or content.hexdigest())
    except (OSError, Unreadable) as error:
        raise DataError(f"Cannot read {path}: {error}") from None


def changed_at(facts: Mapping[str, Any]) -> float:
    """When an entry of a `listing` was last written to, or 0 if its client does not tell."""
    moment = facts.get("mtime") or facts.get("LastModified") or facts.get("created") or 0
    return moment.timestamp() if isinstance(moment, datetime.datetime) else float(moment)


def _version(facts: Mapping[str, Any]) -> str:
    return next((str(facts[key]) for key in _VERSION_KEYS if facts.get(key)), "")


def content_digest(path: str) -> str:
    """The hash of a local file, or the empty text if there is none."""
    path = local_path(path)
    return _file_digest(path, stamp(os.path.abspath(path))) if os.path.isfile(path) else ""


@functools.lru_cache(maxsize=1024)
def _file_digest(path: str, _stamp: Stamp) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def wait_until_settled(stamps: Iterable[Stamp]) -> None:
    """File times advance in ticks, so a second write within one tick would leave no trace."""
    for each in (each for each in stamps if each.changed_ns):
        tick = _SECOND // 80 if each.changed_ns % _SECOND else 2 * _SECOND
        age = time.time_ns() - each.changed_ns
        if abs(age) < tick:
            time.sleep((tick - age) / _SECOND)

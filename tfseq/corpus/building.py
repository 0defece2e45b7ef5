"""Builds a store of any kind: a task for each shard, and then the manifest."""

import collections
import contextlib
import functools
import os
import pathlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from tfseq.corpus.cache import Entry, Manifest
from tfseq.corpus.pages import MALFORMED
from tfseq.corpus.records import Column
from tfseq.corpus.shards import PAIR, Shard, has_whole_records
from tfseq.corpus.store import shard_name, table_as_text
from tfseq.errors import DataError
from tfseq.support import files, notes, order, storage, tasks
from tfseq.support.checksums import Checksum
from tfseq.support.fetching import RemoteFile
from tfseq.support.hashing import digest
from tfseq.support.log import logger
from tfseq.support.packed_texts import edges_of
from tfseq.support.tasks import Advance, CacheTask
from tfseq.support.tfrecords import unframed
from tfseq.support.writing import remove

# Shards grow with a corpus so that there are about this many at most.
MOST_SHARDS = 2**14
SHARE_THE_CACHE = "Give all workers one cache_dir, and do not clear it while they run."

# Writes a shard to the path that it is given. The result may have further keys.
Work = Callable[[str, Advance], Any]
# A shard's size and, if it is local, its stamp when it was last known to be whole.
_Seal = tuple[int, Any]


def whole_manifest(entry: Entry, thorough: bool = False) -> Manifest | None:
    """The manifest, if it and all shards are there. `thorough` reads the local ones through."""
    manifest = entry.load()
    if manifest is None:
        return None
    seals = _checked(entry, dict(enumerate(manifest["shards"])), thorough)
    if len(seals) < len(manifest["shards"]):
        return None
    if digest(list(seals.values())) != digest(manifest["shards"]):
        with contextlib.suppress(DataError):
            entry.publish(manifest | {"shards": list(seals.values())})
    return manifest


class Build:
    """A store that is not complete. The shards that it has already are kept."""

    def __init__(
        self,
        entry: Entry,
        columns: Sequence[Column],
        features: Sequence[str],
        works: Iterable[tuple[Work, int]],
    ) -> None:
        """Each work comes with its `CacheTask.python_bytes`."""
        self.entry, self._columns, self._features = entry, columns, features
        self.tasks = []
        for number, (work, python_bytes) in enumerate(works):
            path = entry.path(shard_name(number))
            sealed = functools.partial(_sealed, work, path)
            self.tasks.append(CacheTask(path + notes.SUFFIX, sealed, python_bytes))
        results = enumerate(tasks.results_of(self.tasks))
        seals = {number: result["seal"] for number, result in results if result}
        with notes.writing_cache(entry.folder):
            for number in seals.keys() - _checked(entry, seals, False).keys():
                remove(self.tasks[number].note)

    def publish(self) -> Manifest | None:
        """Writes the manifest, if all tasks are done."""
        shards = tasks.results_of(self.tasks)
        if None in shards:
            return None
        paths = [self.entry.path(shard_name(number)) for number in range(len(shards))]
        sections = [(at, *each) for at, shard in enumerate(shards) for each in shard["sections"]]
        outline = [(at, *each) for at, shard in enumerate(shards) for each in shard["outline"]]
        seals = [_seal(path, shard["size"]) for path, shard in zip(paths, shards, strict=True)]
        manifest = {
            "columns": self._columns,
            "features": self._features,
            "shards": seals,
            "sections": table_as_text(sections),
            "outline": table_as_text(outline),
            "text_bytes": sum(shard["value_bytes"] for shard in shards),
            "bands": table_as_text(_bands(paths, shards)),
            "fingerprint": _fingerprint(self._columns, shards),
            "notices": _merged(each for shard in shards for each in shard.get("notices", ())),
        }
        self.entry.publish(manifest)
        if storage.is_local(self.entry.folder):
            for draft in pathlib.Path(self.entry.folder).glob("shard-*.tmp"):
                draft.unlink(missing_ok=True)
            files.wait_until_settled(stamp for _, stamp in seals)
        return manifest

    def publish_all(self) -> Manifest:
        """As `publish`, once a runner has had all tasks."""
        if (manifest := self.publish()) is None:
            raise DataError(f"Shards of {self.entry.folder} are missing. {SHARE_THE_CACHE}")
        return manifest


def _sealed(work: Work, path: str, advance: Advance) -> dict[str, Any]:
    shard = work(path, advance)
    return {**shard, "seal": _seal(path, shard["size"])}


def _seal(path: str, size: int) -> _Seal:
    return size, files.stamp(path) if storage.is_local(path) else None


def _checked(entry: Entry, seals: dict[int, _Seal], thorough: bool) -> dict[int, _Seal]:
    """Those of the shards that are whole, with their seals as they are now."""
    is_local, whole = storage.is_local(entry.folder), dict[int, _Seal]()
    try:
        listed = {} if is_local or not seals else files.listing(entry.folder)
    except OSError as error:
        raise DataError(f"Cannot list {entry.folder}: {error}. Check your access to it.") from None
    for number, (size, stamp) in seals.items():
        path = entry.path(shard_name(number))
        if listed.get(shard_name(number), {}).get("size") == size:
            whole[number] = size, None
            continue
        with contextlib.suppress(DataError):
            now = files.stamp(path)
            # A local shard that was touched, as by `chmod` or a copy, is read through.
            is_trusted = not is_local or (now == tuple(stamp or ()) and not thorough)
            if now.size == size and (is_trusted or has_whole_records(path)):
                whole[number] = size, now if is_local else None
                continue
            with contextlib.suppress(OSError):
                remove(path)
        logger.warning(f"The shard {path} is missing or damaged.")
    return whole


def _fingerprint(columns: Sequence[Column], shards: Sequence[Shard]) -> str:
    whole: dict[str, Checksum] = collections.defaultdict(Checksum)
    for shard in shards:
        for key, own in shard["checksums"].items():
            whole[key] = whole[key].followed_by(Checksum(*own))
    return digest([sorted([*columns, MALFORMED]), whole])


def _merged(notices: Iterable[list[Any]]) -> list[list[Any]]:
    """The first of each kind, with the count of all."""
    by_kind: dict[str, list[Any]] = {}
    for *notice, times in notices:
        by_kind.setdefault(notice[0], [*notice, 0])[-1] += times
    return list(by_kind.values())


def _bands(paths: Sequence[str], shards: Sequence[Shard]) -> np.ndarray:
    """Stretches that each hold about the same amount of long examples. See `Store.bands`."""
    starts = edges_of(np.array([shard["examples"] for shard in shards], np.int64))
    examples, long_bytes = int(starts[-1]), sum(shard["long_bytes"] for shard in shards)
    width = max(order.BAND_BYTES, long_bytes // order.MOST_BANDS)
    with_long = [
        at for at, shard in enumerate(shards) if shard["long_bytes"] and long_bytes > width
    ]
    found = storage.side_by_side(
        next(iter(paths), ""), lambda at: _long_examples(paths[at], shards[at]), with_long
    )
    ends, totals, before = [0], [0], 0
    for at, (rows, sizes) in zip(with_long, found, strict=True):
        reached = before + sizes.cumsum()
        closes = reached // width > (reached - sizes) // width
        ends += (starts[at] + rows[closes] + 1).tolist()
        totals += reached[closes].tolist()
        before = int(reached[-1])
    if ends[-1] < examples or len(ends) == 1:
        ends.append(examples)
        totals.append(long_bytes)
    short = max(sum(shard["value_bytes"] for shard in shards) - long_bytes, 0) // max(examples, 1)
    return np.stack([ends[1:], short + np.diff(totals) // np.maximum(np.diff(ends), 1)], axis=1)


def _long_examples(path: str, shard: Shard) -> Iterator[np.ndarray]:
    """Their rows, and their bytes."""
    start, end = shard["sections"][-1][2], shard["size"]
    try:
        if storage.is_local(path):
            (record,) = unframed(b"".join(files.stored_pieces(path, start, end)))
        else:
            (record,) = RemoteFile.at(path, end, "").fetch(start, end, unframed)
    except (OSError, ValueError, files.Unreadable) as error:
        raise DataError(
            f"Cannot read {path}: {error}. Delete {os.path.basename(path)}, and run again."
        ) from None
    return iter(np.frombuffer(record, PAIR).reshape(-1, 2).astype(np.int64).T)

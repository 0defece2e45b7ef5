"""A second store that holds other stores' examples in a given order, by an external merge sort."""

import functools
import heapq
import itertools
import marshal
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import IO, Any

import numpy as np

from tfseq.corpus.blocks import BOOKKEEPING, INDEX, example_bytes
from tfseq.corpus.cache import Entry, Manifest
from tfseq.corpus.records import Column
from tfseq.corpus.store import Location, Store, write_blocks
from tfseq.errors import DataError
from tfseq.progress import progress

_RUN_BYTES = 2**27
_PAGE_BYTES = 2**17
_PYTHON_BYTES_PER_EXAMPLE = 400

# An example's new place, its size in memory, and then its values.
Example = tuple[Any, ...]


class _ReorderedStore(Store):
    """Its examples keep the `index` that runs across the sources."""

    def __init__(self, entry: Entry, manifest: Manifest, sources: Sequence[Store]) -> None:
        super().__init__(entry, manifest)
        self._sources = sources

    def locate(self, index: int) -> Location:
        index = self._checked_index(index)
        for source in self._sources:
            if index < source.examples:
                break
            index -= source.examples
        return source.locate(index)


def reordered_store(stores: Sequence[Store], key: str, order: Callable[[], np.ndarray]) -> Store:
    """The examples of `stores`, numbered across them, in the order that `order()` lists them.

    `key` must differ whenever the order would: `order` is only called if nothing is cached.
    """
    entries = [store.entry for store in stores]
    entry = Entry(
        entries[0].folder.parent,
        ["reordered", *(each.family for each in entries)],
        [key, *(each.folder.name for each in entries)],
        {path: stamp for each in entries for path, stamp in each.stamps.items()},
    )
    manifest = entry.load_or_build(functools.partial(_build, stores, order))
    return _ReorderedStore(entry, manifest, stores)


def _build(stores: Sequence[Store], order: Callable[[], np.ndarray], path: str) -> Manifest:
    columns, total = _shared_columns(stores), sum(store.examples for store in stores)
    names = [column.name for column in (*columns, *BOOKKEEPING)]
    examples = _examples(stores, columns, _inverse(order(), total))
    with tempfile.TemporaryFile(dir=os.path.dirname(path)) as spill:
        runs = []
        with progress("Sorting by length", total) as advance:
            for run in _groups(examples, _RUN_BYTES):
                run.sort()
                runs.append(_spilled(run, spill))
                advance(len(run))
                run.clear()
        batches = (
            dict(zip(names, map(list, list(zip(*group, strict=True))[2:]), strict=True))
            for group in _groups(heapq.merge(*runs), 8 * _PAGE_BYTES)
        )
        manifest = write_blocks(path, columns, batches, "Storing by length", total)
    features = [name for name in names if any(name in store.features for store in stores)]
    return {**manifest, "features": features, "shards": []}


def _shared_columns(stores: Sequence[Store]) -> list[Column]:
    """The columns that every store has, and `weight` if any has."""
    filled = [store for store in stores if store.examples] or stores
    shared: dict[str, Column] = {}
    for column in (column for store in filled for column in store.columns):
        first = shared.setdefault(column.name, column)
        if first != column:
            raise DataError(
                f"{column.name} has rank {first.rank} in one corpus and {column.rank} in another. "
                "Nest them alike, and set the feature's `rank`."
            )
    return [
        column
        for column in shared.values()
        if column.name == "weight" or all(column in store.columns for store in filled)
    ]


def _inverse(order: np.ndarray, total: int) -> np.ndarray:
    places = np.full(total, -1, np.int64)
    places[np.asarray(order, np.int64)] = np.arange(len(order))
    if len(order) != total or (places < 0).any():
        raise ValueError(f"The order must list each of the {total} examples once.")
    return places


def _examples(
    stores: Sequence[Store], columns: Sequence[Column], places: np.ndarray
) -> Iterator[Example]:
    start = 0
    for store in stores:
        for rows in store.rows((*store.columns, *BOOKKEEPING)):
            end = start + len(rows[INDEX.name])
            rows[INDEX.name] = range(start, end)
            rows.setdefault("weight", [1.0] * (end - start))
            sizes = example_bytes(rows, columns) + _PYTHON_BYTES_PER_EXAMPLE
            values = (rows[column.name] for column in (*columns, *BOOKKEEPING))
            yield from zip(places[start:end].tolist(), sizes.tolist(), *values, strict=True)
            start = end


def _groups(examples: Iterable[Example], limit: int) -> Iterator[list[Example]]:
    group, size = [], 0
    for example in examples:
        group.append(example)
        size += example[1]
        if size >= limit:
            yield group
            group, size = [], 0
    if group:
        yield group


def _spilled(run: list[Example], spill: IO[bytes]) -> Iterator[Example]:
    """Writes a run now, and returns an iterator that reads it back a page at a time."""
    pages = [(spill.tell(), spill.write(marshal.dumps(page))) for page in _groups(run, _PAGE_BYTES)]
    spill.flush()
    return itertools.chain.from_iterable(
        marshal.loads(os.pread(spill.fileno(), size, offset)) for offset, size in pages
    )

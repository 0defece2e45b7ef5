"""A second store that holds other stores' examples in a given order, built in bounded memory.

It is a merge sort. A temporary store gets the examples with each run of them sorted, so that any
stretch of the new order lies in one place of each run.
"""

import functools
import itertools
import tempfile
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import tensorflow as tf

from tfseq.corpus.building import Build, whole_manifest
from tfseq.corpus.cache import Entry, Manifest, derived_entry
from tfseq.corpus.cache_folders import folder_for, sweep
from tfseq.corpus.pages import MALFORMED, Batch, Flat
from tfseq.corpus.shard_reader import reading_now
from tfseq.corpus.shards import Shard, write_shard
from tfseq.corpus.shelf import Shelf
from tfseq.corpus.store import Store
from tfseq.support import tasks
from tfseq.support.packed_texts import edges_of
from tfseq.support.storage import is_local
from tfseq.support.tasks import Advance

_RUN_BYTES = 2**26
# What an example takes in memory beside its values.
_BOOKKEEPING_BYTES = 150


def reordered_store(stores: Sequence[Store], key: str, order: Callable[[], np.ndarray]) -> Store:
    """The examples of `stores`, in the order that `order()` lists them, each with its `index`.

    `key` must differ whenever the order would: `order` is only called if nothing is cached.
    """
    entry = derived_entry([store.entry for store in stores], "sorted", None, key)
    manifest = whole_manifest(entry)
    sweep([entry.folder], thorough=False)
    return Store(entry, manifest or _build(entry, Shelf(stores), order()))


def _build(entry: Entry, shelf: Shelf, order: np.ndarray) -> Manifest:
    places = np.full(shelf.examples, -1, np.int64)
    places[order] = np.arange(len(order))
    if len(order) != shelf.examples or (places < 0).any():
        raise ValueError(f"The order must list each of the {shelf.examples} examples once.")
    ends, sizes = shelf.bands.T
    sizes = np.repeat(sizes + _BOOKKEEPING_BYTES, np.diff(ends, prepend=0))
    runs = [start + np.argsort(places[start:stop]) for start, stop in _cuts(sizes)]
    entry.begin()
    with tempfile.TemporaryDirectory(dir=entry.folder if is_local(entry.folder) else None) as cache:
        spill = Entry(folder_for(cache, None, None), "sorted", {})
        spilled = Store(spill, _stored(spill, shelf, runs, "Sorting by length"))
        # From here on, `places` tells where the temporary store has each example.
        places[np.concatenate(runs)] = np.arange(shelf.examples)
        stretches = [places[order[start:stop]] for start, stop in _cuts(sizes[order])]
        return _stored(entry, Shelf([spilled]), stretches, "Storing by length")


def _cuts(sizes: np.ndarray) -> Iterator[tuple[int, int]]:
    opens = np.diff(edges_of(sizes)[:-1] // _RUN_BYTES, prepend=-1) > 0
    return itertools.pairwise([*np.flatnonzero(opens).tolist(), len(sizes)])


def _stored(entry: Entry, shelf: Shelf, runs: Sequence[np.ndarray], description: str) -> Manifest:
    """Writes a store with a shard for each run of the shelf's examples."""
    columns = [each for each in shelf.columns if each != MALFORMED]
    features = [x.name for x in columns if any(x.name in store.features for store in shelf.stores)]

    def batch(index: np.ndarray) -> Batch:
        with reading_now():
            examples = shelf.read(tf.constant(index))
        return {each.name: Flat.of_tensor(each, examples[each.name]) for each in shelf.columns}

    def write(index: np.ndarray, path: str, advance: Advance) -> Shard:
        return write_shard(path, [batch(index)], columns, advance)

    # One at a time, for the memory.
    build = Build(entry, columns, features, [(functools.partial(write, x), 1) for x in runs])
    tasks.finish(build.tasks, tasks.OnThisHost(memory_mb=1), description, shelf.examples)
    return build.publish_all()

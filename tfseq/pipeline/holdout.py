"""`data.eval.holdout`: the examples that evaluation takes out of the training corpora.

They are chosen by a hash of their texts, so copies fall on one side, whatever the seed and the
order of the files. The hash ignores spare whitespace, and which column has which text, so that a
pair which is trained in both directions is held out in both.
"""

import collections
import functools
import itertools
from collections.abc import Iterator, Sequence

import numpy as np
import tensorflow as tf

from tfseq.config import Config, Mode
from tfseq.corpus import Store, open_stores
from tfseq.corpus.building import Build, whole_manifest
from tfseq.corpus.cache import derived_entry
from tfseq.corpus.cache_folders import sweep
from tfseq.corpus.pages import BOOKKEEPING, MALFORMED, Batch, Flat
from tfseq.corpus.shards import Shard, write_shard
from tfseq.errors import DataError
from tfseq.support import tasks
from tfseq.support.progress import progress
from tfseq.support.ragged import Examples
from tfseq.support.randomness import mixed
from tfseq.support.tasks import Advance
from tfseq.tables.table import Stage, Table
from tfseq.transforms.columns import hashes_of_words

HELD_OUT = "held_out"
_HASH_RANGE = 2**62
# A text with more copies than this, and than a tenth of the holdout, is left to training.
_FEW_COPIES = 10


class DropHeldOut(Stage):
    """Drops from training the examples that evaluation has, and all their copies."""

    phase = "text"

    def __init__(self, config: Config) -> None:
        settings, amount = config.row_settings, config.holdout
        self.reads = sorted({x for name in settings.sequences for x in settings.columns_of(name)})
        self._bound = round(amount * _HASH_RANGE) if amount < 1 else 0
        self._chosen = [] if amount < 1 else self._lowest(_training_stores(config), int(amount))
        self.fingerprint = [self.reads, self._bound, self._chosen]

    def __call__(self, table: Table) -> Table:
        return table.dropping(HELD_OUT, self.flags(table.columns))

    def flags(self, examples: Examples) -> tf.Tensor:
        """Whether each example is held out."""
        found, chosen = self._hashes(examples), tf.constant([*self._chosen, -1], tf.int64)
        is_chosen = tf.gather(chosen, tf.searchsorted(chosen[:-1], found)) == found
        return ((found < self._bound) | is_chosen) & ~examples[MALFORMED.name]

    def _hashes(self, examples: Examples) -> tf.Tensor:
        each = (mixed(hashes_of_words(examples[name])) for name in self.reads)
        return mixed(functools.reduce(tf.add, each))

    def _lowest(self, stores: Sequence[Store], count: int) -> list[int]:
        """The lowest hashes whose examples, with their copies, make up the count."""
        copies, spare = collections.Counter[int](), 4 * count + 100
        for store in stores:
            key = f"lowest hashes {self.reads} {spare}"
            find = functools.partial(self._lowest_in, store, spare)
            copies.update(dict(store.entry.remembered(key, find)))
        if count >= (total := sum(store.examples for store in stores)):
            raise DataError(
                f"data.eval.holdout is {count:,}, but data.train has {total:,} examples. Lower it."
            )
        chosen, left = [], count
        for each in sorted(copies)[:spare]:
            if copies[each] <= min(left, max(count // 10, _FEW_COPIES)):
                chosen.append(each)
                left -= copies[each]
        return chosen

    def _lowest_in(self, store: Store, count: int) -> list[tuple[int, int]]:
        """Each with the number of its copies."""
        columns = [each for each in store.columns if each.name in self.reads]
        lowest, copies = np.zeros(0, np.int64), np.zeros(0, np.int64)
        with progress("Choosing the holdout", store.examples) as advance:
            for start, stop in itertools.pairwise(store.run_edges()):
                examples = store.read(np.arange(start, stop), [*columns, MALFORMED])
                found = self._hashes(examples).numpy()[~examples[MALFORMED.name].numpy()]
                lowest, which = np.unique(np.append(lowest, found), return_inverse=True)
                copies = np.bincount(which, np.append(copies, np.ones(len(found))))[:count]
                lowest = lowest[:count]
                advance(stop - start)
        return list(zip(lowest.tolist(), map(int, copies), strict=True))


def stores_of(config: Config, mode: Mode) -> list[Store]:
    """Those of a split's corpora. For a holdout, each has its part of a training corpus."""
    if not config.split(mode).holdout:
        return open_stores(config.sources(mode), config.cache_dir, config.runner)
    held_out = DropHeldOut(config)
    return [_part_of(store, held_out) for store in _training_stores(config)]


def _training_stores(config: Config) -> list[Store]:
    sources = config.sources("train")
    own = [sources[number] for number in config.corpora_of_holdout]
    return open_stores(own, config.cache_dir, config.runner)


def _part_of(store: Store, held_out: DropHeldOut) -> Store:
    columns = [*store.columns, *BOOKKEEPING]

    def batches(advance: Advance) -> Iterator[Batch]:
        for start, stop in itertools.pairwise(store.run_edges()):
            examples = store.read(np.arange(start, stop), columns)
            rows = np.flatnonzero(held_out.flags(examples))
            if len(rows):
                yield {
                    x.name: Flat.of_tensor(x, tf.gather(examples[x.name], rows)) for x in columns
                }
            advance(stop - start)

    def write(path: str, advance: Advance) -> Shard:
        return write_shard(path, batches(advance), store.columns, lambda _: None)

    entry = derived_entry([store.entry], "holdout", None, held_out.fingerprint)
    if not (manifest := whole_manifest(entry)):
        sweep([entry.folder], thorough=False)
        entry.begin()
        build = Build(entry, store.columns, store.features, [(write, 0)])
        tasks.finish(build.tasks, tasks.OnThisHost(), "Taking out the holdout", store.examples)
        manifest = build.publish_all()
    return Store(entry, manifest, store.file_sets)

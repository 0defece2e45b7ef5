"""Finds once, and keeps beside the store, what the filters over the whole split drop."""

import base64
import hashlib
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfseq.config import MODES, Config
from tfseq.corpus import Store
from tfseq.corpus.cache import Manifest, derived_entry
from tfseq.corpus.shelf import Shelf
from tfseq.corpus.store import AHEAD
from tfseq.pipeline.holdout import stores_of
from tfseq.pipeline.stream import map_pools
from tfseq.rows.raw import corpus_of
from tfseq.support.cores import usable_cores
from tfseq.support.progress import progress
from tfseq.support.ragged import Examples
from tfseq.tokenizers.cache_key import cache_key
from tfseq.transforms.base import Columns
from tfseq.transforms.step import Step

# Short runs take little memory, and are no slower than whole pools.
_RUN = 2**13

Span = tuple[int, int]


class _Search:
    """One filter's: where it looks, and where its result is kept."""

    def __init__(self, config: Config, stores: Sequence[Store], step: Step, whole: Config) -> None:
        self.step, self.filter = step, step.function
        modes = [mode for mode in MODES if mode != "train" and config.has_data(mode)]
        modes = modes if self.filter.reads_held_out else []
        self._held_out = [store for mode in modes for store in stores_of(whole, mode)]
        # A corpus's own filter looks at that corpus alone.
        self.spans = list(step.spans or [(0, sum(store.examples for store in stores))])
        tokenizers = step.tokenizers if self.filter.tokenizes else ()
        state = [
            step.plugin.cache_key,
            [store.fingerprint for store in self._held_out],
            [cache_key(each) for each in tokenizers],
            config.split("train").all_constants,
        ]
        purpose = [step.plugin.settings(), self.spans]
        self.entry = derived_entry([store.entry for store in stores], "filter", purpose, state)

    def held_out(self, measure: Callable[[Columns], Any]) -> Iterator[Any]:
        # One by one, since they need not hold the same features.
        for store in self._held_out:
            yield from _scan([store], lambda examples: measure(self.step.columns(examples)))


class WholeSplitFilters:
    """Gives each `SplitFilter` of the training split its examples. They share one pass.

    Attributes:
      digests: A hash of each set of dropped examples that other splits have decided.
    """

    def __init__(self, config: Config, stores: Sequence[Store], whole: Config) -> None:
        """`config` is that of one phase, and `whole` has them all."""
        self._config, self._stores, self._whole = config, stores, whole
        self._edges = list(itertools.accumulate((each.examples for each in stores), initial=0))
        self._found: dict[tuple[_Search, Span], np.ndarray] = {}
        self.digests: list[str] = []

    def __call__(self, steps: Sequence[Step]) -> None:
        searches = [_Search(self._config, self._stores, step, self._whole) for step in steps]
        for search in searches:
            bits = self._bits(search, searches)
            search.filter.remember(bits)
            if search.filter.reads_held_out:
                self.digests.append(hashlib.sha256(bits).hexdigest())

    def _bits(self, search: _Search, searches: Sequence[_Search]) -> bytes:
        def build() -> Manifest:
            dropped = np.zeros(self._edges[-1], bool)
            others = [each for each in searches if not each.entry.load()]
            for span in search.spans:
                if (search, span) not in self._found:
                    self._find({search, *(each for each in others if span in each.spans)}, span)
                dropped[slice(*span)] = self._found.pop((search, span))
            return {"bits": base64.b64encode(np.packbits(dropped, bitorder="little").data).decode()}

        return base64.b64decode(search.entry.load_or_build(build)["bits"])

    def _find(self, searches: set[_Search], span: Span) -> None:
        start, end = span
        stores = [
            store
            for store, first in zip(self._stores, self._edges, strict=False)
            if start <= first < end
        ]
        measures = {
            each: each.filter.measurer(each.held_out, each.step.plugin.fault) for each in searches
        }

        constants = self._config.split("train").all_constants

        def measure(examples: Examples) -> tuple:
            corpus = corpus_of(examples["index"] + start, [each.examples for each in self._stores])
            for name in constants[0]:
                examples[name] = tf.gather([each[name] for each in constants], corpus)
            found = (own(each.step.columns(examples)) for each, own in measures.items())
            return examples["malformed"], *found

        is_sound, read, filled = np.zeros(end - start, bool), 0, 0
        values: list[np.ndarray] = []
        for malformed, *runs in _scan(stores, measure):
            values = values or [
                np.empty((end - start, *each.shape[1:]), each.dtype) for each in runs
            ]
            sound = np.flatnonzero(~malformed)
            is_sound[read + sound] = True
            for whole, run in zip(values, runs, strict=True):
                whole[filled : filled + len(sound)] = run[sound]
            read, filled = read + len(malformed), filled + len(sound)
        for search in measures:
            self._found[search, span] = dropped = np.zeros_like(is_sound)
            if filled:
                dropped[is_sound] = search.filter.judge(values.pop(0)[:filled])


def _scan(stores: Sequence[Store], measure: Callable[[Examples], Any]) -> Iterator[Any]:
    """Short runs of the examples, in order."""
    if not any(store.examples for store in stores):
        return
    shelf = Shelf(stores)

    def measured(start: tf.Tensor, stop: tf.Tensor) -> tuple[tf.Tensor, Any]:
        return stop - start, measure(shelf.read(tf.range(start, stop), AHEAD))

    own = (at + np.array(x.run_edges(_RUN)) for x, at in zip(stores, shelf.starts, strict=False))
    edges = np.unique(np.concatenate(list(own)))
    runs = tf.data.Dataset.from_tensor_slices((edges[:-1], edges[1:]))
    with progress("Finding what the filters drop", shelf.examples) as advance:
        for size, result in map_pools(runs, measured, usable_cores()).as_numpy_iterator():
            advance(int(size))
            yield result

"""Mixes corpora: each one's share of an epoch, and pools that hold a bit of all its parts.

Blocks are the least that can be read, but a small share of a pool would be a single block. So a
pass over such a corpus is several sweeps over its blocks, each of which takes every nth row.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfseq.corpus.pools import Pools
from tfseq.corpus.shelf import Shelf, Slices
from tfseq.support import order
from tfseq.support.ragged import Examples, row_numbers, where
from tfseq.support.randomness import mixed, random_numbers

# A sort key holds the number of a sweep, a round and a lot. This is the range of the last two.
_KEY_RANGE = 2**20


def epoch_quotas(
    sizes: Sequence[int], weights: Sequence[float | None], temperature: float | None
) -> list[int]:
    """How many examples each corpus gives to an epoch. They add up to the sum of the sizes."""
    # Training refuses an empty corpus, once it has these to open the split with.
    if len(sizes) == 1 or not (temperature or weights[0]) or not all(sizes):
        return list(sizes)
    if temperature:
        shares = (np.array(sizes) / max(sizes)) ** (1 / temperature)
    else:
        shares = np.array(weights)
    edges = np.round(np.cumsum(shares) / shares.sum() * sum(sizes)).astype(np.int64)
    quotas = np.diff(edges, prepend=0)
    # However small its share, no corpus is left out for good.
    for starved in np.flatnonzero(quotas == 0):
        quotas[quotas.argmax()] -= 1
        quotas[starved] = 1
    return quotas.tolist()


class MixedPools(Pools):
    """The pools of several corpora in position format 2. Its graph does not grow with them."""

    def __init__(
        self, shelf: Shelf, size: int, seed: int, quotas: Sequence[int], byte_limit: int | None
    ) -> None:
        super().__init__(shelf, size, byte_limit)
        self._seed, self._quotas = seed, np.array(quotas, np.int64)
        self._sizes, blocks = np.maximum(shelf.sizes, 1), np.diff(shelf.block_starts)
        self._taken = np.maximum(-(-self._quotas // self.stretches), 1)

        block_bytes = sum(
            store.text_bytes // max(len(store.block_sizes), 1) for store in shelf.stores
        )
        spread = np.clip(
            order.SPREAD_BYTES // max(block_bytes, 1),
            order.FEWEST_SPREAD_BLOCKS,
            order.MOST_SPREAD_BLOCKS,
        )
        block_size = np.maximum(self._sizes // np.maximum(blocks, 1), 1)
        # By corpus: the sweeps in a pass, and the pools that one sweep lasts.
        self._sweeps = np.clip(
            -(-np.minimum(spread * block_size, self._sizes) // self._taken), 1, block_size
        )
        self._rounds = np.clip(self._sizes // (self._sweeps * self._taken), 1, _KEY_RANGE)
        # Where each sweep begins among all examples, those of each corpus in turn.
        lengths = (
            _rows_in_sweep(store.block_sizes, sweep, sweeps).sum()
            for store, sweeps in zip(shelf.stores, self._sweeps, strict=True)
            for sweep in range(sweeps)
        )
        self._sweep_starts = np.cumsum([0, *lengths])
        self._first_sweeps = np.cumsum([0, *self._sweeps[:-1]])

    @property
    def most_copies(self) -> int:
        if np.array_equal(self._quotas, self.shelf.sizes):
            return 1
        # A stretch may begin in the middle of a pass.
        return math.ceil((self._taken / self._sizes).max()) + 1

    def read(self, slices: Slices) -> Examples:
        # By block, so that one which several passes need is read once.
        return self.shelf.read_thin(slices.picked(tf.argsort(slices.block, stable=True)))

    def select(self, epoch: tf.Tensor, stretch: tf.Tensor) -> Slices:
        quotas, shelf = tf.constant(self._quotas), self.shelf
        start, stop = (
            epoch * quotas + edge * quotas // self.stretches for edge in (stretch, stretch + 1)
        )
        # Each sweep that the stretch meets, counted from its corpus's first ever.
        met = tf.ragged.range(
            self._sweep_at(start), self._sweep_at(tf.maximum(stop - 1, start)) + 1
        )
        corpus = row_numbers(met)
        blocks = tf.ragged.range(*(tf.gather(shelf.block_starts, corpus + edge) for edge in (0, 1)))
        visit = row_numbers(blocks)

        # From here on, an entry for each block of each of those sweeps.
        corpus, count = tf.gather(corpus, visit), tf.gather(met.values, visit)
        sweeps, rounds, size, start, stop, first_block, first_example, first_sweep = (
            tf.gather(each, corpus)
            for each in (
                *(self._sweeps, self._rounds, self._sizes, start, stop),
                *(shelf.block_starts, shelf.starts, self._first_sweeps),
            )
        )
        passes, sweep = count // sweeps, count % sweeps
        # As for one corpus, each round takes a block from every stratum, and lasts about a pool.
        place = blocks.values - first_block
        # All sweeps of a pass go the same way, so a stretch across two still meets every stratum.
        stratum = mixed(corpus, passes, place // rounds)
        turn = (place + self._draw(order.ROTATION_DRAW, stratum)) % rounds
        lot = self._draw(order.STRATA_DRAW, stratum) % _KEY_RANGE
        ranks = tf.argsort((visit * _KEY_RANGE + turn) * _KEY_RANGE + lot, stable=True)
        block = tf.gather(blocks.values, ranks)

        rows = tf.gather(shelf.block_sizes, block)
        held = _rows_in_sweep(rows, sweep, sweeps)
        before = tf.cumsum(held, exclusive=True)
        begins = before - tf.gather(before, tf.gather(blocks.row_splits, visit))
        begins += passes * size + tf.gather(self._sweep_starts, first_sweep + sweep) - first_example
        skipped = tf.maximum(start - begins, 0)
        taken = tf.minimum(stop - begins, held) - skipped
        # Without the shift, a corpus that takes turns between languages would give only one.
        shift = self._draw(order.SHIFT_DRAW, mixed(block, passes)) % rows
        slices = Slices(block, shift + sweep + skipped * sweeps, taken, sweeps, passes)
        slices = slices.picked(where(taken > 0))
        # Should the stretch be divided, each part is a mix too.
        lots = self._draw(order.SLICES_DRAW, mixed(slices.block, slices.first, slices.passes))
        return slices.picked(tf.argsort(lots, stable=True))

    def _draw(self, use: int, items: tf.Tensor) -> tf.Tensor:
        return random_numbers((self._seed, use), items)

    def _sweep_at(self, places: tf.Tensor) -> tf.Tensor:
        """By corpus, which sweep holds this place of its stream."""
        among_all = places % self._sizes + self.shelf.starts[:-1]
        sweep = tf.searchsorted(self._sweep_starts, among_all, side="right", out_type=tf.int64) - 1
        return places // self._sizes * self._sweeps + sweep - self._first_sweeps

    def _most_bytes(self) -> int:
        largest = (store.block_bytes[:, 1].max(initial=0) for store in self.shelf.stores)
        return sum(int(taken) * int(each) for taken, each in zip(self._taken, largest, strict=True))


def _rows_in_sweep(block_sizes: Any, sweep: Any, sweeps: Any) -> Any:
    return (block_sizes - sweep + sweeps - 1) // sweeps

"""Mixes corpora: each one's share of an epoch, and pools that hold a bit of all its parts.

A small share of a pool would be a single block. So a pass over such a corpus is several sweeps
over its blocks, each of which takes every nth row.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfseq.corpus.blocks.orders import BlocksInOrder, Slices
from tfseq.corpus.blocks.table import BlockTable
from tfseq.corpus.orders import Picks, picked
from tfseq.corpus.shelf import Shelf
from tfseq.support import order
from tfseq.support.ragged import row_numbers, where
from tfseq.support.randomness import mixed, random_numbers

# A sort key holds the number of a sweep, a round and a lot. This is the range of the last two.
_KEY_RANGE = 2**20


def whole_quotas(
    sizes: Sequence[int], weights: Sequence[float | None], temperature: float | None
) -> list[int]:
    """How many examples each corpus gives to an epoch. They add up to the sum of the sizes."""
    # Training refuses an empty corpus, once it has these to open the split with.
    if len(sizes) == 1 or not (temperature or all(weights)) or not all(sizes):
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


class MixedBlocks(BlocksInOrder):
    """The order of several corpora in position format 2. It is fitted as `DrawnBlocks` is."""

    may_repeat = True

    def __init__(
        self, shelf: Shelf, table: BlockTable, seed: int, quotas: Sequence[int], stretches: int
    ) -> None:
        super().__init__(shelf, table)
        self._seed = seed
        self._sizes, blocks = np.maximum(shelf.sizes, 1), np.diff(table.starts)
        self._taken = np.maximum(-(-np.array(quotas, np.int64) // stretches), 1)

        block_bytes = sum(each.text_bytes // max(len(each.sizes), 1) for each in table.corpora)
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
            _rows_in_sweep(corpus.sizes, sweep, sweeps).sum()
            for corpus, sweeps in zip(table.corpora, self._sweeps, strict=True)
            for sweep in range(sweeps)
        )
        self._sweep_starts = np.cumsum([0, *lengths])
        self._first_sweeps = np.cumsum([0, *self._sweeps[:-1]])

    def picks(self, selected: Slices) -> Picks:
        return super().picks(picked(selected, tf.argsort(selected.block, stable=True)))

    def select(self, start: tf.Tensor, stop: tf.Tensor) -> Slices:
        shelf, table = self._shelf, self._table
        # Each sweep that the stretch meets, counted from its corpus's first ever.
        met = tf.ragged.range(
            self._sweep_at(start), self._sweep_at(tf.maximum(stop - 1, start)) + 1
        )
        corpus = row_numbers(met)
        blocks = tf.ragged.range(*(tf.gather(table.starts, corpus + edge) for edge in (0, 1)))
        visit = row_numbers(blocks)

        # From here on, an entry for each block of each of those sweeps.
        corpus, count = tf.gather(corpus, visit), tf.gather(met.values, visit)
        sweeps, rounds, size, start, stop, first_block, first_example, first_sweep = (
            tf.gather(each, corpus)
            for each in (
                *(self._sweeps, self._rounds, self._sizes, start, stop),
                *(table.starts, shelf.starts, self._first_sweeps),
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

        rows = tf.gather(table.sizes, block)
        held = _rows_in_sweep(rows, sweep, sweeps)
        before = tf.cumsum(held, exclusive=True)
        begins = before - tf.gather(before, tf.gather(blocks.row_splits, visit))
        begins += passes * size + tf.gather(self._sweep_starts, first_sweep + sweep) - first_example
        skipped = tf.maximum(start - begins, 0)
        taken = tf.minimum(stop - begins, held) - skipped
        # Without the shift, a corpus that takes turns between languages would give only one.
        shift = self._draw(order.SHIFT_DRAW, mixed(block, passes)) % rows
        slices = Slices(block, shift + sweep + skipped * sweeps, taken, sweeps, passes)
        slices = picked(slices, where(taken > 0))
        # Should the stretch be divided, each part is a mix too.
        lots = self._draw(order.SLICES_DRAW, mixed(slices.block, slices.first, slices.passes))
        return picked(slices, tf.argsort(lots, stable=True))

    def _draw(self, use: int, items: tf.Tensor) -> tf.Tensor:
        return random_numbers((self._seed, use), items)

    def _sweep_at(self, places: tf.Tensor) -> tf.Tensor:
        """By corpus, which sweep holds this place of its stream."""
        among_all = places % self._sizes + self._shelf.starts[:-1]
        sweep = tf.searchsorted(self._sweep_starts, among_all, side="right", out_type=tf.int64) - 1
        return places // self._sizes * self._sweeps + sweep - self._first_sweeps

    def most_bytes(self, taken: Sequence[int], stretches: int) -> int:
        largest = (corpus.largest.max(initial=0) for corpus in self._table.corpora)
        return sum(int(count) * int(each) for count, each in zip(self._taken, largest, strict=True))


def _rows_in_sweep(block_sizes: Any, sweep: Any, sweeps: Any) -> Any:
    return (block_sizes - sweep + sweeps - 1) // sweeps

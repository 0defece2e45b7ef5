"""The orders of whole blocks: from the first to the last, and seeded."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfseq.corpus.blocks.table import BlockTable
from tfseq.corpus.orders import Continued, Order, Picks, picked
from tfseq.corpus.shelf import Shelf
from tfseq.support import order
from tfseq.support.ragged import row_numbers, where
from tfseq.support.randomness import permutation, random_numbers


class Slices(NamedTuple):
    """Some examples, as int64 vectors with an entry for each run of them.

    A run is `rows` rows of a block: row `first`, and then every `step`th, going round at the end.
    """

    block: tf.Tensor
    first: tf.Tensor
    rows: tf.Tensor
    step: tf.Tensor
    # The pass over its corpus that the run belongs to.
    passes: tf.Tensor


class BlocksInOrder(Order):
    """One stream, through all blocks of a shelf."""

    def __init__(self, shelf: Shelf, table: BlockTable) -> None:
        super().__init__(shelf)
        self._table = table

    def select(self, start: tf.Tensor, stop: tf.Tensor) -> Slices:
        size = max(self._shelf.examples, 1)
        blocks, own_pass = tf.range(len(self._table.sizes), dtype=tf.int64), start[0] // size
        passes, offset = tf.fill(tf.shape(blocks), own_pass), own_pass * size
        return _stretch(self._table, blocks, passes, start[0] - offset, stop[0] - offset)

    def picks(self, selected: Slices) -> Picks:
        steps = tf.ragged.range(selected.rows)
        block, first, _, step, passes = picked(selected, row_numbers(steps))
        rows = (first + step * steps.values) % tf.gather(self._table.sizes, block)
        return Picks(tf.gather(self._table.firsts, block) + rows, passes)

    def continued(self, shelf: Shelf, seed: int) -> Order:
        return Continued(shelf, seed, self, len(self._table.corpora))

    def bytes_of(self, selected: Slices) -> tf.Tensor:
        whole, largest = (
            tf.gather(each, selected.block) for each in (self._table.bytes, self._table.largest)
        )
        return tf.minimum(whole, selected.rows * largest)

    def most_bytes(self, taken: Sequence[int], stretches: int) -> int:
        ends, totals = (np.cumsum([0, *each]) for each in (self._table.sizes, self._table.bytes))
        edges = np.array([at * self._shelf.examples // stretches for at in range(stretches + 1)])
        first, last = ends.searchsorted(edges[:-1], "right") - 1, ends.searchsorted(edges[1:])
        return int((totals[last] - totals[first]).max())


class DrawnBlocks(BlocksInOrder):
    """A stream for one corpus or, in format 1, for each of several.

    The order is fitted to `quotas`, each one's examples in an epoch of so many `stretches`.
    """

    def __init__(
        self, shelf: Shelf, table: BlockTable, seed: int, quotas: Sequence[int], stretches: int
    ) -> None:
        super().__init__(shelf, table)
        self._seed, self._quotas, self._stretches = seed, quotas, stretches

    def select(self, start: tf.Tensor, stop: tf.Tensor) -> Slices:
        parts = [self._draw(at, start[at], stop[at]) for at in range(len(self._quotas))]
        return Slices(*(tf.concat(each, 0) for each in zip(*parts, strict=True)))

    def _draw(self, number: int, start: tf.Tensor, stop: tf.Tensor) -> Slices:
        corpus, quota = self._table.corpora[number], self._quotas[number]
        size = max(corpus.examples, 1)
        first_pass = start // size
        passes = tf.range(first_pass, tf.maximum(stop - 1, start) // size + 1)
        pools_per_pass = math.ceil(corpus.examples * self._stretches / max(quota, 1))

        def order_of(own_pass: tf.Tensor) -> tf.Tensor:
            return _block_order((self._seed, number, own_pass), len(corpus.sizes), pools_per_pass)

        blocks = tf.map_fn(order_of, passes)
        passes = tf.reshape(tf.broadcast_to(passes[:, None], tf.shape(blocks)), [-1])
        blocks, offset = tf.reshape(blocks, [-1]) + self._table.starts[number], first_pass * size
        return _stretch(self._table, blocks, passes, start - offset, stop - offset)

    def most_bytes(self, taken: Sequence[int], stretches: int) -> int:
        """Were a stretch to get the blocks with the longest examples, and part of two more."""
        sizes, weights = self._table.sizes, self._table.bytes
        longest_first = np.argsort(-weights / sizes, stable=True)
        usual = self._shelf.examples // stretches + 1
        reached = np.cumsum(sizes[longest_first]).searchsorted(usual)
        return int(weights[longest_first[: reached + 1]].sum() + 2 * weights.max(initial=0))


def _block_order(key: Sequence[int | tf.Tensor], blocks: int, pools: int) -> tf.Tensor:
    """One pass's order, in which each pool's stretch has a block of every part of the corpus.

    The corpus is cut into strata of `pools` blocks, and each round takes one from each stratum.
    On a corpus sorted by domain this gives far truer shares than an independent draw.
    """
    width = max(1, min(pools, blocks))
    strata = tf.cast(permutation((*key, order.STRATA_DRAW), math.ceil(blocks / width)), tf.int64)
    rounds = tf.range(width, dtype=tf.int64)[:, None]
    turns = tf.reshape(
        strata * width + (rounds + random_numbers((*key, order.ROTATION_DRAW), strata)) % width,
        [-1],
    )
    return tf.boolean_mask(turns, turns < blocks)


def _stretch(
    table: BlockTable, blocks: tf.Tensor, passes: tf.Tensor, start: tf.Tensor, stop: tf.Tensor
) -> Slices:
    """Examples `start` to `stop` of the blocks laid end to end."""
    sizes = tf.gather(table.sizes, blocks)
    begins = tf.cumsum(sizes, exclusive=True)
    first = tf.maximum(start - begins, 0)
    count = tf.minimum(stop - begins, sizes) - first
    return picked(Slices(blocks, first, count, tf.ones_like(first), passes), where(count > 0))

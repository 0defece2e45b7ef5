"""Draws pools: bounded, seeded sets of examples from all over a split.

Each corpus is an endless stream of passes, and each pass is an order of its blocks. A pool is
the next stretch of every corpus's stream, so (epoch, pool) says what it holds, with no state.
"""

import math
from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from tfseq.corpus import Store
from tfseq.support import order
from tfseq.support.ragged import Examples
from tfseq.support.randomness import PASS, permutation, random_numbers


class Pools:
    """The pools of a split.

    `quotas` gives each corpus's examples in an epoch. With no `seed`, pools are consecutive runs.
    """

    def __init__(
        self,
        stores: Sequence[Store],
        pool_size: int,
        seed: int | None = None,
        quotas: Sequence[int] | None = None,
    ) -> None:
        self.stores = stores
        self.quotas = quotas or [store.examples for store in stores]
        self.examples = sum(self.quotas)
        self.count = max(1, math.ceil(self.examples / pool_size))
        self._seed = seed

    def read(self, epoch: tf.Tensor, pool: tf.Tensor) -> Examples:
        parts = [
            self._run(number, epoch, pool)
            if self._seed is None
            else self._draw(number, epoch, pool)
            for number in range(len(self.stores))
        ]
        return _join(self.stores, parts)

    def _run(self, number: int, epoch: tf.Tensor, pool: tf.Tensor) -> Examples:
        store = self.stores[number]
        first = sum(self.quotas[:number])
        start, stop = (
            tf.clip_by_value(edge * self.examples // self.count - first, 0, store.examples)
            for edge in (pool, pool + 1)
        )
        blocks = tf.range(len(store.block_sizes), dtype=tf.int64)
        return _read_stretch(store, blocks, start, stop) | {PASS: tf.fill([stop - start], epoch)}

    def _draw(self, number: int, epoch: tf.Tensor, pool: tf.Tensor) -> Examples:
        store, quota = self.stores[number], self.quotas[number]
        start, stop = (epoch * quota + edge * quota // self.count for edge in (pool, pool + 1))
        size = max(store.examples, 1)
        first_pass = start // size
        passes = tf.range(first_pass, tf.maximum(stop - 1, start) // size + 1)
        pools_per_pass = math.ceil(store.examples * self.count / max(quota, 1))
        blocks = tf.map_fn(
            lambda each: _block_order(
                (self._seed or 0, number, each), len(store.block_sizes), pools_per_pass
            ),
            passes,
        )
        offset = first_pass * size
        examples = _read_stretch(store, tf.reshape(blocks, [-1]), start - offset, stop - offset)
        return examples | {PASS: tf.range(start, stop) // size}


def sample(stores: Sequence[Store]) -> Examples:
    """The same evenly spread examples for every seed: all of them, for a small corpus."""
    parts = []
    for store in stores:
        blocks = len(store.block_sizes)
        wanted = min(
            order.SAMPLE_BLOCKS, math.ceil(order.SAMPLE_BYTES * blocks / max(store.text_bytes, 1))
        )
        chosen = np.arange(min(wanted, blocks)) * blocks // max(min(wanted, blocks), 1)
        parts.append(store.read(tf.constant(chosen, tf.int64)))
    return _join(stores, parts)


def epoch_quotas(
    sizes: Sequence[int], weights: Sequence[float | None], temperature: float | None
) -> list[int]:
    """How many examples each corpus gives to an epoch. They add up to the sum of the sizes."""
    if len(sizes) == 1 or not (temperature or weights[0]):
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


def _read_stretch(store: Store, blocks: tf.Tensor, start: tf.Tensor, stop: tf.Tensor) -> Examples:
    """Examples `start` to `stop` of the blocks laid end to end."""
    sizes = tf.gather(tf.constant(store.block_sizes, tf.int64), blocks)
    ends = tf.cumsum(sizes)
    skipped = tf.reduce_max(tf.concat([[0], tf.boolean_mask(ends, ends <= start)], 0))
    records = store.read(tf.boolean_mask(blocks, (ends > start) & (ends - sizes < stop)))
    return {name: column[start - skipped : stop - skipped] for name, column in records.items()}


def _join(stores: Sequence[Store], parts: Sequence[Examples]) -> Examples:
    """Concatenates the corpora's records, with `index` running across them."""
    if len(parts) == 1:
        return parts[0]
    first = 0
    for store, part in zip(stores, parts, strict=True):
        part["index"] += first
        part.setdefault("weight", tf.ones_like(part["index"], tf.float32))
        first += store.examples
    shared = [name for name in parts[0] if all(name in part for part in parts)]
    return {name: tf.concat([part[name] for part in parts], 0) for name in shared}

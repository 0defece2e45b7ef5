"""The evenly spread examples that a split is fitted to. They are the same for every seed."""

import math
from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from tfseq.corpus.shelf import Shelf, Slices
from tfseq.support import order
from tfseq.support.ragged import Examples


def sample_each(shelf: Shelf) -> Examples:
    """Equally many blocks of every corpus, and all of a small one."""
    chosen = []
    for store, first in zip(shelf.stores, shelf.block_starts, strict=False):
        blocks = len(store.block_sizes)
        fitting = math.ceil(order.SAMPLE_BYTES * blocks / max(store.text_bytes, 1))
        chosen.append(first + _spread(min(order.SAMPLE_BLOCKS, fitting), blocks))
    whole = np.concatenate(chosen)
    return shelf.read(_heads(whole, shelf.block_sizes[whole]))


def sample_mix(shelf: Shelf, quotas: Sequence[int]) -> Examples:
    """A sample of bounded size, in which each corpus has about its share of an epoch."""
    if shelf.examples <= order.SAMPLE_EXAMPLES and shelf.block_bytes.sum() <= order.SAMPLE_BYTES:
        return shelf.read(_heads(np.arange(len(shelf.block_sizes)), shelf.block_sizes))
    total = min(order.SAMPLE_EXAMPLES, int(order.SAMPLE_BYTES / mean_bytes(shelf, quotas)))
    chosen, counts = [], []
    for store, first, quota in zip(shelf.stores, shelf.block_starts, quotas, strict=False):
        wanted = max(total * quota // sum(quotas), 1)
        run = max(min(order.SAMPLE_RUN, store.examples // max(len(store.block_sizes), 1)), 1)
        blocks = _spread(min(order.SAMPLE_BLOCKS, -(-wanted // run)), len(store.block_sizes))
        chosen.append(first + blocks)
        counts.append(np.minimum(store.block_sizes[blocks], -(-wanted // max(len(blocks), 1))))
    return shelf.read_thin(_heads(np.concatenate(chosen), np.concatenate(counts)))


def mean_bytes(shelf: Shelf, quotas: Sequence[int]) -> float:
    """Of an example in an epoch, and at least 1."""
    pairs = zip(shelf.stores, quotas, strict=True)
    total = sum(store.text_bytes * quota // max(store.examples, 1) for store, quota in pairs)
    return max(total / max(sum(quotas), 1), 1)


def _spread(wanted: int, blocks: int) -> np.ndarray:
    wanted = min(wanted, blocks)
    return np.arange(wanted) * blocks // max(wanted, 1)


def _heads(blocks: np.ndarray, counts: np.ndarray) -> Slices:
    zeros = np.zeros_like(blocks)
    return Slices(
        *(tf.constant(each, tf.int64) for each in (blocks, zeros, counts, zeros + 1, zeros))
    )

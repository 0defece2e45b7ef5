"""The numbers of the examples that a split was fitted to: the heads of evenly spread blocks."""

import math
from collections.abc import Sequence

import numpy as np

from tfseq.corpus.blocks.table import BlockTable
from tfseq.support import order


def sample_each(table: BlockTable) -> np.ndarray:
    """Equally many blocks of every corpus, and all of a small one."""
    chosen = []
    for corpus, first in zip(table.corpora, table.starts, strict=False):
        blocks = len(corpus.sizes)
        fitting = math.ceil(order.SAMPLE_BYTES * blocks / max(corpus.text_bytes, 1))
        chosen.append(first + _spread(min(order.SAMPLE_BLOCKS, fitting), blocks))
    whole = np.concatenate(chosen)
    return _heads(table, whole, table.sizes[whole])


def sample_mix(table: BlockTable, quotas: Sequence[int], mean_bytes: float) -> np.ndarray:
    """A sample of bounded size, in which each corpus has about its share of an epoch."""
    if table.sizes.sum() <= order.SAMPLE_EXAMPLES and table.bytes.sum() <= order.SAMPLE_BYTES:
        return np.arange(table.sizes.sum())
    total = min(order.SAMPLE_EXAMPLES, int(order.SAMPLE_BYTES / mean_bytes))
    chosen, counts = [], []
    for corpus, first, quota in zip(table.corpora, table.starts, quotas, strict=False):
        wanted = max(total * quota // sum(quotas), 1)
        run = max(min(order.SAMPLE_RUN, corpus.examples // max(len(corpus.sizes), 1)), 1)
        blocks = _spread(min(order.SAMPLE_BLOCKS, -(-wanted // run)), len(corpus.sizes))
        chosen.append(first + blocks)
        counts.append(np.minimum(corpus.sizes[blocks], -(-wanted // max(len(blocks), 1))))
    return _heads(table, np.concatenate(chosen), np.concatenate(counts))


def _spread(wanted: int, blocks: int) -> np.ndarray:
    wanted = min(wanted, blocks)
    return np.arange(wanted) * blocks // max(wanted, 1)


def _heads(table: BlockTable, blocks: np.ndarray, counts: np.ndarray) -> np.ndarray:
    return np.repeat(table.firsts[blocks] - counts.cumsum() + counts, counts) + np.arange(
        counts.sum()
    )

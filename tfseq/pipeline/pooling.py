"""Fits the size of a pool to a split, and chooses the pools of its epochs."""

import math

import numpy as np

from tfseq.corpus.blocks.mixing import MixedBlocks
from tfseq.corpus.blocks.orders import BlocksInOrder, DrawnBlocks
from tfseq.corpus.blocks.table import Blocks, BlockTable
from tfseq.corpus.orders import Order, Strata
from tfseq.corpus.pools import Pools, mean_bytes
from tfseq.corpus.shelf import Shelf
from tfseq.corpus.timeline import Timeline
from tfseq.pipeline.curriculum import ordered_store
from tfseq.pipeline.opening import OpenSplit
from tfseq.support import order


def pools_in_order(split: OpenSplit) -> Pools:
    """For a pass that only measures. No position depends on these."""
    return Pools.in_order(split.shelf, *_bounded(split, split.sizes))


def epoch_pools(split: OpenSplit, in_order: Pools) -> Pools:
    """The pools of the split's position format."""
    shelf = Shelf([ordered_store(split, in_order)]) if split.is_reordered else split.shelf
    is_drawn = split.mode == "train" and not split.is_reordered
    size, byte_limit = _bounded(split, split.quotas)
    if split.format == 1:
        size, byte_limit = _usual_size(split, split.sizes), None
    if not split.blocks:
        if not is_drawn:
            return Pools.in_order(shelf, size, byte_limit)
        return Pools(
            shelf, Strata(shelf, split.config.seed), Timeline(split.quotas, size), byte_limit
        )
    timeline = Timeline(split.quotas if is_drawn else [shelf.examples], size, rounds_down=True)
    table = BlockTable([Blocks(shelf.stores[0])]) if split.is_reordered else split.blocks
    blocks: Order = BlocksInOrder(shelf, table)
    if is_drawn:
        kind = MixedBlocks if split.format > 1 and len(split.stores) > 1 else DrawnBlocks
        blocks = kind(shelf, table, split.config.seed, split.quotas, timeline.stretches)
    return Pools(shelf, blocks, timeline, byte_limit)


def _usual_size(split: OpenSplit, quotas: list[int], tokens: float | None = None) -> int:
    """About 65,000 examples: more for large updates, fewer for long documents."""
    if split.batching.pool_size:
        return split.batching.pool_size
    tokens = tokens or _mean_tokens(split)
    text_bytes, per_update = mean_bytes(split.shelf, quotas), _per_update(split, tokens)
    usual = min(order.POOL_EXAMPLES, order.POOL_TOKENS / tokens, order.POOL_BYTES / text_bytes)
    grown = min(order.POOL_UPDATES * per_update, order.POOL_GROWTH * usual)
    return int(max(usual, grown, order.FEWEST_POOL_UPDATES * per_update, 1))


def _bounded(split: OpenSplit, quotas: list[int]) -> tuple[int, int | None]:
    """A pool's size from format 2 on, and the limit of its bytes. A size that is given has none."""
    size = _usual_size(split, quotas)
    if split.batching.pool_size:
        return size, None
    text_bytes = mean_bytes(split.shelf, quotas)
    limit = order.POOL_BYTE_LIMIT
    if text_bytes <= order.POOL_BYTES_PER_EXAMPLE:
        grown = min(size, order.POOL_GROWTH * order.POOL_EXAMPLES)
        limit = max(limit, grown * order.POOL_BYTES_PER_EXAMPLE)
    return max(min(size, int(order.POOL_FILL * limit / text_bytes)), 1), limit


def _mean_tokens(split: OpenSplit) -> float:
    tokens = sum(split.summary.sizes)
    for name, encoder in split.encoders.items():
        if encoder.closes and split.config.features[name].overflow == "split":
            tokens = _with_eos_on_each_piece(split, name)
    return max(tokens / max(split.sample_counts["kept"], 1), 1)


def _with_eos_on_each_piece(split: OpenSplit, name: str) -> int:
    """The sample's tokens, counted so that `eos_after_cut` does not move the pools."""
    encoder, feature, summary = split.encoders[name], split.config.features[name], split.summary
    _, example = np.unique(summary.indices, return_inverse=True)
    bare = np.bincount(example, np.array(summary.lengths[name]) - feature.bos).astype(int) - 1
    pieces = np.maximum(-(-bare // (encoder.room or 1)), 1)
    return int(
        pieces.sum() * feature.pad_to if feature.pad_to else sum(bare + pieces * encoder.marks)
    )


def has_fixed_pools(split: OpenSplit) -> bool:
    """Whether rows that were half or twice as long would give the same pools."""
    tokens = _mean_tokens(split)
    counts = {
        math.ceil(split.shelf.examples / _usual_size(split, split.sizes, each))
        for each in (tokens / 2, tokens, tokens * 2)
    }
    return len(counts) == 1


def _per_update(split: OpenSplit, tokens: float) -> float:
    """The examples in an update, if each has so many tokens."""
    batching = split.batching
    return min(batching.max_sentences or np.inf, (batching.max_tokens or np.inf) / tokens)

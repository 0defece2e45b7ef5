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


def epoch_pools(split: OpenSplit, in_order: Pools, before: Pools | None = None) -> Pools:
    """The pools of the split's position format. `before` are those of the phase before."""
    shelf = Shelf([ordered_store(split, in_order)]) if split.is_reordered else split.shelf
    size, byte_limit = _bounded(split, split.quotas)
    if split.blocks:
        return _pools_of_blocks(split, split.blocks, shelf, size, byte_limit)
    if split.mode != "train":
        return Pools.in_order(shelf, size, byte_limit)
    usual_limit = byte_limit
    if byte_limit and size < (needed := _for_full_updates(split)):
        text = needed * mean_bytes(split.shelf, split.quotas) / order.POOL_FILL
        size, byte_limit = needed, max(byte_limit, math.ceil(text))
    if split.is_reordered:
        pools = Pools.in_order(shelf, size, byte_limit)
    elif before:
        timeline = Timeline(split.quotas, size, before.timeline.handover(before.most_parts))
        pools = Pools(shelf, before.order.continued(shelf, split.config.seed), timeline, byte_limit)
    else:
        timeline = Timeline(split.quotas, size)
        pools = Pools(shelf, Strata(shelf, split.config.seed), timeline, byte_limit)
    # Concatenating needs all of a pool's examples at once.
    if usual_limit and split.batching.method != "concatenated":
        pools.is_oversized = pools.usual_bytes > usual_limit
    return pools


def _pools_of_blocks(
    split: OpenSplit, table: BlockTable, shelf: Shelf, size: int, byte_limit: int | None
) -> Pools:
    is_drawn = split.mode == "train" and not split.is_reordered
    if split.format == 1:
        size, byte_limit = _usual_size(split, split.sizes), None
    timeline = Timeline(split.quotas if is_drawn else [shelf.examples], size, rounds_down=True)
    table = BlockTable([Blocks(shelf.stores[0])]) if split.is_reordered else table
    blocks: Order = BlocksInOrder(shelf, table)
    if is_drawn:
        kind = MixedBlocks if split.format > 1 and len(split.stores) > 1 else DrawnBlocks
        blocks = kind(shelf, table, split.config.seed, split.quotas, timeline.stretches)
    return Pools(shelf, blocks, timeline, byte_limit)


def _for_full_updates(split: OpenSplit) -> int:
    """The fewest examples in a pool, however long they are, for most updates to be full."""
    counts = split.sample_counts
    per_update = (
        _per_update(split, _mean_tokens(split)) * counts["examples"] / max(counts["kept"], 1)
    )
    return int(min(order.FEWEST_POOL_UPDATES * per_update, order.POOL_GROWTH * order.POOL_EXAMPLES))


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

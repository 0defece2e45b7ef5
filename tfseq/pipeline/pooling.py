"""Fits the size of a pool to a split, and chooses the pools of its epochs."""

import numpy as np

from tfseq.corpus.pools import Pools, epoch_quotas
from tfseq.pipeline.curriculum import ordered_store
from tfseq.pipeline.opening import OpenSplit
from tfseq.support import order


def pool_size(split: OpenSplit) -> int:
    """About 65,000 examples: more for large updates, fewer for long documents."""
    batching = split.batching
    if batching.pool_size:
        return batching.pool_size
    text_bytes = max(sum(store.text_bytes for store in split.stores) / max(sum(split.sizes), 1), 1)
    tokens = max(split.sampled.rows.sizes.numpy().sum() / max(split.sample_counts["kept"], 1), 1)
    per_update = min(batching.max_sentences or np.inf, (batching.max_tokens or np.inf) / tokens)
    usual = min(order.POOL_EXAMPLES, order.POOL_TOKENS / tokens, order.POOL_BYTES / text_bytes)
    grown = min(order.POOL_UPDATES * per_update, order.POOL_GROWTH * usual)
    return int(max(usual, grown, order.FEWEST_POOL_UPDATES * per_update, 1))


def epoch_pools(split: OpenSplit, in_order: Pools) -> Pools:
    if split.mode != "train":
        return in_order
    if split.batching.order != "shuffled":
        return Pools([ordered_store(split, in_order)], pool_size(split))
    weights = [corpus.weight for corpus in split.settings.corpora]
    quotas = epoch_quotas(split.sizes, weights, split.settings.temperature)
    return Pools(split.stores, pool_size(split), split.config.seed, quotas)

"""Fits the size of a pool to a split, and chooses the pools of its epochs."""

import math

import numpy as np

from tfseq.corpus.mixing import MixedPools
from tfseq.corpus.pools import DrawnPools, Pools
from tfseq.corpus.sample import mean_bytes
from tfseq.corpus.shelf import Shelf
from tfseq.pipeline.curriculum import ordered_store
from tfseq.pipeline.opening import OpenSplit
from tfseq.support import order
from tfseq.support.log import logger


def pools_in_order(split: OpenSplit) -> Pools:
    """For a pass that only measures. No position depends on these."""
    return Pools(split.shelf, *_bounded(split, split.sizes))


def epoch_pools(split: OpenSplit, in_order: Pools, wanted_format: int | None) -> tuple[Pools, int]:
    """The pools, and their position format: the wanted one, or else 1 where that is safe."""
    training, seed = split.mode == "train", split.config.seed
    shelf = Shelf([ordered_store(split, in_order)]) if split.is_reordered else split.shelf

    def pools(size: int, byte_limit: int | None) -> Pools:
        if split.is_reordered or not training:
            return Pools(shelf, size, byte_limit)
        kind = MixedPools if split.is_mix else DrawnPools
        return kind(shelf, size, seed, split.quotas, byte_limit)

    usual = _usual_size(split, split.sizes)
    size, byte_limit = _bounded(split, split.quotas)
    if wanted_format == 1 or not (
        wanted_format or split.is_mix or pools(usual, byte_limit).most_parts > 1
    ):
        return pools(usual, None), 1
    if (
        byte_limit
        and training
        and size < min(_per_update(split, _mean_tokens(split)), shelf.examples)
    ):
        logger.warning(
            f"The examples are so long that a pool of {byte_limit >> 20} MiB holds about {size:,}, "
            "so updates are smaller than the batching allows. If there is memory for more, set "
            "batching.pool_size."
        )
    return pools(size, byte_limit), 2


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
    """A pool's size in format 2, and the limit of its bytes. A size that is given has none."""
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

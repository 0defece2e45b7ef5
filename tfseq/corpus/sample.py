"""The evenly spread examples that a split is fitted to. They are the same for every seed."""

from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from tfseq.corpus.pools import mean_bytes
from tfseq.corpus.shelf import Shelf
from tfseq.corpus.store import Store
from tfseq.support import order


def sample_of(shelf: Shelf, quotas: Sequence[Fraction | int]) -> np.ndarray:
    """The numbers of a bounded sample, in which each corpus has about its share of an epoch."""
    used = [store for store, quota in zip(shelf.stores, quotas, strict=True) if quota]
    most = order.SAMPLE_EXAMPLES if len(used) > 1 else order.SAMPLE_OF_ONE
    is_small = sum(store.examples for store in used) <= most
    is_whole = is_small and sum(store.text_bytes for store in used) <= order.SAMPLE_BYTES
    total = min(most, int(order.SAMPLE_BYTES / mean_bytes(shelf, quotas)))
    chosen = [
        first + spread(store, store.examples if is_whole else max(total * quota // sum(quotas), 1))
        for store, first, quota in zip(shelf.stores, shelf.starts, quotas, strict=False)
        if quota
    ]
    return np.concatenate([np.zeros(0, np.int64), *chosen])


def spread(store: Store, wanted: int, most_runs: int = order.SAMPLE_PLACES) -> np.ndarray:
    """The numbers of about so many examples, from all over a store: alone, or in short runs."""
    if wanted >= store.examples:
        return np.arange(store.examples)
    usual = store.text_bytes // store.examples + 1
    shortest = np.clip(order.TURN_BYTES // usual, 1, order.SAMPLE_RUN) if most_runs < wanted else 1
    places = min(-(-wanted // shortest), most_runs)
    edges = np.arange(places + 1) * store.examples // places
    run = -(-wanted // places)
    numbers = edges[:-1, None] + np.arange(run)
    # A run among documents that are far longer than the others ends early.
    sizes = store.bands[
        store.bands[:, 0].searchsorted(numbers, "right").clip(max=len(store.bands) - 1), 1
    ]
    has_room = sizes.cumsum(1) - sizes < max(order.BAND_BYTES, 4 * run * usual)
    return numbers[has_room & (numbers < edges[1:, None])]

"""A length curriculum: a second store of the corpus, ordered by length."""

import numpy as np
import tensorflow as tf

from tfseq.batching.plan import sort_keys
from tfseq.config import Batching
from tfseq.corpus import Store, reordered_store
from tfseq.corpus.pools import Examples, Pools
from tfseq.pipeline.preflight import scan
from tfseq.rows.base import RowMaker
from tfseq.support.randomness import random_numbers


def ordered_store(pools: Pools, maker: RowMaker, batching: Batching, seed: int, key: str) -> Store:
    """Measures every example once and caches the result under `key`. `pools` are consecutive."""

    def measure(records: Examples, _: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        rows, _ = maker(records)
        index = records["index"]
        # An example of several rows counts as its longest, and a dropped one as 0.
        lengths = tf.math.unsorted_segment_max(
            sort_keys(rows, batching.sort_by),
            rows.fields["index"] - tf.reduce_min(index),
            tf.size(index),
        )
        return tf.maximum(lengths, 0), tf.cast(random_numbers([seed], index) % 2**31, tf.int32)

    def order() -> np.ndarray:
        lengths, ties = map(np.concatenate, zip(*scan(pools, measure, "Measuring"), strict=True))
        return np.lexsort((ties, -lengths if batching.order == "descending" else lengths))

    return reordered_store(pools.stores, key, order)

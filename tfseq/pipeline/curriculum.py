"""A length curriculum: a second store of the corpus, ordered by length."""

import numpy as np
import tensorflow as tf

from tfseq.batching.plan import sort_keys
from tfseq.corpus import Store, reordered_store
from tfseq.corpus.pools import Pools
from tfseq.pipeline.opening import OpenSplit
from tfseq.pipeline.stream import scan
from tfseq.support.ragged import Examples
from tfseq.support.randomness import random_numbers
from tfseq.tables.rows import rows_of


def ordered_store(split: OpenSplit, pools: Pools) -> Store:
    """Measures every example once, without random transforms. `pools` are consecutive."""
    batching, seed = split.batching, split.config.seed

    def measure(examples: Examples, _: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        rows = rows_of(split.stages(examples, steady=True))
        index = examples["index"]
        # An example of several rows counts as its longest, and a dropped one as 0.
        lengths = tf.math.unsorted_segment_max(
            sort_keys(rows, batching.sort_by),
            rows.fields["index"] - tf.reduce_min(index),
            tf.size(index),
        )
        return tf.maximum(lengths, 0), tf.cast(random_numbers([seed], index) % 2**31, tf.int32)

    def order() -> np.ndarray:
        found = scan(pools, measure, "Measuring", split.config)
        lengths, ties = map(np.concatenate, zip(*found, strict=True))
        return np.lexsort((ties, -lengths if batching.order == "descending" else lengths))

    return reordered_store(split.stores, split.cache_key, order)

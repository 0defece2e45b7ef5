"""The filter `min_words`."""

import tensorflow as tf

from tfseq.support.settings import Count
from tfseq.transforms.base import KEEP, Columns
from tfseq.transforms.columns import SomeNames, words_of
from tfseq.transforms.random import Random


def min_words(
    examples: Columns, _: Random, min: Count, features: SomeNames | None = None
) -> dict[str, tf.Tensor]:
    """Drops the examples in which any text has fewer words."""
    counts = [words_of(examples[name]).row_lengths() for name in examples.texts(features)]
    return {KEEP: tf.reduce_min(counts, axis=0) >= min}

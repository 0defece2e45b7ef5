"""The filter `min_words`."""

import pydantic
import tensorflow as tf

from tfseq.transforms.base import KEEP, Columns
from tfseq.transforms.random import Random


def min_words(examples: Columns, _: Random, min: pydantic.PositiveInt) -> dict[str, tf.Tensor]:
    """Drops the examples in which any text has fewer words, between ASCII whitespace."""
    keep = tf.ones_like(examples["index"], tf.bool)
    for name in examples.tokenizers:
        keep &= tf.strings.split(examples[name]).row_lengths() >= min
    return {KEEP: keep}

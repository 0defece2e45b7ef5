"""The filter `copies`."""

import itertools

import tensorflow as tf

from tfseq.support.randomness import hashes
from tfseq.transforms.base import KEEP, Columns
from tfseq.transforms.columns import SeveralNames
from tfseq.transforms.random import Random


def copies(
    examples: Columns, _: Random, features: SeveralNames | None = None
) -> dict[str, tf.Tensor]:
    """Drops the examples in which two texts are equal, as when one was never translated."""
    sides = [hashes(examples[name]) for name in examples.texts(features, least=2)]
    return {KEEP: tf.reduce_all([a != b for a, b in itertools.combinations(sides, 2)], axis=0)}

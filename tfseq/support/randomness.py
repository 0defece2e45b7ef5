"""Randomness as a pure function of a key, so that every worker and every restart agrees.

`tf.fingerprint` is fixed for all TensorFlow versions, which keeps stored positions valid.
"""

from collections.abc import Sequence

import tensorflow as tf

from tfseq.support.ragged import Field, row_numbers, row_sums

Key = Sequence[int | tf.Tensor]

# The column that tells in which pass over its corpus an example was drawn. Without it, the first.
PASS = "tfseq:pass"


def random_numbers(key: Key, items: tf.Tensor) -> tf.Tensor:
    """A non-negative int64 for each of a vector of integers."""
    salt = _hash(tf.stack([tf.cast(_tensor(part), tf.int64) for part in key])[None])
    return mixed(tf.broadcast_to(salt, tf.shape(items)), items)


def mixed(*vectors: tf.Tensor) -> tf.Tensor:
    """A non-negative int64 for each place, from the integers that the vectors have there."""
    return _hash(tf.stack([tf.cast(each, tf.int64) for each in vectors], axis=1))


def hashes(column: Field) -> tf.Tensor:
    """An int64 for each value, equal for equal ones. An empty text or list has 0."""
    if isinstance(column, tf.RaggedTensor):
        places = tf.range(column.row_splits[-1]) - tf.gather(column.row_splits, row_numbers(column))
        return row_sums(column.with_values(mixed(hashes(column.values), places)))
    found = tf.bitcast(tf.fingerprint(column), tf.int64)
    return (
        tf.where(column == "", tf.zeros_like(found), found) if column.dtype == tf.string else found
    )


def permutation(key: Key, count: int | tf.Tensor) -> tf.Tensor:
    """The int32 numbers below `count`, shuffled."""
    return tf.argsort(random_numbers(key, tf.range(count)), stable=True)


def _tensor(part: int | tf.Tensor) -> tf.Tensor:
    return tf.convert_to_tensor(part, dtype_hint=tf.int64)


def _hash(rows: tf.Tensor) -> tf.Tensor:
    return tf.bitwise.bitwise_and(tf.bitcast(tf.fingerprint(rows), tf.int64), 2**62 - 1)

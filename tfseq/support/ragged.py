"""Ragged operations in linear time.

TensorFlow's own use a mask of rows x longest row, so one long line in a pool takes gigabytes.
"""

import tensorflow as tf


def row_numbers(rows: tf.RaggedTensor) -> tf.Tensor:
    """`rows.value_rowids()`."""
    ends = rows.row_splits[1:]
    ending_at = tf.math.unsorted_segment_sum(tf.ones_like(ends), ends, rows.row_splits[-1] + 1)
    return tf.cumsum(ending_at)[:-1]


def joined(rows: tf.RaggedTensor, separator: str = "") -> tf.Tensor:
    """`tf.strings.reduce_join(rows, 1)`."""
    return tf.strings.unsorted_segment_join(rows.values, row_numbers(rows), rows.nrows(), separator)


def row_sums(rows: tf.RaggedTensor) -> tf.Tensor:
    return tf.math.unsorted_segment_sum(rows.values, row_numbers(rows), rows.nrows())


def masked(rows: tf.RaggedTensor, kept: tf.Tensor) -> tf.RaggedTensor:
    """`tf.ragged.boolean_mask`, with a flag for each of the flat values."""
    lengths = row_sums(rows.with_values(tf.cast(kept, rows.row_splits.dtype)))
    values = tf.boolean_mask(rows.values, kept)
    return tf.RaggedTensor.from_row_lengths(values, lengths, validate=False)

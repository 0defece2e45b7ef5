"""Measures and cuts nested ids, which take up the product of their axes once they are padded."""

import tensorflow as tf

from tfseq.support.ragged import first_of_rows, row_numbers


def padded_axes(ids: tf.RaggedTensor, outer: int | None) -> tf.Tensor:
    """The int32 `[rows, axes]` shape of each row when padded alone, at least 1 on each axis.

    `outer` is the length to which the first axis is padded, if that is fixed.
    """
    lengths = ids.row_lengths()
    axes, level, row = [tf.maximum(lengths, outer or 1)], ids.values, row_numbers(ids)
    while isinstance(level, tf.RaggedTensor):
        longest = tf.math.unsorted_segment_max(level.row_lengths(), row, ids.nrows())
        axes.append(tf.maximum(longest, 1))
        level, row = level.values, tf.gather(row, row_numbers(level))
    return tf.cast(tf.stack(axes, 1), tf.int32)


def area(axes: tf.Tensor) -> tf.Tensor:
    """The ids in each padded row, as int32. A count past its range stays at its top."""
    exact = tf.reduce_prod(tf.cast(axes, tf.float64), 1)
    return tf.cast(tf.minimum(exact, tf.int32.max), tf.int32)


def fitting_axes(axes: tf.Tensor, budget: int, outer: int | None) -> tf.Tensor:
    """The largest shapes within `budget`. Inner lists stay whole for as long as one can."""
    room = tf.fill(tf.shape(axes)[:1], budget // (outer or 1))
    first, *inner = tf.unstack(axes, axis=1)
    fitting = []
    for axis in reversed(inner):
        fitting.append(tf.minimum(axis, room))
        room //= fitting[-1]
    return tf.stack([first if outer else tf.minimum(first, room), *reversed(fitting)], 1)


def cut_to(values: tf.RaggedTensor, axes: tf.Tensor) -> tf.RaggedTensor:
    """Each row within its own shape. `values` may have fewer axes than that."""
    values = first_of_rows(values, tf.cast(axes[:, 0], tf.int64))
    if not isinstance(values.values, tf.RaggedTensor):
        return values
    return values.with_values(cut_to(values.values, tf.gather(axes[:, 1:], row_numbers(values))))

"""Pads finished batches further, for compilers that make a program for each shape."""

from collections.abc import Mapping, Sequence
from typing import Any

import tensorflow as tf

from tfseq.batching.batcher import Batcher
from tfseq.batching.padding import value_of_padding
from tfseq.tables import keys
from tfseq.tables.rows import Padding

Batch = dict[str, tf.Tensor]


def with_fixed_axes(batch: Batch, batcher: Batcher) -> Batch:
    """A packed batch with the most segments that a row can have. Other batches stay as they are."""
    if not batcher.packed_width:
        return batch
    shapes = {}
    for key, value in batch.items():
        if value.shape.rank and key != keys.POSITION:
            shapes[key] = tf.unstack(tf.shape(value))
            shapes[key][1] = value.shape[1] or batcher.packed_width
    return padded_to(batch, shapes, batcher.paddings)


def padded_to(
    batch: Batch, shapes: Mapping[str, Sequence[Any]], paddings: Mapping[str, Padding]
) -> Batch:
    """The batch with these keys padded to these shapes, at the end of each axis."""
    padded = dict(batch)
    for key, shape in shapes.items():
        more = tf.stack(shape) - tf.shape(batch[key])
        value = value_of_padding(key, batch[key].dtype, paddings)
        padded[key] = tf.pad(batch[key], tf.stack([more * 0, more], 1), constant_values=value)
        padded[key].set_shape([each if isinstance(each, int) else None for each in shape])
    return padded

"""Gathers a device batch from a pool, and makes it dense."""

import itertools
from collections.abc import Mapping

import tensorflow as tf

from tfseq.rows import keys
from tfseq.rows.base import Padding
from tfseq.support.ragged import Field


def with_filler(fields: Mapping[str, Field], paddings: Mapping[str, Padding]) -> dict[str, Field]:
    """Appends the row that stands in for a missing one: no tokens, index -1 and weight 0."""
    return {
        key: _append_filler(field, _value(key, field, paddings)) for key, field in fields.items()
    }


def pad(
    fields: Mapping[str, Field],
    rows: tf.Tensor,
    paddings: Mapping[str, Padding],
    length: tf.Tensor | None = None,
) -> dict[str, tf.Tensor]:
    """The given rows of each field. `length` replaces the longest row's, for fixed shapes."""
    batch = {}
    for key, field in fields.items():
        batch[key] = picked = tf.gather(field, rows)
        if isinstance(picked, tf.RaggedTensor):
            padding = paddings.get(key, Padding())
            batch[key] = _dense(picked, _value(key, field, paddings), padding.shape, length)
            if padding.is_left:
                batch[key] = tf.reverse_sequence(batch[key], picked.row_lengths(), 1, 0)[:, ::-1]
    return batch


def _value(key: str, field: Field, paddings: Mapping[str, Padding]) -> tf.Tensor:
    value = -1 if key == keys.INDEX else paddings.get(key, Padding()).value
    return tf.zeros([], field.dtype) if value is None else tf.constant(value, field.dtype)


def _append_filler(field: Field, value: tf.Tensor) -> Field:
    if isinstance(field, tf.RaggedTensor):
        splits = tf.concat([field.row_splits, field.row_splits[-1:]], 0)
        return tf.RaggedTensor.from_row_splits(field.values, splits, validate=False)
    return tf.concat([field, tf.fill([1, *field.shape[1:]], value)], 0)


def _dense(
    field: tf.RaggedTensor,
    value: tf.Tensor,
    fixed: tuple[int | None, ...],
    length: tf.Tensor | None,
) -> tf.Tensor:
    axes = itertools.zip_longest(fixed, field.shape[1:].as_list())
    static = [None, *(given or known for given, known in axes)]
    # No axis is ever empty: reductions and attention over nothing give NaN or fail.
    bounds = tf.unstack(tf.maximum(field.bounding_shape(out_type=tf.int32), 1), len(static))
    if length is not None:
        bounds[1] = length
    shape = tf.stack([known or bound for known, bound in zip(static, bounds, strict=True)])
    return tf.ensure_shape(field.to_tensor(value, shape=tf.cast(shape, tf.int64)), static)

"""Cuts device batches out of consecutive rows, and makes them dense.

An op costs as much for a batch as for a pool. So all sizes are worked out for the whole pool, and
a batch is left with a few slices and one op that pads for each field.
"""

import itertools
from collections.abc import Mapping
from typing import NamedTuple

import tensorflow as tf

from tfseq.support.ragged import Field, row_numbers
from tfseq.tables import keys
from tfseq.tables.rows import Padding


class Extents(NamedTuple):
    """Where batches lie in the fields, and their shapes. All have an entry for each batch."""

    # The first row and the number of rows, as arguments of `tf.slice`.
    rows: tf.Tensor
    # The filler rows to add, as an argument of `tf.pad`. They have index -1 and weight 0.
    fillers: tf.Tensor
    # By ragged field: a start and a size in the row splits of each depth, and in the values.
    slices: dict[str, tf.Tensor]
    shapes: dict[str, tf.Tensor]


def extents_of(
    fields: Mapping[str, Field],
    edges: tf.Tensor,
    paddings: Mapping[str, Padding],
    heights: int | tf.Tensor = 1,
    lengths: tf.Tensor | None = None,
) -> Extents:
    """Of the batches from each of the row numbers `edges` to the next.

    A batch is filled up to its height. Its length replaces its longest row's, for fixed shapes.
    """
    edges = tf.cast(edges, tf.int64)
    starts, counts = _spans(edges)
    heights = tf.maximum(counts, tf.cast(heights, tf.int64))
    fillers = tf.stack([tf.zeros_like(counts), heights - counts], 1)[:, None]
    extents = Extents(tf.stack([starts, counts], 1)[..., None], fillers, {}, {})
    for key, field in fields.items():
        if not isinstance(field, tf.RaggedTensor):
            continue
        inner, slices, bounds = edges, [], []
        for splits in field.nested_row_splits:
            splits, (start, count) = tf.cast(splits, tf.int64), _spans(inner)
            slices += [start, count + 1]
            batch = row_numbers(tf.RaggedTensor.from_row_splits(splits[1:], inner, validate=False))
            bounds.append(tf.math.unsorted_segment_max(_spans(splits)[1], batch, tf.size(counts)))
            inner = tf.gather(splits, inner)
        bounds += tf.unstack(tf.shape(field.flat_values, tf.int64))[1:]
        if lengths is not None:
            bounds[0] = tf.cast(lengths, tf.int64)
        # No axis is ever empty: reductions and attention over nothing give NaN or fail.
        least = tf.ones_like(counts)
        sizes = [
            least * known if known else tf.maximum(bound, least)
            for known, bound in zip(_known_axes(key, field, paddings), bounds, strict=True)
        ]
        extents.slices[key] = tf.stack([*slices, *_spans(inner)], 1)[..., None]
        extents.shapes[key] = tf.stack([heights, *sizes], 1)
    return extents


def pad(
    fields: Mapping[str, Field], extents: Extents, paddings: Mapping[str, Padding]
) -> dict[str, tf.Tensor]:
    """One batch. `extents` is its entry of `extents_of`."""
    batch, rows = {}, tf.unstack(extents.rows)
    for key, field in fields.items():
        padding = paddings.get(key, Padding())
        value = value_of_padding(key, field.dtype, paddings)
        if not isinstance(field, tf.RaggedTensor):
            batch[key] = _filled(_sliced(field, *rows), extents.fillers, value)
            continue
        picked = _ragged_slice(field, *tf.unstack(extents.slices[key]))
        batch[key] = picked.to_tensor(value, shape=extents.shapes[key])
        if padding.is_left:
            lengths = tf.pad(picked.row_lengths(), extents.fillers)
            batch[key] = tf.reverse_sequence(batch[key], lengths, 1, 0)[:, ::-1]
        batch[key].set_shape([None, *_known_axes(key, field, paddings)])
    return batch


def value_of_padding(key: str, dtype: tf.DType, paddings: Mapping[str, Padding]) -> tf.Tensor:
    given = paddings.get(key, Padding()).value
    return tf.zeros([], dtype) if given is None else tf.constant(given, dtype)


def pad_all(fields: Mapping[str, Field], paddings: Mapping[str, Padding]) -> dict[str, tf.Tensor]:
    """All rows as one batch, which may be empty."""
    edges = tf.stack([0, tf.size(fields[keys.INDEX])])
    extents = extents_of(fields, edges, paddings, heights=0)
    return pad(fields, tf.nest.map_structure(lambda each: each[0], extents), paddings)


def _spans(edges: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    starts = edges[:-1]
    return starts, edges[1:] - starts


def _known_axes(key: str, field: Field, paddings: Mapping[str, Padding]) -> list[int | None]:
    axes = itertools.zip_longest(paddings.get(key, Padding()).shape, field.shape[1:].as_list())
    return [given or known for given, known in axes]


def _sliced(values: tf.Tensor, start: tf.Tensor, size: tf.Tensor) -> tf.Tensor:
    return (
        tf.slice(values, start, size) if values.shape.rank == 1 else values[start[0] :][: size[0]]
    )


def _filled(values: tf.Tensor, fillers: tf.Tensor, value: tf.Tensor) -> tf.Tensor:
    if values.shape.rank > 1:
        fillers = tf.pad(fillers, [[0, values.shape.rank - 1], [0, 0]])
    padded = tf.pad(values, fillers, constant_values=value)
    padded.set_shape([None, *values.shape[1:]])
    return padded


def _ragged_slice(field: Field, start: tf.Tensor, size: tf.Tensor, *inner: tf.Tensor) -> Field:
    if not inner:
        return _sliced(field, start, size)
    splits = tf.slice(tf.cast(field.row_splits, tf.int64), start, size) - inner[0]
    return tf.RaggedTensor.from_row_splits(
        _ragged_slice(field.values, *inner), splits, validate=False
    )

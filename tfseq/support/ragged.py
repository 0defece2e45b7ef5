"""Ragged operations in linear time.

TensorFlow's own use a mask of rows x longest row, so one long line in a pool takes gigabytes.
"""

from collections.abc import Mapping
from typing import Any, TypeAlias

import tensorflow as tf

# A value for each example or row, and several of those by name.
Field: TypeAlias = tf.Tensor | tf.RaggedTensor
Examples: TypeAlias = dict[str, Field]


def gather(values: Any, places: Any) -> Any:
    """`tf.gather`, in two thirds of its time where it takes single numbers from a vector."""
    is_dense = not isinstance(values, tf.RaggedTensor) and isinstance(places, tf.Tensor)
    if is_dense and places.shape.rank == 1:
        return tf.gather_nd(values, tf.expand_dims(places, 1))
    return tf.gather(values, places)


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


def row_counts(rows: tf.RaggedTensor, flags: tf.Tensor) -> tf.Tensor:
    """How many of each row's flags, one for each of the flat values, are true; as int32."""
    at_edges = tf.gather(tf.pad(tf.cumsum(tf.cast(flags, tf.int32)), [[1, 0]]), rows.row_splits)
    return at_edges[1:] - at_edges[:-1]


def counts_so_far(rows: tf.RaggedTensor, flags: tf.Tensor) -> tf.Tensor:
    """For each of the flat flags, how many of its row's are true up to and with it; as int32."""
    counts = tf.pad(tf.cumsum(tf.cast(flags, tf.int32)), [[1, 0]])
    return counts[1:] - tf.gather(tf.gather(counts, rows.row_starts()), row_numbers(rows))


def row_maxima(rows: tf.RaggedTensor, values: tf.Tensor) -> tf.Tensor:
    """The largest of each row's flat values, and at least 0."""
    return tf.maximum(tf.math.unsorted_segment_max(values, row_numbers(rows), rows.nrows()), 0)


def first_of_rows(rows: tf.RaggedTensor, count: tf.Tensor | int) -> tf.RaggedTensor:
    """`rows[:, :count]`, where `count` may differ by row."""
    starts = rows.row_starts()
    kept = tf.ragged.range(starts, starts + tf.minimum(rows.row_lengths(), count))
    return kept.with_values(tf.gather(rows.values, kept.values))


def previous_in_row(flags: tf.RaggedTensor) -> tf.Tensor:
    """For each of the flat flags, the one before it; false at the start of a row."""
    starts = flags.row_starts()
    shifted = tf.concat([[False], flags.values], 0)
    return tf.tensor_scatter_nd_update(shifted, starts[:, None], starts < 0)[:-1]


def masked(rows: tf.RaggedTensor, kept: tf.Tensor) -> tf.RaggedTensor:
    """`tf.ragged.boolean_mask`, with a flag for each of the flat values."""
    lengths = row_sums(rows.with_values(tf.cast(kept, rows.row_splits.dtype)))
    values = tf.boolean_mask(rows.values, kept)
    return tf.RaggedTensor.from_row_lengths(values, lengths, validate=False)


def take(fields: Mapping[str, Field], rows: tf.Tensor) -> dict[str, Field]:
    return {key: tf.gather(field, rows) for key, field in fields.items()}


def between(field: Field, start: tf.Tensor, stop: tf.Tensor) -> Field:
    """`field[start:stop]`, for places that are inside it, in far fewer ops."""
    if not isinstance(field, tf.RaggedTensor):
        return field[start:stop]
    splits = field.row_splits[start : stop + 1]
    values = between(field.values, splits[0], splits[-1])
    return tf.RaggedTensor.from_row_splits(values, splits - splits[0], validate=False)


def where(mask: tf.Tensor) -> tf.Tensor:
    """The int32 places at which a vector is true."""
    return tf.cast(tf.where(mask)[:, 0], tf.int32)


def sorted_by(rows: tf.Tensor, major: tf.Tensor, minor: tf.Tensor | None = None) -> tf.Tensor:
    """Stably sorts `rows` by int32 keys, which are given in the same order."""
    keys = tf.cast(major, tf.int64)
    if minor is not None:
        keys = keys * 2**32 + tf.cast(minor, tf.int64)
    return tf.gather(rows, tf.argsort(keys, stable=True))


def opens_run(rows: tf.RaggedTensor) -> tf.Tensor:
    """For each of the flat values, whether it begins its row or differs from the one before."""
    row, values = row_numbers(rows), rows.values
    differs = (row[1:] != row[:-1]) | (values[1:] != values[:-1])
    return tf.concat([[True], differs], 0)[: tf.size(values)]


def runs_of_equals(rows: tf.RaggedTensor) -> tf.RaggedTensor:
    """Groups the equal neighbours in each row: `[[0, 0, 1], []]` gives `[[[0, 0], [1]], []]`."""
    starts = tf.where(opens_run(rows))[:, 0]
    runs = tf.RaggedTensor.from_row_starts(rows.values, starts, validate=False)
    splits = tf.searchsorted(starts, rows.row_splits, out_type=tf.int64)
    return tf.RaggedTensor.from_row_splits(runs, splits, validate=False)

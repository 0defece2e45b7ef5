"""Holds updates with nested ids to their budget.

One row may be the longest of a batch and another the widest, so the batch takes up more than its
rows times the largest of their own sizes.
"""

import tensorflow as tf

from tfseq.batching.budget import Budget
from tfseq.support.ragged import row_numbers
from tfseq.tables.rows import Rows, area


def within_budget(
    rows: Rows, updates: tf.RaggedTensor, budget: Budget
) -> tuple[Rows, tf.RaggedTensor]:
    """Divides each update that is too large evenly, and sizes rows as their update pads them."""
    update, counts = row_numbers(updates), updates.row_lengths()
    largest = tf.math.unsorted_segment_max(_padded_sizes(rows, updates), update, updates.nrows())
    parts = -(-counts // tf.cast(tf.maximum(budget.rows(largest), 1), counts.dtype))
    numbers = tf.ragged.range(parts, row_splits_dtype=counts.dtype)
    start, count, among = (
        tf.gather(each, row_numbers(numbers)) for each in (updates.row_starts(), counts, parts)
    )
    updates = tf.RaggedTensor.from_row_starts(
        updates.values, start + numbers.values * count // among, validate=False
    )
    sizes = tf.tensor_scatter_nd_update(
        rows.sizes, updates.values[:, None], _padded_sizes(rows, updates)
    )
    return rows._replace(sizes=sizes), updates


def _padded_sizes(rows: Rows, updates: tf.RaggedTensor) -> tf.Tensor:
    """For each of `updates.values`, its size with the inner axes of its update's widest rows."""
    update, sizes = row_numbers(updates), tf.gather(rows.sizes, updates.values)
    for axes in rows.nested.values():
        own = tf.gather(axes, updates.values)
        widest = tf.math.unsorted_segment_max(own[:, 1:], update, updates.nrows())
        sizes = tf.maximum(sizes, area(tf.concat([own[:, :1], tf.gather(widest, update)], 1)))
    return sizes

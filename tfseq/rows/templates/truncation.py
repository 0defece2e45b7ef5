"""Shortens a filled-in template by taking tokens from the ends of its longest fields."""

import tensorflow as tf

from tfseq.rows.templates.parts import ORIGINS, Origin
from tfseq.support.ragged import row_counts, row_numbers, row_sums, sorted_by, where
from tfseq.tokenizers.characters import previous


def kept_tokens(codes: tf.RaggedTensor, room: int, keeps_end: bool) -> tf.Tensor:
    """A flag for each token of rows that are longer than `room`.

    A row whose template alone is too long keeps its start or, with `keeps_end`, its end.
    """
    row = row_numbers(codes)
    is_field = codes.values % ORIGINS >= int(Origin.FIELD)
    budget = room - row_counts(codes, ~is_field)
    opens = (codes.values != previous(codes.values, -1)) | (row != previous(row, -1))
    # Each field is a span, and so is the template's text between two.
    starts = where(opens)
    span = tf.cumsum(tf.cast(opens, tf.int32)) - 1
    lengths = tf.concat([starts, [tf.size(span)]], 0)[1:] - starts
    of_fields = tf.where(tf.gather(is_field, starts), lengths, 0)
    allowed = _shares(of_fields, tf.cast(tf.gather(row, starts), tf.int32), budget)
    place = tf.range(tf.size(span))
    fits = ~is_field | (place < tf.gather(starts + allowed, span))

    edges = tf.cast(codes.row_splits, tf.int32)
    if keeps_end:
        plainly = place >= tf.gather(edges[1:], row) - room
    else:
        plainly = place < tf.gather(edges, row) + room
    return tf.where(tf.gather(budget, row) < 0, plainly, fits)


def _shares(lengths: tf.Tensor, row: tf.Tensor, budget: tf.Tensor) -> tf.Tensor:
    """Equal shares of its row's budget for all that cannot stay whole.

    What is left over goes to the longest, and among equals to the last.
    """
    order = sorted_by(tf.range(tf.size(row)), row, lengths)
    rows = tf.RaggedTensor.from_value_rowids(
        tf.cast(tf.gather(lengths, order), tf.int64),
        tf.cast(row, tf.int64),
        tf.size(budget, tf.int64),
        validate=False,
    )
    lengths, budget = rows.values, tf.cast(tf.maximum(budget, 0), tf.int64)
    before = tf.cumsum(lengths, exclusive=True)
    before -= tf.gather(before, tf.gather(rows.row_splits, row))
    from_end = tf.gather(rows.row_limits(), row) - tf.range(tf.size(row, tf.int64))
    is_whole = before + lengths * from_end <= tf.gather(budget, row)
    rest = tf.gather(budget - row_sums(rows.with_values(tf.where(is_whole, lengths, 0))), row)
    sharers = tf.cast(tf.gather(tf.maximum(row_counts(rows, ~is_whole), 1), row), tf.int64)
    shares = tf.where(
        is_whole, lengths, rest // sharers + tf.cast(from_end <= rest % sharers, tf.int64)
    )
    return tf.gather(tf.cast(shares, tf.int32), tf.math.invert_permutation(order))

"""Chooses the tokens that stay when a filled-in template or a chat is too long."""

import functools
from collections.abc import Mapping, Sequence

import tensorflow as tf

from tfseq.rows.templates.parts import ORIGINS, Origin
from tfseq.support.ragged import (
    counts_so_far,
    row_counts,
    row_maxima,
    row_numbers,
    row_sums,
    sorted_by,
    where,
)
from tfseq.tokenizers.characters import previous

NO_LIMIT = 2**30


def is_of_field(codes: tf.RaggedTensor, numbers: Sequence[int] | None = None) -> tf.Tensor:
    """For each token, whether it comes from a field, or from one of those with these numbers."""
    is_field = codes.values % ORIGINS >= int(Origin.FIELD)
    if numbers is None:
        return is_field
    wanted = tf.constant(numbers, tf.int32)
    return is_field & tf.reduce_any(codes.values[:, None] // ORIGINS == wanted, axis=1)


def field_limits(codes: tf.RaggedTensor, room: int, numbers: Sequence[int]) -> tf.Tensor:
    """By row, the tokens that `longest_first` leaves to these fields, if it cuts any of them."""
    kept, limits = longest_first(codes, room), []
    for number in numbers:
        own = is_of_field(codes, [number])
        is_cut = row_counts(codes, own & ~kept) > 0
        limits.append(tf.where(is_cut, row_counts(codes, own & kept), NO_LIMIT))
    return functools.reduce(tf.minimum, limits)


def longest_first(
    codes: tf.RaggedTensor,
    room: int,
    limits: Mapping[int, tf.Tensor] | None = None,
    among: tf.Tensor | None = None,
) -> tf.Tensor:
    """A flag for each token that stays, when the longest fields lose tokens from their ends.

    Args:
      codes: The codes of the rows' tokens.
      room: The most tokens in a row.
      limits: By a field's number, its most tokens in each row. The others share what is left.
      among: Flags for the only tokens that may stay.
    """
    row = row_numbers(codes)
    kept = tf.ones_like(row, tf.bool) if among is None else among
    is_free = is_of_field(codes) & kept
    for number, limit in (limits or {}).items():
        own = is_of_field(codes, [number])
        kept &= ~own | (counts_so_far(codes, own) <= tf.gather(limit, row))
        is_free &= ~own
    budget = room - row_counts(codes, kept & ~is_free)
    opens = (codes.values != previous(codes.values, -1)) | (row != previous(row, -1))
    # Each field is a span, and so is the template's text between two.
    starts = where(opens)
    span = tf.cumsum(tf.cast(opens, tf.int32)) - 1
    lengths = tf.concat([starts, [tf.size(span)]], 0)[1:] - starts
    of_fields = tf.where(tf.gather(is_free, starts), lengths, 0)
    allowed = _shares(of_fields, tf.cast(tf.gather(row, starts), tf.int32), budget)
    return kept & (~is_free | (tf.range(tf.size(span)) < tf.gather(starts + allowed, span)))


def ending_in_field(codes: tf.RaggedTensor, kept: tf.Tensor, number: int, grows: bool) -> tf.Tensor:
    """`kept`, with no token of the template after a cut in this field, which is the last.

    With `grows`, the field keeps all its tokens, for `from_start` to cut.
    """
    has_begun = counts_so_far(codes, is_of_field(codes, [number])) > 0
    if grows:
        return kept | has_begun
    return kept & (counts_so_far(codes, has_begun & ~kept) == 0)


def from_start(codes: tf.RaggedTensor, kept: tf.Tensor, room: int) -> tf.Tensor:
    """The first `room` of each row's kept tokens."""
    return kept & (counts_so_far(codes, kept) <= room)


def from_end(codes: tf.RaggedTensor, kept: tf.Tensor, room: int) -> tf.Tensor:
    """The last `room` of each row's kept tokens."""
    excess = tf.gather(row_counts(codes, kept), row_numbers(codes)) - room
    return kept & (counts_so_far(codes, kept) > excess)


class EarlyTurns:
    """The turns of chats that may go to make room: all before the last question.

    `turns` has the number of each token's turn, which is 0 for the opening and the system message.
    `question` has that of the last question, by row.
    """

    def __init__(self, turns: tf.RaggedTensor, question: tf.Tensor) -> None:
        self._turns, self._row = turns, row_numbers(turns)
        self._may_go = (turns.values > 0) & (turns.values < tf.gather(question, self._row))

    def last_to_go(self, lengths: tf.Tensor, room: int) -> tf.Tensor:
        """By row, the turn up to which all must go for these lengths to fit, or else 0."""
        excess = tf.gather(lengths - room, self._row)
        goes = self._may_go & (counts_so_far(self._turns, self._may_go) <= excess)
        return row_maxima(self._turns, tf.where(goes, self._turns.values, 0))

    def without(self, last: tf.Tensor) -> tf.Tensor:
        """A flag for each token that stays when the turns up to `last` go."""
        return ~self._may_go | (self._turns.values > tf.gather(last, self._row))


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

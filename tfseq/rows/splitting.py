"""Cuts texts that are too long into consecutive pieces, each of which becomes a row."""

from typing import NamedTuple

import tensorflow as tf

from tfseq.rows.plain import PlainSequence, TokenColumns
from tfseq.support.ragged import masked, row_counts, row_numbers, take, where


class Pieces(NamedTuple):
    """Everything here has one entry for each piece."""

    tokens: TokenColumns
    # Its example's place, its number in that example from 0, and that example's count of pieces.
    example: tf.Tensor
    number: tf.Tensor
    count_in_example: tf.Tensor


def split(tokens: TokenColumns, sequence: PlainSequence) -> Pieces:
    """The pieces of closed texts, less those with nothing to train on. Each text has one."""
    ids, room = tokens[sequence.name], sequence.encoder.room_in_frame or 1
    lengths = ids.row_lengths()
    places = tf.ragged.range(tf.maximum(-(-lengths // room), 1))
    example, offsets = row_numbers(places), places.values * room
    # A row of EOS alone would teach that a text may be empty, so it takes the token before it.
    is_lone = (offsets > 0) & (offsets == tf.gather(lengths - 1, example)) & (room > 1)
    has_mark = tf.broadcast_to(sequence.ends_with_mark(tokens), tf.shape(lengths))
    offsets -= tf.cast(is_lone & tf.gather(has_mark, example), offsets.dtype)
    starts = tf.gather(ids.row_starts(), example) + offsets
    in_pieces = tf.RaggedTensor.from_row_starts(ids.values, starts, validate=False)
    pieces = {key: in_pieces.with_values(each.values) for key, each in tokens.items()}

    if (trained := sequence.trained(tokens)) is not None:
        # Evaluation drops no example, so one with nothing to train on keeps its first piece.
        stands_in = (offsets == 0) & tf.gather(row_counts(ids, trained) == 0, example)
        stays = (row_counts(in_pieces, trained) > 0) | stands_in
        places = tf.ragged.range(masked(places, stays).row_lengths())
        pieces, example = take(pieces, where(stays)), row_numbers(places)
    counts = tf.gather(places.row_lengths(), example)
    return Pieces(pieces, example, tf.cast(places.values, tf.int32), tf.cast(counts, tf.int32))

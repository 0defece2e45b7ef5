"""Where windows begin and end."""

from typing import NamedTuple

import tensorflow as tf

from tfseq.support.ragged import row_numbers


class Cuts(NamedTuple):
    """The windows of some examples."""

    # The places of those examples, and `[examples, None]`: their windows' numbers, from 0.
    kept: tf.Tensor
    numbers: tf.RaggedTensor
    # By window: its example's place and count of windows, and the tokens of the text it holds.
    example: tf.Tensor
    count_in_example: tf.Tensor
    start: tf.Tensor
    stop: tf.Tensor


def cut_windows(lengths: tf.Tensor, room: tf.Tensor | int, overlap: int, kept: tf.Tensor) -> Cuts:
    """Covers each kept text with windows of `room` tokens, the last of which may be shorter.

    An empty text has one window too. `room` may differ by example.
    """
    room = tf.broadcast_to(room, tf.shape(lengths))
    step = room - overlap
    counts = 1 + tf.maximum(-((room - lengths) // step), 0)
    numbers = tf.ragged.range(tf.gather(counts, kept))
    example = tf.gather(kept, row_numbers(numbers))
    start = numbers.values * tf.gather(step, example)
    stop = tf.minimum(start + tf.gather(room, example), tf.gather(lengths, example))
    return Cuts(kept, numbers, example, tf.gather(counts, example), start, stop)

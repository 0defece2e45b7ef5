"""BPE's loop, for all of a pool's words at once.

The words' pieces lie end to end. In each round every word makes its best merge, and those that
have none left step out. Nothing is scattered, which in TensorFlow costs as much as ten gathers.
"""

from collections.abc import Callable

import tensorflow as tf

from tfseq.tokenizers.characters import previous

# A word takes a round for each merge, so a longer one would take quadratic time.
COLUMNS = 32


def merge_words(
    pieces: tf.Tensor,
    tags: tf.Tensor,
    count: tf.Tensor,
    ranks: Callable[[tf.Tensor, tf.Tensor], tf.Tensor],
    none: int,
    columns: int = COLUMNS,
) -> tf.RaggedTensor:
    """The pieces that are left of each of `count` words. A merged piece goes by its merge's rank.

    Args:
      tags: For each piece, its word's number times `columns`, a power of two, plus its column.
      ranks: Given pieces and their columns, the rank of each one's merge with the next, or `none`.
    """

    def merge_once(
        pieces: tf.Tensor, tags: tf.Tensor, done_pieces: tf.TensorArray, done_words: tf.TensorArray
    ) -> tuple:
        word, column = untagged(tags, columns)
        merged = ranks(pieces, column)
        keys = merged * columns + column
        best = tf.gather(tf.math.unsorted_segment_min(keys, word, count), word)
        goes_on = best < none * columns
        merges = goes_on & (keys == best)
        stay = tf.where(goes_on & ~previous(merges, False))[:, 0]
        leave = tf.where(~goes_on)[:, 0]
        return (
            tf.gather(tf.where(merges, merged, pieces), stay),
            tf.gather(tags, stay),
            appended(done_pieces, tf.gather(pieces, leave)),
            appended(done_words, tf.gather(word, leave)),
        )

    _, _, *outputs = tf.while_loop(
        lambda pieces, *_: tf.size(pieces) > 0,
        merge_once,
        (pieces, tags, collector(tags.dtype), collector(tags.dtype)),
        parallel_iterations=1,
    )
    pieces, word = (each.concat() for each in outputs)
    # The words came out in the order in which they finished.
    places = tf.range(tf.size(word))
    rows = tf.ragged.range(
        tf.math.unsorted_segment_min(places, word, count),
        tf.math.unsorted_segment_max(places, word, count) + 1,
    )
    return rows.with_values(tf.gather(pieces, rows.values))


def pair_keys(pieces: tf.Tensor) -> tf.Tensor:
    """Each piece in the upper half of an int64, and the next in the lower."""
    left = tf.cast(pieces, tf.int64)
    return tf.bitwise.left_shift(left, 32) + tf.roll(left, -1, 0)


def untagged(tags: tf.Tensor, columns: int = COLUMNS) -> tuple[tf.Tensor, tf.Tensor]:
    bits = columns.bit_length() - 1
    return tf.bitwise.right_shift(tags, bits), tf.bitwise.bitwise_and(tags, columns - 1)


def collector(dtype: tf.DType = tf.int32) -> tf.TensorArray:
    """Gathers a vector from each round of a loop, and can be concatenated even after none."""
    array = tf.TensorArray(dtype, 0, dynamic_size=True, infer_shape=False, element_shape=[None])
    return array.write(0, tf.zeros([0], dtype))


def appended(array: tf.TensorArray, values: tf.Tensor) -> tf.TensorArray:
    return array.write(array.size(), values)

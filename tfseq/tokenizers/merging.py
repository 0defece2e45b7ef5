"""BPE's loop, for all of a pool's words at once.

The words' pieces lie end to end. In each round every word makes its best merge, and those that
have none left step out. Nothing is scattered, which in TensorFlow costs as much as ten gathers.
"""

from collections.abc import Callable

import tensorflow as tf

from tfseq.support.ragged import gather
from tfseq.tokenizers.characters import carry_forward, previous

# A word takes a round for each merge, so a longer one would take quadratic time.
COLUMNS = 32


def merge_words(
    pieces: tf.Tensor,
    tags: tf.Tensor,
    count: tf.Tensor,
    ranks: Callable[[tf.Tensor, tf.Tensor], tf.Tensor],
    none: int,
    columns: int = COLUMNS,
    at_once: tf.Tensor | None = None,
    is_skipped: Callable[[tf.Tensor, tf.Tensor], tf.Tensor] | None = None,
) -> tf.RaggedTensor:
    """The pieces that are left of each of `count` words. A merged piece goes by its merge's rank.

    Args:
      tags: For each piece, its word's number times `columns`, a power of two, plus its column.
      ranks: Given pieces and their columns, the rank of each one's merge with the next, or `none`.
      at_once: By rank, whether a word makes that merge at all its places in one round.
      is_skipped: Given the round's number and the tags, which merges are left out of that round.
    """

    def merge_once(
        turn: tf.Tensor,
        pieces: tf.Tensor,
        tags: tf.Tensor,
        done_pieces: tf.TensorArray,
        done_words: tf.TensorArray,
    ) -> tuple:
        word, column = untagged(tags, columns)
        merged = ranks(pieces, column)
        if is_skipped:
            merged = tf.where(is_skipped(turn, tags), tf.constant(none, merged.dtype), merged)
        keys = merged * columns + column
        best = gather(tf.math.unsorted_segment_min(keys, word, count), word)
        goes_on = best < none * columns
        merges = goes_on & (keys == best)
        if at_once is not None:
            is_alike = (merged == untagged(best, columns)[0]) & gather(at_once, merged)
            merges = _without_overlaps(merges | is_alike)
        stay = tf.where(goes_on & ~previous(merges, False))[:, 0]
        leave = tf.where(~goes_on)[:, 0]
        return (
            turn + 1,
            gather(tf.where(merges, merged, pieces), stay),
            gather(tags, stay),
            appended(done_pieces, gather(pieces, leave)),
            appended(done_words, gather(word, leave)),
        )

    _, _, _, *outputs = tf.while_loop(
        lambda _, pieces, *rest: tf.size(pieces) > 0,
        merge_once,
        (0, pieces, tags, collector(tags.dtype), collector(tags.dtype)),
        parallel_iterations=1,
    )
    pieces, word = (each.concat() for each in outputs)
    # The words came out in the order in which they finished.
    places = tf.range(tf.size(word))
    rows = tf.ragged.range(
        tf.math.unsorted_segment_min(places, word, count),
        tf.math.unsorted_segment_max(places, word, count) + 1,
    )
    return rows.with_values(gather(pieces, rows.values))


def _without_overlaps(merges: tf.Tensor) -> tf.Tensor:
    """Of merges at neighbouring places, as in `x x x`, keeps the first and every other one."""

    def every_other() -> tf.Tensor:
        places = tf.range(tf.size(merges))
        run_starts = carry_forward(places, ~(merges & previous(merges, False)))
        return merges & ((places - run_starts) % 2 == 0)

    return tf.cond(tf.reduce_any(merges[1:] & merges[:-1]), every_other, lambda: merges)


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

"""Does the work once for each distinct word, of which a pool has about one in ten."""

from collections.abc import Callable

import tensorflow as tf

from tfseq.support.ragged import row_numbers

Split = Callable[[tf.Tensor], tf.RaggedTensor]


def by_word(split: Split, texts: tf.Tensor, bound: str | None = None) -> tf.RaggedTensor:
    """`split(texts)`, for a `split` that treats each space-separated word on its own.

    `bound` matches the words for which that is not so. Their lines go to `split` whole.
    """
    words = tf.raw_ops.StringSplitV2(input=texts, sep=" ")
    line_of_word = words.indices[:, 0]
    word_splits = tf.searchsorted(line_of_word, tf.range(words.shape[0] + 1), out_type=tf.int64)
    firsts, unit_of_word = distinct(words.values)
    units = tf.gather(words.values, firsts)
    if bound:
        is_bound = tf.gather(tf.strings.regex_full_match(units, bound), unit_of_word)
        lines = tf.unique(tf.boolean_mask(line_of_word, is_bound)).y
        # Such a line's first word stands for all of it, and its other words for nothing.
        places = tf.ragged.range(tf.gather(word_splits, lines), tf.gather(word_splits, lines + 1))
        rank = row_numbers(places)
        is_first = places.values == tf.gather(word_splits, tf.gather(lines, rank))
        stand_ins = tf.size(units) + tf.where(is_first, tf.cast(rank, tf.int32) + 1, 0)
        unit_of_word = tf.tensor_scatter_nd_update(unit_of_word, places.values[:, None], stand_ins)
        units = tf.concat([units, [""], tf.gather(texts, lines)], 0)
    return regroup(tf.gather(split(units), unit_of_word), word_splits)


def singly(values: tf.Tensor) -> tf.RaggedTensor:
    """A row for each value."""
    splits = tf.range(tf.size(values, tf.int64) + 1)
    return tf.RaggedTensor.from_row_splits(values, splits, validate=False)


def regroup(rows: tf.RaggedTensor, splits: tf.Tensor) -> tf.RaggedTensor:
    """Joins rows `splits[i]` up to `splits[i + 1]` into row i."""
    joined = tf.gather(rows.row_splits, splits)
    return tf.RaggedTensor.from_row_splits(rows.values, joined, validate=False)


def replace_rows(rows: tf.RaggedTensor, where: tf.Tensor, new: tf.RaggedTensor) -> tf.RaggedTensor:
    """`rows`, with those of `new` in turn wherever the boolean vector `where` is true."""
    both = tf.RaggedTensor.from_row_splits(
        tf.concat([rows.values, new.values], 0),
        tf.concat([rows.row_splits, rows.row_splits[-1] + new.row_splits[1:]], 0),
        validate=False,
    )
    turn = tf.cumsum(tf.cast(where, tf.int32), exclusive=True)
    return tf.gather(both, tf.where(where, tf.size(where) + turn, tf.range(tf.size(where))))


def distinct(words: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """The places of the distinct words, and each word's number among those.

    It takes a third of the time of `tf.unique`, but a word whose slot is taken keeps its repeats.
    """
    places = tf.range(tf.size(words))
    slots = 2 * tf.size(words, tf.int64) + 1
    slot = tf.strings.to_hash_bucket_fast(words, 2**63 - 1) % slots
    first = tf.gather(tf.math.unsorted_segment_min(places, slot, slots), slot)
    first = tf.where(tf.gather(words, first) == words, first, places)
    is_first = first == places
    number = tf.cumsum(tf.cast(is_first, tf.int32), exclusive=True)
    return tf.where(is_first)[:, 0], tf.gather(number, first)

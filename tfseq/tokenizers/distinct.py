"""Numbers distinct words. It compares them as integers, since strings are slow to gather."""

from typing import NamedTuple

import tensorflow as tf

from tfseq.support.ragged import gather, where
from tfseq.tokenizers.parts import in_parts

_TEXT_BYTES_PER_SLOT = 16
_WIDEST_KEY = 64


class _Table(NamedTuple):
    """A hash table of the words so far. A word's key is its bytes, padded with zeros, as int64s.

    A slot keeps the first word that comes to it. Any other word, and one too long for a key, gets
    a new number in each call of `add`. Two different words never share a number.
    """

    # For each slot, its word's row of `keys`: row n + 1 for word n, and row 0 for none.
    rows: tf.Tensor
    keys: tf.Tensor

    @classmethod
    def empty(cls, slots: tf.Tensor, sample: tf.Tensor) -> "_Table":
        """With keys about twice as long as the mean word of the sample."""
        columns = tf.reduce_sum(tf.strings.length(sample)) // (4 * tf.size(sample) + 1) + 1
        keys = tf.zeros([1, tf.clip_by_value(columns, 1, _WIDEST_KEY // 8)], tf.int64)
        return cls(tf.zeros([slots + _WIDEST_KEY + 1], tf.int32), keys)

    def add(self, words: tf.Tensor) -> tuple["_Table", tf.Tensor, tf.Tensor]:
        """The larger table, a place in `words` for each new number, and each word's number."""
        count, lengths = tf.size(words), tf.strings.length(words)
        slots, (filled, columns) = tf.size(self.rows), tf.unstack(tf.shape(self.keys))
        keys = tf.io.decode_raw(words, tf.int64, fixed_length=8 * columns)
        fits = lengths <= 8 * columns
        hashes = tf.cast(tf.bitcast(tf.fingerprint(keys), tf.int64), tf.int32) & (2**30 - 1)
        # Words that differ only in zeros at their end share a key. Their lengths keep them in
        # different slots, since there are more slots than a key has bytes.
        slot = (hashes + lengths) % slots

        first = tf.math.unsorted_segment_min(tf.where(fits, tf.range(count), count), slot, slots)
        taken = where((first < count) & (self.rows == 0))
        new = gather(first, taken)
        end = filled + tf.size(new)
        rows = self.rows + tf.math.unsorted_segment_sum(tf.range(filled, end), taken, slots)
        known = tf.concat([self.keys, gather(keys, new)], 0)

        row = gather(rows, slot)
        rest = where(~(fits & tf.reduce_all(gather(known, row) == keys, axis=1)))
        others, which = tf.unique(gather(words, rest))
        row = tf.tensor_scatter_nd_update(row, tf.expand_dims(rest, 1), end + which)
        new = tf.concat([new, tf.math.unsorted_segment_min(rest, which, tf.size(others))], 0)
        return _Table(rows, tf.pad(known, [[0, tf.size(others)], [0, 0]])), new, row - 1


def distinct(words: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """A place of each distinct word, in no set order, and each word's number among those."""
    _, places, numbers = _Table.empty(tf.size(words), words).add(words)
    return places, numbers


def numbered_words(texts: tf.Tensor, edges: tf.Tensor) -> tuple[tf.Tensor, tf.RaggedTensor]:
    """A list of the space-separated words, with few repeats, and each text as places in it.

    Only the texts between two neighbouring `edges` are split at one time.
    """

    def add_part(part: slice, table: _Table) -> tuple:
        words, counts = _split(texts[part])
        table, new, numbers = table.add(words)
        return (gather(words, new), numbers, counts), table

    sample, _ = _split(tf.strings.substr(texts[:200], 0, 200))
    slots = tf.reduce_sum(tf.strings.length(texts) // _TEXT_BYTES_PER_SLOT + 1)
    words, numbers, counts = in_parts(
        add_part, edges, (tf.string, tf.int32, tf.int32), _Table.empty(slots, sample)
    )
    return words, tf.RaggedTensor.from_row_lengths(numbers, counts, validate=False)


def _split(texts: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """The words of all texts, and how many each text has."""
    # `tf.strings.split` uses StringSplitV2, which takes twice the time.
    words = tf.raw_ops.StringSplit(input=texts, delimiter=" ", skip_empty=True)
    line = words.indices[:, 0]
    return words.values, tf.math.unsorted_segment_sum(
        tf.ones_like(line, tf.int32), line, tf.size(texts)
    )

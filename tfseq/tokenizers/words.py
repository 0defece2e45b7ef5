"""Does the work once for each distinct word: a pool has about a tenth as many as it has words."""

import dataclasses

import tensorflow as tf


@dataclasses.dataclass(frozen=True)
class Words:
    """Lines, as rows of indices into their distinct space-separated words."""

    distinct: tf.Tensor
    lines: tf.RaggedTensor

    def spread(self, rows: tf.RaggedTensor) -> tf.RaggedTensor:
        """From a row for each distinct word to a row for each line."""
        by_word = tf.gather(rows, self.lines.values)
        splits = tf.gather(by_word.row_splits, self.lines.row_splits)
        return tf.RaggedTensor.from_row_splits(by_word.values, splits, validate=False)


def split_words(texts: tf.Tensor) -> Words:
    found = tf.raw_ops.StringSplit(input=texts, delimiter=" ", skip_empty=True)
    distinct, which = tf.unique(found.values)
    lines = tf.RaggedTensor.from_value_rowids(
        which, found.indices[:, 0], found.shape[0], validate=False
    )
    return Words(distinct, lines)

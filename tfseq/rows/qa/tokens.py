"""A pool's tokenized texts, and the way from their characters to their tokens."""

import tensorflow as tf

from tfseq.rows.base import where
from tfseq.support.ragged import row_numbers
from tfseq.tokenizers import Tokenizer


class Tokens:
    """Each distinct text is tokenized once, since a context serves several questions.

    Attributes:
      ids, starts, ends: The tokens of all distinct texts, end to end.
      first, lengths: For each of the given texts, where its tokens are among those.
    """

    def __init__(self, tokenizer: Tokenizer, texts: tf.Tensor) -> None:
        distinct, self._distinct_of = tf.unique(texts)
        ids, starts, ends = tokenizer.encode_with_offsets(distinct)
        self.ids, self.starts, self.ends = ids.values, starts.values, ends.values
        self.first, self.lengths = (
            tf.gather(tf.cast(each, tf.int32), self._distinct_of)
            for each in (ids.row_starts(), ids.row_lengths())
        )
        # A token with no characters of its own, such as a bare ▁, never begins or ends a run.
        self._visible = where(self.ends > self.starts)
        rows = row_numbers(ids)
        self._start_keys, self._end_keys = (
            tf.gather(_sortable(rows, edges), self._visible) for edges in (self.starts, self.ends)
        )

    def covering(
        self, text: tf.Tensor, start: tf.Tensor, end: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """The smallest run of a text's tokens over each span of characters, as start and stop.

        Both are 0 where a span holds no token, as when it is whitespace.
        """
        row, first = tf.gather(self._distinct_of, text), tf.gather(self.first, text)
        before = tf.searchsorted(self._end_keys, _sortable(row, start), side="right")
        through = tf.searchsorted(self._start_keys, _sortable(row, end), side="left")
        found, visible = (before < through) & (start < end), tf.pad(self._visible, [[1, 1]])
        return (
            tf.where(found, tf.gather(visible, before + 1) - first, 0),
            tf.where(found, tf.gather(visible, through) + 1 - first, 0),
        )


def _sortable(rows: tf.Tensor, characters: tf.Tensor) -> tf.Tensor:
    return tf.cast(rows, tf.int64) * 2**32 + tf.cast(characters, tf.int64)

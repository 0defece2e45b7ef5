"""A pool's tokenized texts, and the way from their characters to their tokens."""

import tensorflow as tf

from tfseq.tokenizers import Tokenizer


class Tokens:
    """Each distinct text is tokenized once, since a context serves several questions.

    Attributes:
      ids, starts, ends: The tokens of all distinct texts, end to end.
      first, lengths: By example, where its tokens are among those.
    """

    def __init__(self, tokenizer: Tokenizer, texts: tf.Tensor) -> None:
        distinct, self._text = tf.unique(texts)
        self._rows, starts, ends = tokenizer.encode_with_offsets(distinct)
        self.ids, self.starts, self.ends = self._rows.values, starts.values, ends.values
        self.first, self.lengths = (
            tf.gather(tf.cast(each, tf.int32), self._text)
            for each in (self._rows.row_starts(), self._rows.row_lengths())
        )

    def covering(
        self, example: tf.Tensor, start: tf.Tensor, end: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """The smallest run of an example's tokens over each span of characters, as start and stop.

        Both are 0 where a span holds no token, as when it is whitespace.
        """
        # A token with no characters of its own, such as a bare ▁, never begins or ends a run.
        visible = tf.cast(tf.where(self.ends > self.starts)[:, 0], tf.int32)
        texts = tf.gather(self._rows.value_rowids(), visible)
        wanted = tf.cast(tf.gather(self._text, example), tf.int64)

        def count(edges: tf.Tensor, places: tf.Tensor, side: str) -> tf.Tensor:
            known = texts * 2**32 + tf.cast(tf.gather(edges, visible), tf.int64)
            return tf.searchsorted(known, wanted * 2**32 + tf.cast(places, tf.int64), side)

        before, through = count(self.ends, start, "right"), count(self.starts, end, "left")
        found, first = (before < through) & (start < end), tf.gather(self.first, example)
        return (
            tf.where(found, tf.gather(tf.pad(visible, [[0, 1]]), before) - first, 0),
            tf.where(found, tf.gather(tf.pad(visible + 1, [[1, 0]]), through) - first, 0),
        )

"""A pool's tokenized texts, and the way from their characters to their tokens."""

import tensorflow as tf

from tfseq.corpus.questions.token_features import SIDES
from tfseq.support.ragged import Examples, row_numbers, where
from tfseq.tokenizers import Tokenizer

# By side, the columns of its ids and of each token's characters.
COLUMNS = {side: (side, f"{side}:starts", f"{side}:ends") for side in SIDES}


def tokenize_sides(tokenizer: Tokenizer, examples: Examples) -> Examples:
    """Each distinct text is tokenized once, since a context serves several questions."""
    distinct, which = tf.unique(tf.concat([examples[side] for side in SIDES], 0))
    found = tokenizer.encode_with_offsets(distinct)
    columns = {}
    for side, texts in zip(SIDES, tf.split(which, len(SIDES)), strict=True):
        edges = (tf.gather(each, texts) for each in (found[0].row_starts(), found[0].row_limits()))
        places = tf.ragged.range(*edges)
        for name, part in zip(COLUMNS[side], found, strict=True):
            columns[name] = places.with_values(tf.gather(part.values, places.values))
    return columns


class Tokens:
    """The tokens of all questions and then all contexts.

    Attributes:
      ids, starts, ends: The tokens of all texts, end to end.
      first, lengths: For each text, where its tokens are among those.
    """

    def __init__(self, examples: Examples) -> None:
        self.ids, self.starts, self.ends = (
            tf.concat([examples[name].values for name in names], 0)
            for names in zip(*COLUMNS.values(), strict=True)
        )
        lengths = tf.concat([examples[side].row_lengths() for side in SIDES], 0)
        ids = tf.RaggedTensor.from_row_lengths(self.ids, lengths, validate=False)
        self.first, self.lengths = (tf.cast(each, tf.int32) for each in (ids.row_starts(), lengths))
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
        first = tf.gather(self.first, text)
        before = tf.searchsorted(self._end_keys, _sortable(text, start), side="right")
        through = tf.searchsorted(self._start_keys, _sortable(text, end), side="left")
        found, visible = (before < through) & (start < end), tf.pad(self._visible, [[1, 1]])
        return (
            tf.where(found, tf.gather(visible, before + 1) - first, 0),
            tf.where(found, tf.gather(visible, through) + 1 - first, 0),
        )


def _sortable(rows: tf.Tensor, characters: tf.Tensor) -> tf.Tensor:
    return tf.cast(rows, tf.int64) * 2**32 + tf.cast(characters, tf.int64)

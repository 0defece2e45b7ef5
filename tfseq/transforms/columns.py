"""What the built-in transforms share: the types of options, and a column's words and hashes."""

from collections.abc import Iterable
from typing import Annotated

import pydantic
import tensorflow as tf

from tfseq.corpus.template_columns import joined_contents
from tfseq.support.ragged import Field
from tfseq.support.randomness import hashes

Probability = Annotated[float, pydantic.Field(ge=0, le=1, strict=True)]
SeveralNames = Annotated[list[str], pydantic.Field(min_length=2)]
SomeNames = Annotated[list[str], pydantic.Field(min_length=1)]


def words_of(column: Field) -> tf.RaggedTensor:
    """What stands between ASCII whitespace, in a text or in the messages of a chat.

    In a list, each entry is a word.
    """
    if column.dtype == tf.string and column.shape.rank == 3:
        column = joined_contents(column)
    return column if isinstance(column, tf.RaggedTensor) else tf.strings.split(column)


def hashes_of_words(column: Field) -> tf.Tensor:
    """`hashes`, with all runs of whitespace alike, and none at the ends."""
    if isinstance(column, tf.RaggedTensor) or column.dtype != tf.string:
        return hashes(column)
    untidy = _maybe_untidy(column)[:, None]
    tidied = tf.strings.regex_replace(tf.gather_nd(column, untidy), r"[\t-\r ]+", " ")
    return tf.tensor_scatter_nd_update(hashes(column), untidy, hashes(tf.strings.strip(tidied)))


def joint_hashes(parts: Iterable[tf.Tensor]) -> tf.Tensor:
    """One hash for those of several columns: 0 if all are empty."""
    stacked = tf.stack(list(parts), axis=1)
    return tf.where(tf.reduce_any(stacked != 0, axis=1), hashes(stacked), 0)


def _maybe_untidy(texts: tf.Tensor) -> tf.Tensor:
    """The few texts with a control character or a spare space, found faster than by a regex."""
    # With a space around each text, a space at its end shows as two in a row.
    data = tf.io.decode_raw(
        tf.strings.reduce_join(tf.pad(texts, [[1, 1]], constant_values=""), separator=" "), tf.uint8
    )
    is_low = data <= ord(" ")
    places = tf.where((is_low[:-1] & is_low[1:]) | (data[1:] < ord(" ")))[:, 0]
    ends = tf.cumsum(tf.cast(tf.strings.length(texts), tf.int64) + 1)
    return tf.unique(tf.searchsorted(ends, places, "right")).y

"""What the built-in transforms share: the types of options, and a column's words and hashes."""

from collections.abc import Iterable
from typing import Annotated

import pydantic
import tensorflow as tf

from tfseq.support.ragged import Field
from tfseq.support.randomness import hashes

Probability = Annotated[float, pydantic.Field(ge=0, le=1, strict=True)]
SeveralNames = Annotated[list[str], pydantic.Field(min_length=2)]
SomeNames = Annotated[list[str], pydantic.Field(min_length=1)]

_UNTIDY = r" \C*|\C*(?:[\t-\r]|  )\C*|\C* "


def words_of(column: Field) -> tf.RaggedTensor:
    """What stands between ASCII whitespace. In a list, each entry is a word."""
    return column if isinstance(column, tf.RaggedTensor) else tf.strings.split(column)


def hashes_of_words(column: Field) -> tf.Tensor:
    """`hashes`, with all runs of whitespace alike, and none at the ends."""
    if isinstance(column, tf.RaggedTensor) or column.dtype != tf.string:
        return hashes(column)
    # Matching costs a tenth of replacing, which few texts need.
    untidy = tf.where(tf.strings.regex_full_match(column, _UNTIDY))
    tidied = tf.strings.regex_replace(tf.gather_nd(column, untidy), r"[\t-\r ]+", " ")
    return tf.tensor_scatter_nd_update(hashes(column), untidy, hashes(tf.strings.strip(tidied)))


def joint_hashes(parts: Iterable[tf.Tensor]) -> tf.Tensor:
    """One hash for those of several columns: 0 if all are empty."""
    stacked = tf.stack(list(parts), axis=1)
    return tf.where(tf.reduce_any(stacked != 0, axis=1), hashes(stacked), 0)

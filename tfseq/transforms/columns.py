"""What the built-in transforms ask of a column: its words, and a hash of each value."""

from collections.abc import Iterable
from typing import Annotated

import pydantic
import tensorflow as tf

from tfseq.support.ragged import Field, row_numbers, row_sums
from tfseq.support.randomness import mixed

SeveralNames = Annotated[list[str], pydantic.Field(min_length=2)]
SomeNames = Annotated[list[str], pydantic.Field(min_length=1)]

_UNTIDY = r" \C*|\C*(?:[\t-\r]|  )\C*|\C* "


def words_of(column: Field) -> tf.RaggedTensor:
    """What stands between ASCII whitespace. In a list, each entry is a word."""
    return column if isinstance(column, tf.RaggedTensor) else tf.strings.split(column)


def hashes(column: Field) -> tf.Tensor:
    """An int64 for each value, equal for equal ones. An empty text or list has 0."""
    if isinstance(column, tf.RaggedTensor):
        places = tf.range(column.row_splits[-1]) - tf.gather(column.row_splits, row_numbers(column))
        return row_sums(column.with_values(mixed(hashes(column.values), places)))
    found = tf.bitcast(tf.fingerprint(column), tf.int64)
    return tf.where(column == "", tf.zeros_like(found), found) if _is_text(column) else found


def hashes_of_words(column: Field) -> tf.Tensor:
    """`hashes`, with all runs of whitespace alike, and none at the ends."""
    if not _is_text(column):
        return hashes(column)
    # Matching costs a tenth of replacing, which few texts need.
    untidy = tf.where(tf.strings.regex_full_match(column, _UNTIDY))
    tidied = tf.strings.regex_replace(tf.gather_nd(column, untidy), r"[\t-\r ]+", " ")
    return tf.tensor_scatter_nd_update(hashes(column), untidy, hashes(tf.strings.strip(tidied)))


def joint_hashes(parts: Iterable[tf.Tensor]) -> tf.Tensor:
    """One hash for those of several columns: 0 if all are empty."""
    stacked = tf.stack(list(parts), axis=1)
    return tf.where(tf.reduce_any(stacked != 0, axis=1), hashes(stacked), 0)


def _is_text(column: Field) -> bool:
    return isinstance(column, tf.Tensor) and column.dtype == tf.string

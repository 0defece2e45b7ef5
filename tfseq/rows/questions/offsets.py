"""Finds the tokens that cover a span of characters."""

import tensorflow as tf

from tfseq.support.ragged import row_numbers, where
from tfseq.tables.table import Table


def offset_columns(axis: str) -> tuple[str, str]:
    """The columns with each token's first character, and with the one after its last."""
    return f"{axis}:starts", f"{axis}:ends"


class TokenOffsets:
    """The characters of each token on one axis of a table."""

    def __init__(self, table: Table, axis: str) -> None:
        starts, ends = (table[name] for name in offset_columns(axis))
        self._first = tf.cast(starts.row_starts(), tf.int32)
        # A token with no characters of its own, such as a bare ▁, never begins or ends a run.
        self._visible, rows = where(ends.values > starts.values), row_numbers(starts)
        self._start_keys, self._end_keys = (
            tf.gather(_sortable(rows, edges.values), self._visible) for edges in (starts, ends)
        )

    def covering(
        self, example: tf.Tensor, start: tf.Tensor, end: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """The smallest run of an example's tokens over each span of characters, as start and stop.

        Both are 0 where a span holds no token, as when it is whitespace.
        """
        first = tf.gather(self._first, example)
        before = tf.searchsorted(self._end_keys, _sortable(example, start), side="right")
        through = tf.searchsorted(self._start_keys, _sortable(example, end), side="left")
        found, visible = (before < through) & (start < end), tf.pad(self._visible, [[1, 1]])
        return (
            tf.where(found, tf.gather(visible, before + 1) - first, 0),
            tf.where(found, tf.gather(visible, through) + 1 - first, 0),
        )


def _sortable(rows: tf.Tensor, characters: tf.Tensor) -> tf.Tensor:
    return tf.cast(rows, tf.int64) * 2**32 + tf.cast(characters, tf.int64)

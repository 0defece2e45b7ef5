"""`method: concatenated`: lays the examples of a pool end to end, and cuts them where rows fill."""

import dataclasses

import tensorflow as tf

from tfseq.support import order
from tfseq.support.ragged import row_numbers
from tfseq.support.randomness import PASS, mixed, random_numbers
from tfseq.tables import keys
from tfseq.tables.schema import TokenAxis
from tfseq.tables.table import Stage, Table


class CutWhereRowsFill(Stage):
    """Makes a row of each part of an example that lies in one full row, for batching to join.

    With a `seed`, the examples are shuffled first. The pieces of one stay in their order.
    """

    def __init__(self, axis: TokenAxis, seed: int | None) -> None:
        assert axis.packed_width, "the config asks for a max_length"
        self._name, self._width, self._seed = axis.name, axis.packed_width, seed
        self.axes = [dataclasses.replace(axis, limit=axis.packed_width, fills_rows=True)]

    def __call__(self, table: Table) -> Table:
        rows, width = table.rows, self._width
        if self._seed is not None:
            lots = random_numbers(
                (self._seed, order.JOIN_DRAW), mixed(table[PASS], table[keys.INDEX])
            )
            rows = rows.take(tf.argsort(tf.gather(lots, rows.example), stable=True))
        # As in packing, an empty example takes up a token's room.
        lengths = tf.cast(tf.maximum(rows.tokens[self._name].lengths, 1), tf.int64)
        begins = tf.cumsum(lengths, exclusive=True)
        met = tf.ragged.range(begins // width, (begins + lengths - 1) // width + 1)
        source = row_numbers(met)
        first = tf.cast(met.values * width - tf.gather(begins, source), tf.int32)
        rows = rows.take(source)
        tokens = rows.tokens[self._name].within(first, first + width)
        return table.with_rows(rows._replace(tokens={self._name: tokens}))

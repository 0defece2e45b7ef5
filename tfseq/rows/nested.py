"""Measures and cuts nested ids, which take up the product of their axes once they are padded."""

import dataclasses

import tensorflow as tf

from tfseq.rows.cutting import too_long
from tfseq.rows.settings import RowContext
from tfseq.support.ragged import first_of_rows, row_numbers
from tfseq.tables import keys
from tfseq.tables.rows import area, padded_axes
from tfseq.tables.schema import ColumnType, TokenAxis
from tfseq.tables.table import Stage, Table


class FitNested(Stage):
    """Holds each row of nested ids to `max_tokens`, and adds the lengths of its inner lists."""

    def __init__(self, context: RowContext, axis: TokenAxis) -> None:
        self._axis, self._counts = axis, f"{axis.name}:counts"
        # The pieces of a split are measured when the split is opened.
        self._budget = None if axis.has_parts else context.max_tokens
        limit = axis.largest_size if context.has_fixed_shapes else self._budget
        self.axes = [dataclasses.replace(axis, is_nested=True, nested_limit=limit)]
        key = keys.keys_of(axis.name).counts
        self.writes = {self._counts: ColumnType(tf.int32, 1, axis=axis.name, key=key)}

    def __call__(self, table: Table) -> Table:
        axis = self._axis
        if self._budget:
            table = self._within(table, self._budget)
        ids = table[axis.columns.ids]
        counts = ids.with_values(tf.cast(ids.values.row_lengths(), tf.int32))
        return table.with_columns({self._counts: counts})

    def _within(self, table: Table, budget: int) -> Table:
        axis, ids = self._axis, table[self._axis.columns.ids]
        outer, inner = (
            axis.pad_to or axis.packed_width,
            table.schema.columns[axis.columns.ids].pad_lists_to,
        )
        table = too_long(table, axis, area(padded_axes(ids, outer, inner)) > budget)
        if axis.overflow != "truncate":
            return table
        ids = first_of_rows(ids, axis.room) if axis.room else ids
        shapes = _fitting(padded_axes(ids, outer, inner), budget, outer)
        shapes = tf.concat([tf.minimum(shapes[:, :1], axis.room or budget), shapes[:, 1:]], 1)
        return table.with_columns({k: _cut_to(x, shapes) for k, x in table.on(axis.name).items()})


def _fitting(shapes: tf.Tensor, budget: int, outer: int | None) -> tf.Tensor:
    """The largest shapes within `budget`. Inner lists stay whole for as long as one can."""
    room = tf.fill(tf.shape(shapes)[:1], budget // (outer or 1))
    first, *inner = tf.unstack(shapes, axis=1)
    fitting = []
    for size in reversed(inner):
        fitting.append(tf.minimum(size, room))
        room //= fitting[-1]
    return tf.stack([first if outer else tf.minimum(first, room), *reversed(fitting)], 1)


def _cut_to(values: tf.RaggedTensor, shapes: tf.Tensor) -> tf.RaggedTensor:
    """Each row within its own shape. `values` may have fewer axes than that."""
    values = first_of_rows(values, tf.cast(shapes[:, 0], tf.int64))
    if not isinstance(values.values, tf.RaggedTensor):
        return values
    return values.with_values(_cut_to(values.values, tf.gather(shapes[:, 1:], row_numbers(values))))

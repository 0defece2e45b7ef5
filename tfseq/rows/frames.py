"""Frames of floats, such as those of speech. Each frame counts as a token."""

import dataclasses

import tensorflow as tf

from tfseq.rows.settings import RowContext
from tfseq.tables.schema import Schema, columns_on
from tfseq.tables.table import Stage, Table


class ShapeFrames(Stage):
    """Cuts the flat floats that a store holds into frames, and gives those their token axis."""

    phase = "ids"

    def __init__(self, context: RowContext, name: str, schema: Schema) -> None:
        self._name, self._width = name, context.settings.features[name].width
        frames = dataclasses.replace(
            schema.columns[name], width=self._width, axis=name, key=name, shown_as=name
        )
        self.reads, self.writes = [name], {columns_on(name).ids: frames}
        self.axes = [context.axis_of(name)]

    def __call__(self, table: Table) -> Table:
        flat = table[self._name]
        frames = tf.RaggedTensor.from_row_splits(
            tf.reshape(flat.values, [-1, self._width]),
            flat.row_splits // self._width,
            validate=False,
        )
        return table.with_columns({columns_on(self._name).ids: frames})

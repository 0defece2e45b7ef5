"""A list of texts in each example, such as the negatives of a query. Its rows are nested ids."""

import dataclasses

import tensorflow as tf

from tfseq.rows.cutting import ChooseRows, Frame, too_long
from tfseq.rows.settings import RowContext
from tfseq.rows.tokenizing import Tokenizing
from tfseq.support.ragged import Examples, joined, row_counts
from tfseq.tables.schema import ColumnType, Schema, TokenAxis
from tfseq.tables.table import MALFORMED, Stage, Table


class TokenizeList(Tokenizing):
    """Tokenizes each text. The token axis runs over the texts, and each holds a list of ids."""

    def __init__(self, context: RowContext, name: str) -> None:
        super().__init__(context, [name])
        (of_text,), ((self._ids, ids),) = self.axes, self.writes.items()
        self.writes = {self._ids: dataclasses.replace(ids, depth=2, pad_lists_to=of_text.pad_to)}
        self.axes = [TokenAxis(name, overflow=of_text.overflow, length_key=of_text.length_key)]

    def tokenize(self, texts: Examples) -> Examples:
        lists = texts[self.name]
        return {self._ids: lists.with_values(self.tokenizer.encode(lists.values))}

    def whole_text(self, name: str, texts: Examples) -> tf.Tensor:
        return joined(texts[name], " ")


class FrameListedTexts(Stage):
    """Holds each text of a list to the feature's length, and gives it BOS and EOS."""

    def __init__(self, context: RowContext, name: str) -> None:
        self._axis, self._training = context.axis_of(name), context.training

    def __call__(self, table: Table) -> Table:
        axis, name = self._axis, self._axis.columns.ids
        lists = table[name]
        lengths = lists.values.row_lengths()
        if self._training:
            table = table.dropping("empty", row_counts(lists, lengths == 0) > 0)
        if axis.room is not None:
            is_long = lengths + int(axis.closes) > axis.room
            table = too_long(table, axis, row_counts(lists, is_long) > 0)

        # In a table of their own, the texts are cut and framed as any others.
        schema = Schema(
            {name: ColumnType(tf.int32, 1, axis=axis.name, key=name)}, {axis.name: axis}
        )
        texts = Table(schema, {name: lists.values, MALFORMED: lengths < 0}, {})
        framed = Frame(axis.name)(ChooseRows()(texts)).rows.tokens[axis.name].gathered()
        return table.with_columns({name: lists.with_values(framed[name])})

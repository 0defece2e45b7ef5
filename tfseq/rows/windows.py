"""Cuts long texts into overlapping windows."""

import dataclasses
from typing import Literal

import tensorflow as tf

from tfseq.rows.cutting import in_parts
from tfseq.support.ragged import row_numbers, where
from tfseq.support.settings import Count, Natural, Section
from tfseq.tables import keys
from tfseq.tables.schema import ColumnType, Schema
from tfseq.tables.table import Span, Stage, Table

_NUMBER, _COUNT, _ONE, _MASK = "row:window", "row:window_count", "row:one", "row:window_mask"


class Windows(Section):
    """How a long text is cut into overlapping windows, each short enough for the model."""

    feature: str | None = None
    """The feature to cut, if there are several with tokens. Each window comes with the others."""
    length: Count = 384
    """The most ids in a window, including the question and special tokens such as `[SEP]`."""
    overlap: Natural = 128
    """The number of the text's tokens that a window shares with the one before it. Hugging Face
    calls this `stride`.
    """
    layout: Literal["flat", "stacked"] = "flat"
    """With `flat`, each window is a row of its own. With `stacked`, a row holds all windows of one
    example, so ids have the shape `[rows, windows, length]`.
    """
    pad_to_length: bool = False
    """Pad each window to `length`, and each token's list of values to `max_per_token`. By default
    they are padded to the longest in their batch.
    """


class SlideWindows(Stage):
    """Makes a row of each window over one token axis.

    A window's row may also hold the axis named `beside`, and a number of `marks` around both.
    """

    writes = {
        _NUMBER: ColumnType(tf.int32, key=keys.WINDOW),
        _COUNT: ColumnType(tf.int32, key=keys.WINDOW_COUNT),
        _ONE: ColumnType(tf.int32, total_key=keys.UPDATE_WINDOWS),
    }

    def __init__(self, name: str, windows: Windows, beside: str = "", marks: int = 0) -> None:
        self._name, self._windows, self._beside, self._marks = name, windows, beside, marks

    def __call__(self, table: Table) -> Table:
        axis, spans = table.schema.axes[self._name], table.rows.spans
        lengths = spans[self._name].stop - int(axis.closes)
        room = self._windows.length - self._marks - axis.frame_size - int(axis.closes)
        room -= spans[self._beside].stop if self._beside else 0
        numbers, span = window_spans(lengths, room, self._windows.overlap)
        if axis.closes:
            is_last = span.stop == tf.gather(lengths, row_numbers(numbers))
            span = Span(span.start, span.stop + tf.cast(is_last, tf.int32))
        rows = (table := in_parts(table, axis, numbers, span, _NUMBER, _COUNT)).rows
        return table.with_rows(
            rows._replace(columns=rows.columns | {_ONE: tf.ones_like(rows.example)})
        )


class StackWindows(Stage):
    """Makes one row of all windows of an example, once they are framed."""

    def __init__(self, name: str) -> None:
        self._name = name

    def schema_after(self, schema: Schema) -> Schema:
        columns = {_COUNT: ColumnType(tf.int32), _MASK: ColumnType(tf.bool, key=keys.WINDOW_MASK)}
        return schema.updated(
            columns, [dataclasses.replace(schema.axes[self._name], is_stacked=True)]
        )

    def __call__(self, table: Table) -> Table:
        windows = table.rows
        firsts = where(windows.columns[_NUMBER] == 0)
        stacks = tf.RaggedTensor.from_row_starts(
            tf.range(tf.size(windows.example)), tf.cast(firsts, tf.int64), validate=False
        )
        columns = windows.columns | {_MASK: tf.ones_like(windows.example, tf.bool)}
        rows = windows._replace(columns={}).take(firsts)
        rows.tokens[self._name] = windows.tokens[self._name]._replace(stacks=stacks)
        rows.columns.update({name: stacks.with_values(each) for name, each in columns.items()})
        return table.with_rows(rows)


def window_spans(
    lengths: tf.Tensor, room: tf.Tensor | int, overlap: int
) -> tuple[tf.RaggedTensor, Span]:
    """Covers each text with windows of `room` tokens, the last of which may be shorter.

    It returns the numbers of each text's windows, and the span of each. An empty text has a window
    too, and `room` may differ by text.
    """
    room = tf.broadcast_to(room, tf.shape(lengths))
    step = room - overlap
    numbers = tf.ragged.range(1 + tf.maximum(-((room - lengths) // step), 0))
    text = row_numbers(numbers)
    start = numbers.values * tf.gather(step, text)
    return numbers, Span(start, tf.minimum(start + tf.gather(room, text), tf.gather(lengths, text)))

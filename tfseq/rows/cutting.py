"""The stages that choose rows, and the tokens of each: drop, truncate, split and frame."""

from collections.abc import Mapping

import tensorflow as tf

from tfseq.support.ragged import Field, masked, row_counts, row_numbers, runs_of_equals, where
from tfseq.tables import keys
from tfseq.tables.schema import ColumnType, TokenAxis
from tfseq.tables.table import ChosenRows, Span, Stage, Table
from tfseq.tables.tokens import UNREAD, Tokens, joined_tokens
from tfseq.tokenizers.words import replace_rows, singly


class DropEmpty(Stage):
    """Drops an example in which a feature has no tokens, or only those of its template."""

    def __call__(self, table: Table) -> Table:
        for axis in table.schema.axes.values():
            table = table.dropping("empty", content_lengths(table, axis) == 0)
        return table


class FlagBlank(Stage):
    """Tells a model which rows of a feature hold nothing but its template's own tokens."""

    def __init__(self, name: str) -> None:
        self._name, self._column = name, f"{name}:is_blank"
        self.writes = {self._column: ColumnType(tf.bool, key=keys.is_blank(name))}

    def __call__(self, table: Table) -> Table:
        lengths = content_lengths(table, table.schema.axes[self._name])
        return table.with_columns({self._column: lengths == 0})


class CheckLengths(Stage):
    """Drops the examples that are too long, or notes that later stages will cut or split them."""

    def __call__(self, table: Table) -> Table:
        for axis in table.schema.axes.values():
            if axis.room is not None and axis.overflow != "windows":
                table = too_long(table, axis, table.closed_lengths(axis) > axis.room)
        return table


class DropUntrained(Stage):
    """Drops an example in which a feature with a loss mask has no token that counts."""

    def __call__(self, table: Table) -> Table:
        for axis in table.schema.axes.values():
            if (flags := table.columns.get(axis.columns.is_trained)) is not None:
                table = table.dropping("nothing_to_train_on", row_counts(flags, flags.values) == 0)
        return table


class ChooseRows(Stage):
    """Gives each kept example one row, and truncates the features that ask for it."""

    def __call__(self, table: Table) -> Table:
        example, spans = where(table.is_kept), {}
        for name, axis in table.schema.axes.items():
            lengths = tf.gather(table.closed_lengths(axis), example)
            if axis.overflow == "truncate" and axis.room is not None:
                lengths = tf.minimum(lengths, axis.room)
            spans[name] = Span(tf.zeros_like(lengths), lengths)
        return table.with_rows(ChosenRows(example, {}, spans, {}))


class SplitIntoPieces(Stage):
    """Makes a row of each consecutive piece of a text.

    A piece ends where the text is too long, if its axis asks for that, and where one row of a
    chat ends and the next begins.
    """

    def __init__(self, axis: TokenAxis, shows_numbers: bool) -> None:
        """With `shows_numbers`, a batch tells which piece of how many each row is."""
        self._axis = axis
        self.writes = {
            f"row:{key}": ColumnType(tf.int32, key=key if shows_numbers else None)
            for key in (keys.PIECE, keys.PIECE_COUNT)
        }

    def __call__(self, table: Table) -> Table:
        axis, room = self._axis, self._axis.room or 1
        wholes = self._wholes(table)
        if axis.columns.row in table.columns:
            rows = runs_of_equals(table[axis.columns.row])
            table = table.noting("split_by_turn", rows.row_lengths() > 1)
        before = tf.cumsum(wholes.values, exclusive=True)
        before -= tf.gather(tf.gather(before, wholes.row_starts()), row_numbers(wholes))
        if axis.overflow != "split":
            span = Span(before, before + wholes.values)
            return in_parts(table, axis, _numbered(wholes.row_splits), span, *self.writes)

        numbers = tf.ragged.range(tf.maximum(-(-wholes.values // room), 1))
        lengths, before = (tf.gather(x, row_numbers(numbers)) for x in (wholes.values, before))
        by_row = _numbered(tf.gather(numbers.row_splits, wholes.row_splits))
        ends_with_mark = axis.closes
        if axis.columns.ends_with_mark in table.columns:
            example = tf.gather(table.rows.example, row_numbers(by_row))
            ends_with_mark = tf.gather(table[axis.columns.ends_with_mark], example)

        def edge(number: tf.Tensor) -> tf.Tensor:
            place = number * room
            # A row of EOS alone would teach that a text may be empty, so it takes one token more.
            is_lone = (place > 0) & (place == lengths - 1) & ends_with_mark & (room > 1)
            return tf.minimum(place, lengths) - tf.cast(is_lone, tf.int32)

        span = Span(before + edge(numbers.values), before + edge(numbers.values + 1))
        return in_parts(table, axis, by_row, span, *self.writes)

    def _wholes(self, table: Table) -> tf.RaggedTensor:
        """For each chosen example, the lengths of the one or more rows that its text is."""
        if self._axis.columns.row not in table.columns:
            return singly(table.rows.spans[self._axis.name].stop)
        rows = runs_of_equals(table[self._axis.columns.row])
        lengths = rows.with_values(tf.cast(rows.values.row_lengths(), tf.int32))
        lengths = tf.gather(lengths, table.rows.example)
        is_empty = lengths.row_lengths() == 0
        return replace_rows(lengths, is_empty, singly(tf.zeros_like(where(is_empty), tf.int32)))


class Frame(Stage):
    """Puts BOS and EOS around the span that each row has of a feature."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __call__(self, table: Table) -> Table:
        axis, rows = table.schema.axes[self._name], table.rows
        columns, text = table.schema.on(axis.name), spanned_tokens(table, axis)
        ids_key = columns[axis.columns.ids].key or ""
        parts, ones = [text], tf.ones_like(rows.example)
        if axis.bos_id is not None:
            parts.insert(0, Tokens.marks({ids_key: tf.constant([axis.bos_id])}, ones))
        if axis.eos_id is not None:
            has_eos = ones
            if axis.closes:
                span = rows.spans[axis.name]
                has_eos = span.stop - span.start - text.lengths
            values = {ids_key: ones * axis.eos_id} | _values_of_eos(table, columns, text)
            places = tf.range(tf.size(ones))
            parts.append(Tokens.between(values, places, places + has_eos))
        tokens = joined_tokens(parts, {x.key: x.fill for x in columns.values() if x.key})
        return table.with_rows(rows._replace(tokens=rows.tokens | {axis.name: tokens}))


def content_lengths(table: Table, axis: TokenAxis) -> tf.Tensor:
    """How many tokens of each example are its own, and not those of a template."""
    if (flags := table.columns.get(axis.columns.is_content)) is not None:
        return row_counts(flags, flags.values)
    return tf.cast(table[axis.columns.ids].row_lengths(), tf.int32)


def too_long(table: Table, axis: TokenAxis, flags: tf.Tensor) -> Table:
    """Drops or notes these examples, as the axis's `overflow` says."""
    if axis.overflow == "drop":
        return table.dropping("too_long", flags)
    return table.noting("split" if axis.overflow == "split" else "cut", flags)


def spanned_tokens(table: Table, axis: TokenAxis) -> Tokens:
    """The tokens within each row's span, by batch key, without BOS and EOS."""
    types, fields = table.schema.columns, table.on(axis.name)
    by_key = {key: each.values for name, each in fields.items() if (key := types[name].key)}
    ids, read = table[axis.columns.ids], table.unread.get(axis.columns.ids)
    tokens = _within(ids, by_key, table.rows.example, table.rows.spans[axis.name])
    if not read:
        return tokens

    def reader(places: tf.Tensor) -> tuple[dict[str, tf.Tensor], tf.Tensor]:
        splits = tf.cast(ids.row_splits, tf.int32)
        example = tf.searchsorted(splits, places, side="right") - 1
        wanted, which = tf.unique(example)
        rows = read(wanted)
        starts = tf.gather(tf.cast(rows.row_splits, tf.int32), which)
        return dict.fromkeys(by_key, rows.values), starts + places - tf.gather(splits, example)

    return Tokens(by_key, tokens.starts + UNREAD, tokens.stops + UNREAD, reader=reader)


def in_parts(
    table: Table, axis: TokenAxis, numbers: tf.RaggedTensor, span: Span, number: str, count: str
) -> Table:
    """Makes a row of each part of a text, less those with nothing to train on.

    Args:
      table: It has a row for each text.
      axis: The one whose texts are divided.
      numbers: For each row, the numbers of its parts from 0.
      span: That of each part.
      number: The column to write with each new row's number in its example.
      count: The column to write with its example's count of rows.
    """
    if (trained := table.columns.get(axis.columns.is_trained)) is not None:
        example = tf.gather(table.rows.example, row_numbers(numbers))
        flags = {"flags": tf.cast(trained.values, tf.int32)}
        stays = _within(trained, flags, example, span).counts("flags") > 0
        # Only training drops an example. A prompt keeps its windows, and others their first piece.
        has_none = tf.gather(row_counts(trained, trained.values) == 0, example)
        stays |= has_none & ((numbers.values == 0) | (axis.overflow == "windows"))
        span = Span(*(tf.boolean_mask(each, stays) for each in span))
        numbers = tf.ragged.range(tf.cast(masked(numbers, stays).row_lengths(), tf.int32))
    row = row_numbers(numbers)
    rows = table.rows.take(row)
    counts = tf.gather(tf.cast(numbers.row_lengths(), tf.int32), row)
    columns = rows.columns | {number: numbers.values, count: counts}
    return table.with_rows(rows._replace(columns=columns, spans=rows.spans | {axis.name: span}))


def _numbered(splits: tf.Tensor) -> tf.RaggedTensor:
    """Numbers the entries of each row from 0."""
    return tf.ragged.range(tf.cast(splits[1:] - splits[:-1], tf.int32))


def _within(
    ids: tf.RaggedTensor, fields: Mapping[str, Field], example: tf.Tensor, span: Span
) -> Tokens:
    splits = tf.cast(ids.row_splits, tf.int32)
    first, end = tf.gather(splits, example), tf.gather(splits, example + 1)
    return Tokens.between(fields, first + span.start, tf.minimum(first + span.stop, end))


def _values_of_eos(
    table: Table, columns: Mapping[str, ColumnType], text: Tokens
) -> dict[str, Field]:
    values = {}
    for column in columns.values():
        if column.key and column.eos_from:
            source, fill = table[column.eos_from].values, columns[column.eos_from].fill or 0
            # An empty row has no last token.
            last = tf.where(text.lengths > 0, text.stops[:, 0], 0)
            values[column.key] = tf.gather(tf.pad(source, [[1, 0]], constant_values=fill), last)
    return values

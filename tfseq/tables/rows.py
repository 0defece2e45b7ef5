"""What the last table hands to batching: its rows by batch key, and how those are padded."""

import collections
import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import NamedTuple

import tensorflow as tf

from tfseq.errors import ConfigError
from tfseq.support.ragged import Field, row_numbers, row_sums, take
from tfseq.tables import keys
from tfseq.tables.schema import ColumnType, Schema, TokenAxis
from tfseq.tables.table import Table
from tfseq.tables.tokens import Tokens


class Rows(NamedTuple):
    """Everything here has one entry per row."""

    # By batch key, `index` and `weight` included.
    fields: dict[str, Field]
    # The int32 count of real tokens, by feature. Each gives a `<feature>_update_tokens`.
    lengths: dict[str, tf.Tensor]
    # What a row costs: a batch takes up its rows times the largest of their sizes. At least 1.
    sizes: tf.Tensor
    # Further int32 counts, each summed over the whole update and given under its own key.
    totals: Mapping[str, tf.Tensor] = {}
    # Makes further fields, for the given row numbers. A worker needs the tokens of its rows alone.
    deferred: Callable[[tf.Tensor], dict[str, Field]] | None = None
    # By feature of nested ids, the int32 `[rows, axes]` shape of each row when padded alone.
    nested: Mapping[str, tf.Tensor] = {}

    def take(self, numbers: tf.Tensor) -> dict[str, Field]:
        """All fields of these rows."""
        return take(self.fields, numbers) | (self.deferred(numbers) if self.deferred else {})

    def all_fields(self) -> dict[str, Field]:
        return self.take(tf.range(tf.size(self.sizes)))


@dataclasses.dataclass(frozen=True)
class Padding:
    """How a field is made dense. A filler row holds `value` throughout."""

    # None is the zero of the field's type.
    value: int | None = None
    # Fixed sizes of the axes after the first; None, or no entry, means the batch's longest.
    shape: tuple[int | None, ...] = ()
    # The sequence for whose every token the field has a value, if any.
    sequence: str | None = None
    # Whether the padding comes before a row's values.
    is_left: bool = False


class RowShapes(NamedTuple):
    """What batching must know of the rows before it has seen any."""

    # By batch key. Other fields are padded with zeros.
    paddings: Mapping[str, Padding]
    # No row is larger. None when only the data can tell.
    largest_size: int | None
    # By sequence, the tokens in a packed row.
    widths: Mapping[str, int] = {}
    # See `TokenAxis.fills_rows`.
    fills_rows: bool = False


def shapes_of(schema: Schema, is_packed: bool) -> RowShapes:
    """The shapes of the rows that `rows_of` makes of tables with this schema."""
    _refuse_shared_keys(schema, is_packed)
    paddings = {
        each.key: _padding(each, schema.axes.get(each.axis or ""))
        for each in schema.columns.values()
        if each.key
    }
    axes = schema.axes.values()
    paddings |= {
        each.mask_key: _padding(ColumnType(tf.bool), each) for each in axes if each.mask_key
    }
    sizes = [each.largest_size for each in axes]
    widths = {each.name: each.packed_width or 0 for each in axes}
    largest = max(filter(None, sizes)) if all(sizes) else None
    return RowShapes(paddings, largest, widths, any(each.fills_rows for each in axes))


def rows_of(table: Table) -> Rows:
    """The rows of a table whose token axes have all been framed."""
    chosen, schema = table.rows, table.schema
    fields, totals = dict[str, Field](), {}
    for name, column in schema.columns.items():
        if column.axis:
            tokens = chosen.tokens[column.axis]
            if column.total_key and column.key:
                totals[column.total_key] = tokens.summed(tokens.counts(column.key))
        elif name in chosen.columns:
            values = chosen.columns[name]
            fields |= {column.key: values} if column.key else {}
            if column.total_key:
                totals[column.total_key] = row_sums(values) if values.shape.rank > 1 else values
        elif column.key:
            fields[column.key] = tf.gather(table[name], chosen.example)

    lengths, sizes, nested = {}, [], {}
    for name, axis in schema.axes.items():
        tokens = chosen.tokens[name]
        own = tokens.lengths
        lengths[name] = tokens.summed(own)
        if axis.length_key:
            fields[axis.length_key] = (
                own if tokens.stacks is None else tokens.stacks.with_values(own)
            )
        sizes.append(_sizes(axis, tokens, lengths[name]))
        if axis.is_nested:
            ids = schema.columns[axis.columns.ids]
            found = tokens._replace(fields={"ids": tokens.fields[ids.key or ""]}).gathered()["ids"]
            outer = axis.pad_to or axis.packed_width
            nested[name] = padded_axes(found, outer, ids.pad_lists_to)
            sizes.append(area(nested[name]))

    def deferred(rows: tf.Tensor) -> dict[str, Field]:
        gathered: dict[str, Field] = {}
        for name, axis in schema.axes.items():
            own = chosen.tokens[name].gathered(rows)
            if axis.mask_key:
                ids = own[schema.columns[axis.columns.ids].key or ""]
                own[axis.mask_key] = tf.ones_like(ids, axis.mask_dtype)
            gathered |= own
        return gathered

    return Rows(fields, lengths, functools.reduce(tf.maximum, sizes), totals, deferred, nested)


def padded_axes(ids: tf.RaggedTensor, outer: int | None, inner: int | None = None) -> tf.Tensor:
    """The int32 `[rows, axes]` shape of each row of nested ids when it is padded alone.

    `outer` and `inner` are the sizes to which the first two axes are padded, if those are fixed.
    """
    axes, level, row = [tf.maximum(ids.row_lengths(), outer or 1)], ids.values, row_numbers(ids)
    while isinstance(level, tf.RaggedTensor):
        longest = tf.math.unsorted_segment_max(level.row_lengths(), row, ids.nrows())
        axes.append(tf.maximum(longest, inner or 1))
        level, row = level.values, tf.gather(row, row_numbers(level))
    return tf.cast(tf.stack(axes, 1), tf.int32)


def area(axes: tf.Tensor) -> tf.Tensor:
    """The ids in each padded row, as int32. A count past its range stays at its top."""
    exact = tf.reduce_prod(tf.cast(axes, tf.float64), 1)
    return tf.cast(tf.minimum(exact, tf.int32.max), tf.int32)


def _sizes(axis: TokenAxis, tokens: Tokens, lengths: tf.Tensor) -> tf.Tensor:
    alone = tf.maximum(lengths, axis.pad_to or 1)
    if tokens.stacks is None:
        return alone
    # Several windows count as full, so that a batch's largest row has its longest window.
    windows = tf.cast(tokens.stacks.row_lengths(), tf.int32)
    return tf.where(windows > 1, windows * axis.limit, alone)


def _padding(column: ColumnType, axis: TokenAxis | None) -> Padding:
    if axis is None:
        return Padding(column.fill)
    shape = (None,) * axis.is_stacked + (axis.pad_to,)
    shape += (column.pad_lists_to,) if column.pad_lists_to else ()
    return Padding(column.fill, shape, axis.name, axis.pads_left)


def _refuse_shared_keys(schema: Schema, is_packed: bool) -> None:
    used = [key for each in schema.columns.values() for key in (each.key, each.total_key)]
    for axis in schema.axes.values():
        own = keys.keys_of(axis.name)
        used += [axis.length_key, axis.mask_key, own.update_tokens]
        used += [own.segment_ids, own.positions] if is_packed else []
    for key, count in collections.Counter([*filter(None, used), keys.UPDATE_EXAMPLES]).items():
        if count > 1:
            raise ConfigError(
                f"Batches already use the name {key}. Rename the feature, or the field of a "
                "transform, that has it too; a corpus's `columns` can say where a feature is found."
            )

"""Holds what a transform returns against the columns that it was given."""

from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from tfseq.errors import suggest
from tfseq.support.plugins import Plugin
from tfseq.support.ragged import Examples, Field
from tfseq.transforms.base import KEEP, Columns


def checked_result(plugin: Plugin, result: Any, given: Columns, may_add: bool) -> Examples:
    """What really changes, in the columns' own types. What only the data can show is asserted."""
    if not isinstance(result, Mapping):
        raise plugin.fault(
            f"returns a {type(result).__name__}. Return a dict of the columns that change."
        )
    changes = {
        name: value for name, value in result.items() if value is not given.read.get(name, result)
    }
    for name, value in changes.items():
        if not isinstance(value, tf.Tensor | tf.RaggedTensor):
            raise plugin.fault(
                f"returns a {type(value).__name__} for {name!r}. Return a tensor with an entry "
                "for each example."
            )
        if name == "index":
            raise plugin.fault("changes 'index', which says what example this is. Leave it out.")
        if isinstance(value, tf.RaggedTensor):
            value = value.with_row_splits_dtype(tf.int64)
        if name == KEEP:
            value = _like(plugin, name, value, tf.TensorSpec([None], tf.bool))
        elif given.holds(name):
            value = _within_limits(plugin, name, value, given)
        elif not (may_add and isinstance(value, tf.RaggedTensor) and value.shape.rank == 2):
            raise plugin.fault(
                f"returns the unknown column {name!r}. {suggest(str(name), [*given, KEEP])} Only "
                "with `stage: ids` can it add a field: ragged, with a value for each token."
            )
        found, wanted = _count(value), tf.size(given["index"])
        message = f"returns {{}} entries of {name} for {{}} examples. Return one for each."
        with tf.control_dependencies([plugin.require(found == wanted, message, found, wanted)]):
            changes[name] = tf.nest.map_structure(tf.identity, value)
    return changes


def _within_limits(plugin: Plugin, name: str, value: Field, given: Columns) -> Field:
    column = given.type_of(name)
    if column.bounds and value.dtype.is_numeric:
        what = "id" if column.dtype.is_integer else "value"
        value = plugin.bounded(value, *column.bounds, f"{name} the {what} {{}}")
    value = _like(plugin, name, value, given[name])
    if not column.is_anchored:
        return value
    old, new = (tf.strings.length(each, "UTF8_CHAR") for each in (given[name], value))
    same_length = plugin.require(
        tf.reduce_all(old == new),
        f"changes the number of characters in {name}, into which answers and spans point. Replace "
        "characters one for one, or change the files.",
    )
    with tf.control_dependencies([same_length]):
        return tf.identity(value)


def _like(plugin: Plugin, name: str, value: Field, column: Any) -> Field:
    is_ragged = [isinstance(each, tf.RaggedTensor) for each in (value, column)]
    same_kind = value.dtype == column.dtype or (value.dtype.is_integer and column.dtype.is_integer)
    same_rank = value.shape.rank in (None, column.shape.rank)
    if not (same_kind and same_rank and is_ragged[0] == is_ragged[1]):
        raise plugin.fault(
            f"returns {name!r} as {_described(value)}. Return it as {_described(column)}."
        )
    if value.shape.rank is None and not is_ragged[0]:
        value = tf.ensure_shape(value, [None])
    return tf.cast(value, column.dtype)


def _described(field: Any) -> str:
    layout = "ragged" if isinstance(field, tf.RaggedTensor) else "dense"
    return f"{layout} {field.dtype.name} of rank {field.shape.rank}"


def _count(field: Field) -> tf.Tensor:
    return field.nrows(tf.int32) if isinstance(field, tf.RaggedTensor) else tf.shape(field)[0]

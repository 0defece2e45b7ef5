"""Turns the values of a user's dataset into the columns that a store would give."""

from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from tfseq.corpus.values import ValueSettings
from tfseq.errors import DataError, suggest
from tfseq.support import graphs
from tfseq.support.ragged import Field

_OF_TURN = "role", "content"


def present_features(
    spec: Any, features: Mapping[str, ValueSettings], training: bool
) -> dict[str, ValueSettings]:
    if not isinstance(spec, Mapping):
        raise DataError(
            f"The dataset's elements are {spec}. Map them to dicts with the keys {list(features)}."
        )
    for name, feature in features.items():
        if name not in spec:
            if training and name != "weight":
                raise DataError(f"The dataset has no key {name!r}. {suggest(name, spec)}")
        elif not _suits(feature, spec[name]):
            wanted = (
                "one value",
                "a value for each word",
                "a `role` and a `content` for each turn",
            )[min(feature.depth, 2)]
            wanted = "an array of integers of known rank" if feature.type == "ids" else wanted
            raise DataError(
                f"The dataset's {name!r} is {spec[name]}, but a {feature.type} feature takes "
                f"{wanted}{', a string' if feature.type == 'text' else ''}. Pass single "
                "examples, not batches."
            )
    return {name: feature for name, feature in features.items() if name in spec}


def _suits(feature: ValueSettings, spec: Any) -> bool:
    if isinstance(spec, Mapping) and feature.type == "text" and feature.depth == 2:
        return all(_suits(ValueSettings(rank=1), spec.get(key)) for key in _OF_TURN)
    if not isinstance(spec, tf.TensorSpec | tf.RaggedTensorSpec):
        return False
    if feature.type == "ids":
        return spec.dtype.is_integer and bool(spec.shape.rank)
    if feature.type in ("label", "tags") and spec.dtype.is_floating:
        return False
    is_nested_so = (spec.shape.rank or 0) == feature.depth
    return is_nested_so and (feature.type != "text" or spec.dtype == tf.string)


def batchable(feature: ValueSettings, value: Field) -> Field:
    """An example's value in a form that `Dataset.batch` can stack, whatever its length."""
    if isinstance(value, Mapping):
        value = tf.stack([value[key] for key in _OF_TURN], axis=1)
    if not feature.depth:
        return tf.ensure_shape(value, [])
    if isinstance(value, tf.RaggedTensor):
        return value.with_row_splits_dtype(tf.int64)[None]
    return tf.RaggedTensor.from_tensor(value[None], ragged_rank=value.shape.rank)


def pool_column(name: str, feature: ValueSettings | None, values: Field) -> Field:
    """A pool's values as the block store would give them."""
    values = values.merge_dims(1, 2) if isinstance(values, tf.RaggedTensor) else values
    return values if feature is None else converted(name, feature, values)


def converted(name: str, feature: ValueSettings, values: Field) -> Field:
    """Checks a column, and turns names and numbers in strings into the feature's own type."""
    if feature.type == "text":
        return values
    if isinstance(values, tf.RaggedTensor):
        return values.with_flat_values(converted(name, feature, values.flat_values))
    if feature.type == "number":
        numbers = tf.strings.to_number(values) if values.dtype == tf.string else values
        return in_bounds(name, feature, numbers)
    if values.dtype != tf.string:
        return in_bounds(name, feature, values)
    if not feature.names:
        return in_bounds(name, feature, tf.strings.to_number(values, tf.int64))
    message = f"features.{name}.names lacks {{}}, which the dataset holds. Add it."
    return graphs.places_among(values, feature.names, message)


def in_bounds(name: str, feature: ValueSettings, values: Field) -> Field:
    lowest, highest = feature.bounds(name)
    if feature.type == "number":
        rule = f"its numbers are finite{' and 0 or more' * (lowest == 0)}. Correct the data."
    else:
        rule = f"its ids go from 0 to {highest}. Correct the data, or its embedding_rows or names."
    message = f"In the dataset, {name} holds {{}}, but {rule}"
    checked = graphs.bounded(values, lowest, highest, message)
    return tf.cast(checked, tf.float32 if feature.type == "number" else tf.int32)

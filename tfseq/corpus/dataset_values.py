"""Turns the values of a user's dataset into the columns that a store would give."""

import unicodedata
from collections.abc import Collection, Mapping
from typing import Any

import tensorflow as tf

from tfseq.corpus.chats.messages import CALL_KEYS, REASONING_KEYS, TRAINING_KEYS, USER_ROLES
from tfseq.corpus.labels import NO_LABEL
from tfseq.corpus.template_columns import UNTRAINED, is_chat
from tfseq.corpus.values import ValueSettings, WordList, converter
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
            if training and name != "weight" and feature.default is None:
                raise DataError(f"The dataset has no key {name!r}. {suggest(name, spec)}")
        elif not _suits(feature, spec[name]):
            wanted = (
                "one value",
                "a value for each word",
                "a `role` and a `content` for each turn",
            )[min(feature.depth, 2)]
            wanted = "a list" if feature.rank == 1 and not isinstance(feature, WordList) else wanted
            wanted = {
                "ids": "an array of integers of known rank",
                "frames": f"floats of the shape [None, {feature.width}]",
            }.get(feature.type, wanted)
            raise DataError(
                f"The dataset's {name!r} is {spec[name]}, but a {feature.type} feature takes "
                f"{wanted}{', a string' if feature.type == 'text' else ''}. Pass single "
                "examples, not batches."
            )
    return {k: each for k, each in features.items() if k in spec or each.default is not None}


def _suits(feature: ValueSettings, spec: Any) -> bool:
    if isinstance(spec, Mapping) and feature.type == "text" and feature.depth == 2:
        return all(_suits(ValueSettings(rank=1), spec.get(key)) for key in _OF_TURN)
    if not isinstance(spec, tf.TensorSpec | tf.RaggedTensorSpec):
        return False
    if feature.type == "ids":
        return spec.dtype.is_integer and bool(spec.shape.rank)
    if feature.type == "frames":
        return spec.dtype.is_floating and spec.shape.is_compatible_with([None, feature.width])
    if feature.type in ("label", "tags") and spec.dtype.is_floating:
        return False
    is_nested_so = (spec.shape.rank or 0) == feature.depth
    return is_nested_so and (feature.type != "text" or spec.dtype == tf.string)


def batchable(name: str, feature: ValueSettings, example: Mapping[str, Any]) -> Field:
    """An example's value in a form that `Dataset.batch` can stack, whatever its length."""
    if name not in example:
        dtype = tf.as_dtype(kind) if (kind := feature.column(name).kind) != "text" else tf.string
        example = {name: tf.constant(converter(name, feature)(feature.default), dtype)}
        if feature.names:
            example[name] = tf.gather(feature.names, example[name])
    value = _whole_chat(name, example) if is_chat(feature) else example[name]
    if feature.type == "frames":
        value = tf.reshape(tf.ensure_shape(value, [None, feature.width]), [-1])
    if not feature.depth:
        return tf.ensure_shape(value, [])
    if isinstance(value, tf.RaggedTensor):
        return value.with_row_splits_dtype(tf.int64)[None]
    return tf.RaggedTensor.from_tensor(value[None], ragged_rank=value.shape.rank)


def _whole_chat(name: str, example: Mapping[str, Any]) -> tf.Tensor:
    """The `[turns, 2]` roles and contents of a chat, after its example's system and prompt."""
    turns, prompt = _turns(name, example[name]), example.get("prompt") if name != "prompt" else None
    if isinstance(prompt, Mapping):
        before = _turns("prompt", prompt)
        start = turns[: tf.shape(before)[0]]
        is_there = tf.reduce_all(tf.fingerprint(start[None]) == tf.fingerprint(before[None]))
        turns = tf.concat([before[: tf.where(is_there, 0, tf.shape(before)[0])], turns], 0)
    elif prompt is not None:
        lacks_user = ~tf.reduce_any(turns[:, :1] == USER_ROLES)
        turns = _inserted(turns, "user", prompt, lacks_user)
    if "system" in example:
        turns = _inserted(turns, "system", example["system"], ~_has_system(turns))
    with tf.control_dependencies(_refusals(example, ("tools", "functions"), "An example")):
        return tf.identity(turns)


def _turns(name: str, chat: Any) -> tf.Tensor:
    if not isinstance(chat, Mapping):
        return chat.to_tensor() if isinstance(chat, tf.RaggedTensor) else chat
    role, content = (chat[key] for key in _OF_TURN)
    for key in sorted(chat.keys() & {*TRAINING_KEYS}):
        role = tf.where(tf.cast(chat[key], tf.bool), role, chat["role"] + UNTRAINED)
    unshown = (*CALL_KEYS, *REASONING_KEYS)
    with tf.control_dependencies(_refusals(chat, unshown, f"A message in {name}")):
        return tf.stack([role, content], axis=1)


def _has_system(turns: tf.Tensor) -> tf.Tensor:
    return tf.reduce_any(turns[:1, 0] == "system")


def _inserted(turns: tf.Tensor, role: str, content: tf.Tensor, is_wanted: tf.Tensor) -> tf.Tensor:
    """With one more turn, after any system message, if it is wanted and has a content."""
    count = tf.cast(is_wanted & (tf.strings.strip(content) != ""), tf.int32)
    start = tf.cast(_has_system(turns), tf.int32)
    return tf.concat([turns[:start], tf.stack([role, content])[None][:count], turns[start:]], 0)


def _refusals(held: Mapping[str, Any], keys: Collection[str], owner: str) -> list[Any]:
    """Checks that these keys, which only the reader of files can show, hold no text."""
    return [
        graphs.require(
            tf.reduce_all(tf.strings.regex_full_match(texts, r"\s*(\[\]|null)?\s*")),
            f"{owner} has {key}, which a dataset of your own cannot show. Use make_input_fn with "
            "`template: model`, or write that into a message's content.",
        )
        for key in keys
        for texts in tf.nest.flatten(held.get(key, ()), expand_composites=True)
        if texts.dtype == tf.string
    ]


def pool_column(name: str, feature: ValueSettings | None, values: Field, mode: str) -> Field:
    """A pool's values as the block store would give them."""
    values = values.merge_dims(1, 2) if isinstance(values, tf.RaggedTensor) else values
    return values if feature is None else converted(name, feature, values, mode == "infer")


def converted(name: str, feature: ValueSettings, values: Field, is_inference: bool) -> Field:
    """Checks a column, and turns names and numbers in strings into the feature's own type."""
    if feature.type == "text":
        return values
    if isinstance(values, tf.RaggedTensor):
        return values.with_flat_values(converted(name, feature, values.flat_values, is_inference))
    if feature.type in ("number", "frames"):
        numbers = tf.strings.to_number(values) if values.dtype == tf.string else values
        return in_bounds(name, feature, numbers)
    if feature.type == "ids" or not (feature.ignore or (is_inference and feature.is_answer)):
        return _ids(name, feature, values)
    texts = values if values.dtype == tf.string else tf.strings.as_string(values)
    is_missing = tf.reduce_any(texts[:, None] == tf.constant(feature.ignore, tf.string), 1)
    if is_inference:
        is_listed = tf.reduce_any(texts[:, None] == tf.constant(feature.names or (), tf.string), 1)
        is_missing |= tf.strings.regex_full_match(texts, r"(-\d+)?") & ~is_listed
    ids = _ids(name, feature, tf.boolean_mask(values, ~is_missing))
    missing = tf.fill(tf.shape(values), NO_LABEL)
    return tf.tensor_scatter_nd_update(missing, tf.where(~is_missing), ids)


def _ids(name: str, feature: ValueSettings, values: tf.Tensor) -> tf.Tensor:
    if values.dtype != tf.string:
        return in_bounds(name, feature, values)
    if not feature.names:
        return in_bounds(name, feature, tf.strings.to_number(values, tf.int64))
    message = f"features.{name}.names lacks {{}}, which the dataset holds. Add it."
    spellings = {
        unicodedata.normalize(form, each): id_
        for form in ("NFC", "NFD")
        for id_, each in enumerate(feature.names)
    } | {each: id_ for id_, each in enumerate(feature.names)}
    return tf.gather([*spellings.values()], graphs.places_among(values, [*spellings], message))


def in_bounds(name: str, feature: ValueSettings, values: Field) -> Field:
    lowest, highest = feature.bounds(name)
    holds_floats = feature.type in ("number", "frames")
    if holds_floats:
        rule = f"its numbers are finite{' and 0 or more' * (lowest == 0)}. Correct the data."
    else:
        rule = f"its ids go from 0 to {highest}. Correct the data, or its embedding_rows or names."
    message = f"In the dataset, {name} holds {{}}, but {rule}"
    checked = graphs.bounded(values, lowest, highest, message)
    return tf.cast(checked, tf.float32 if holds_floats else tf.int32)

"""Texts as flat vectors of code points, and the Unicode tables that classify them."""

import functools
import importlib.resources
import json
from typing import Any

import tensorflow as tf


@functools.cache
def unicode_tables(name: str) -> dict[str, Any]:
    """What tools/unicode_tables.py wrote. Python's own tables change with its version."""
    return json.loads(importlib.resources.files(__package__).joinpath(f"{name}.json").read_bytes())


def look_up(ranges: dict[str, list[int]], characters: tf.Tensor) -> tf.Tensor:
    """Each character's value, in a table of ascending `starts` and their `values`."""
    ends = tf.constant(ranges["starts"][1:])
    return tf.gather(ranges["values"], tf.searchsorted(ends, characters, side="right"))


def code_points(texts: tf.Tensor) -> tf.RaggedTensor:
    """Invalid UTF-8 becomes U+FFFD."""
    return tf.strings.unicode_decode(texts, "UTF-8")


def previous(values: tf.Tensor, first: Any) -> tf.Tensor:
    return tf.concat([[first], values], 0)[:-1]


def following(values: tf.Tensor, last: Any) -> tf.Tensor:
    return tf.concat([values, [last]], 0)[1:]


def running_count(flags: tf.Tensor) -> tf.Tensor:
    """For each place from 0 to the end, how many flags before it are true."""
    return tf.concat([[0], tf.cumsum(tf.cast(flags, tf.int64))], 0)

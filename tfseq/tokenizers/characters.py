"""Texts as flat vectors of code points, and the Unicode tables that classify them."""

import functools
import importlib.resources
import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfseq.support.ragged import gather, joined
from tfseq.tokenizers.words import replace_rows, singly


@functools.cache
def unicode_tables(name: str) -> dict[str, Any]:
    """What tools/unicode_tables.py wrote. Python's own tables change with its version."""
    return json.loads(importlib.resources.files(__package__).joinpath(f"{name}.json").read_bytes())


def look_up(ranges: Mapping[str, list[int]], characters: tf.Tensor) -> tf.Tensor:
    """Each character's value, in a table of ascending `starts` and their `values`."""
    starts, values = (np.array(ranges[key], np.int32) for key in ("starts", "values"))
    # Indexing is many times faster than searching, but all of Unicode would bloat an export.
    dense = values[np.searchsorted(starts[1:], np.arange(0x1000), side="right")]
    found = gather(dense, tf.minimum(characters, len(dense) - 1))
    far = tf.where(characters >= len(dense))
    place = tf.searchsorted(starts[1:], tf.gather_nd(characters, far), side="right")
    return tf.tensor_scatter_nd_update(found, far, gather(values, place))


def substitute(
    characters: tf.Tensor, table: Mapping[str, str], where: Any = True
) -> tf.RaggedTensor:
    """A row for each character: what the table has for it, or else itself."""
    keys = sorted(table)
    places = {ord(key): place for place, key in enumerate(keys)}
    ranges = {0: -1} | {code + 1: -1 for code in places} | places
    starts = sorted(ranges)
    place = look_up({"starts": starts, "values": [ranges[start] for start in starts]}, characters)
    return rewrite(characters, tf.where(where, place, -1), [table[key] for key in keys])


def rewrite(characters: tf.Tensor, choices: tf.Tensor, texts: Sequence[str]) -> tf.RaggedTensor:
    """A row for each character: the text of its choice, or itself where that is negative."""
    substitutes = tf.RaggedTensor.from_row_splits(
        code_points("".join(texts)), np.cumsum([0, *map(len, texts)]), validate=False
    )
    changes = choices >= 0
    new = gather(substitutes, tf.boolean_mask(choices, changes))
    return replace_rows(singly(characters), changes, new)


def as_strings(rows: tf.RaggedTensor) -> tf.Tensor:
    """Each row of code points as a string."""
    if _encodes_noncharacters():
        return tf.strings.unicode_encode(rows, "UTF-8")
    codes = [*range(0xFDD0, 0xFDF0), *(2**16 * n - back for n in range(1, 18) for back in (2, 1))]
    place = tf.minimum(tf.searchsorted(codes, rows.values), len(codes) - 1)
    is_noncharacter = gather(codes, place) == rows.values

    def one_by_one() -> tf.Tensor:
        usual = tf.strings.unicode_encode(singly(rows.values), "UTF-8")
        each = tf.where(is_noncharacter, gather(list(map(chr, codes)), place), usual)
        return joined(rows.with_values(each), "")

    return tf.cond(
        tf.reduce_any(is_noncharacter), one_by_one, lambda: tf.strings.unicode_encode(rows, "UTF-8")
    )


@functools.cache
def _encodes_noncharacters() -> bool:
    """TensorFlow 2.19 writes U+FFFD in their place, which would change ids."""
    with tf.init_scope():
        return tf.strings.unicode_encode([0xFFFF], "UTF-8").numpy().decode() == "\uffff"


def code_points(text: str) -> np.ndarray:
    return np.frombuffer(text.encode("utf-32-le"), "<i4")


def previous(values: tf.Tensor, first: Any) -> tf.Tensor:
    return tf.concat([[first], values], 0)[:-1]


def following(values: tf.Tensor, last: Any) -> tf.Tensor:
    return tf.concat([values, [last]], 0)[1:]


def running_count(flags: tf.Tensor) -> tf.Tensor:
    """For each place from 0 to the end, how many flags before it are true."""
    return tf.concat([[0], tf.cumsum(tf.cast(flags, tf.int64))], 0)


def carry_forward(values: tf.Tensor, where: tf.Tensor) -> tf.Tensor:
    """The value at the latest place where `where` is true, which it must be at the first."""
    return gather(tf.boolean_mask(values, where), tf.cumsum(tf.cast(where, tf.int32)) - 1)

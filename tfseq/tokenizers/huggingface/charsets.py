"""Sets of characters, as arrays with a flag for each code point."""

import functools
from collections.abc import Iterable

import numpy as np
import tensorflow as tf

from tfseq.tokenizers.characters import code_points, look_up, unicode_tables

CODE_POINTS = 0x110000


@functools.cache
def named(name: str) -> np.ndarray:
    """One of the reference's own sets, or a general category such as Lu or L. Do not change it."""
    sets = unicode_tables("huggingface")["sets"]
    if len(name) == 1 and (members := [each for each in sets if each[0] == name.upper()]):
        return functools.reduce(np.logical_or, map(named, members))
    runs = np.diff([0, *sets[name], CODE_POINTS])
    return np.repeat(np.arange(len(runs)) % 2 == 1, runs)


def of(characters: Iterable[str]) -> np.ndarray:
    found = np.zeros(CODE_POINTS, bool)
    found[code_points("".join(characters))] = True
    return found


def as_ranges(values: np.ndarray) -> dict[str, list[int]]:
    """A value for each code point, in the form that `look_up` takes."""
    starts = np.concatenate([[0], np.flatnonzero(values[1:] != values[:-1]) + 1])
    return {"starts": starts.tolist(), "values": values[starts].tolist()}


def holds(members: np.ndarray, codes: tf.Tensor) -> tf.Tensor:
    return look_up(as_ranges(members), codes) > 0


def escaped(text: str) -> str:
    """A pattern for just this text, in RE2's syntax and in the reference's."""
    return "".join(rf"\x{{{ord(each):x}}}" for each in text)

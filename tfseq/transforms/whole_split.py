"""Filters that must see a whole split, and so find their examples once, before the first pool."""

import abc
import hashlib
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from tfseq.transforms.base import KEEP, Columns
from tfseq.transforms.random import Random

# Gives a tensor with a row for each example.
Measure = Callable[[Columns], tf.Tensor]
# Gives, run by run, what a function makes of all that `eval` and `infer` hold.
HeldOut = Callable[[Callable[[Columns], Any]], Iterator[Any]]
Fault = Callable[[str], Exception]


class SplitFilter(abc.ABC):
    """In the graph, it only looks up a bit for each example."""

    # Whether what it finds depends on `eval` and `infer`, or on the tokenizers.
    reads_held_out = False
    tokenizes = False
    needs_split = True

    @abc.abstractmethod
    def measurer(self, held_out: HeldOut, fault: Fault) -> Measure:
        """What it needs to know of each example, as the files hold it."""

    def judge(self, measures: np.ndarray) -> np.ndarray:
        """Whether to drop each example, given the measures of all but the malformed ones."""
        return measures

    def remember(self, bits: bytes) -> None:
        """Takes what `judge` gave for all indices, packed with the lowest bit first."""
        self._bits = tf.constant(np.frombuffer(bits, np.uint8))

    def digest_of(self, start: int, stop: int) -> str:
        """A hash of which of these examples it drops."""
        bits = np.unpackbits(self._bits.numpy()[start // 8 : stop // 8 + 1], bitorder="little")
        return hashlib.sha256(np.packbits(bits[start % 8 :][: stop - start]).data).hexdigest()

    def __call__(self, examples: Columns, _: Random) -> dict[str, tf.Tensor]:
        index = examples["index"]
        byte, place = tf.gather(self._bits, index // 8), tf.cast(index % 8, tf.uint8)
        return {KEEP: tf.bitwise.bitwise_and(tf.bitwise.right_shift(byte, place), 1) == 0}

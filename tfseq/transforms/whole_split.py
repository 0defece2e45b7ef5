"""Filters that must see a whole split, and so find their examples once, before the first pool."""

import abc
from collections.abc import Callable, Iterator, Mapping
from typing import Protocol

import numpy as np
import tensorflow as tf

from tfseq.transforms.base import KEEP, Columns
from tfseq.transforms.random import Random

# Gives a tensor with a row for each example.
Measure = Callable[[Columns], tf.Tensor]


class WholeSplit(Protocol):
    """The examples that a filter is for, as the files hold them."""

    def measured(self, measure: Measure) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Run by run, the places of the examples that are not malformed, and their measures."""

    def held_out(self, measure: Callable[[Columns], Mapping[str, tf.Tensor]]) -> Iterator[Mapping]:
        """Run by run, the measures of all that `eval` and `infer` hold."""

    def fault(self, message: str) -> Exception: ...

    def __len__(self) -> int: ...


class SplitFilter(abc.ABC):
    """In the graph, it only looks up a bit for each example."""

    # Whether what it finds depends on `eval` and `infer`, or on the tokenizers.
    reads_held_out = False
    tokenizes = False
    needs_split = True

    @abc.abstractmethod
    def find(self, split: WholeSplit) -> np.ndarray:
        """For each example, whether to drop it."""

    def remember(self, bits: bytes) -> None:
        """Takes what `find` gave for all indices, packed with the lowest bit first."""
        self._bits = tf.constant(np.frombuffer(bits, np.uint8))

    def __call__(self, examples: Columns, _: Random) -> dict[str, tf.Tensor]:
        index = examples["index"]
        byte, place = tf.gather(self._bits, index // 8), tf.cast(index % 8, tf.uint8)
        return {KEEP: tf.bitwise.bitwise_and(tf.bitwise.right_shift(byte, place), 1) == 0}

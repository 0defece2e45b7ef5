"""The filter `duplicates`."""

import numpy as np
import tensorflow as tf

from tfseq.support.randomness import hashes
from tfseq.transforms.base import Columns
from tfseq.transforms.columns import SomeNames, joint_hashes
from tfseq.transforms.whole_split import SplitFilter, WholeSplit


class Duplicates(SplitFilter):
    """Of the examples that are equal in these features, by default in all, keeps the first."""

    def __init__(self, features: SomeNames | None = None) -> None:
        self._features = features

    def find(self, split: WholeSplit) -> np.ndarray:
        def measure(examples: Columns) -> tf.Tensor:
            return joint_hashes(hashes(examples[name]) for name in self._features or examples.held)

        # A malformed example keeps its own number, and so equals no other.
        found = np.arange(1, len(split) + 1)
        for places, values in split.measured(measure):
            found[places] = values
        return repeats(found)


def repeats(values: np.ndarray) -> np.ndarray:
    """Whether each value has come before. To save memory, it sorts them in place."""
    order = np.argsort(values, stable=True)
    values.sort()
    is_repeat = np.zeros(len(values), bool)
    is_repeat[order[1:]] = values[1:] == values[:-1]
    return is_repeat

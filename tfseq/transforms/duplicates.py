"""The filter `duplicates`."""

import numpy as np
import tensorflow as tf

from tfseq.support.randomness import hashes
from tfseq.transforms.base import Columns
from tfseq.transforms.columns import SomeNames, joint_hashes
from tfseq.transforms.whole_split import Fault, HeldOut, Measure, SplitFilter


class Duplicates(SplitFilter):
    """Of the examples that are equal in these features, by default in all, keeps the first."""

    def __init__(self, features: SomeNames | None = None) -> None:
        self._features = features

    def measurer(self, held_out: HeldOut, fault: Fault) -> Measure:
        def measure(examples: Columns) -> tf.Tensor:
            # One text under two language tags is two examples.
            names = self._features or [*examples.held, *examples.constants]
            return joint_hashes(hashes(examples[name]) for name in names)

        return measure

    def judge(self, measures: np.ndarray) -> np.ndarray:
        return repeats(measures)


def repeats(values: np.ndarray) -> np.ndarray:
    """Whether each value has come before. To save memory, it sorts them in place."""
    order = np.argsort(values, stable=True)
    values.sort()
    is_repeat = np.zeros(len(values), bool)
    is_repeat[order[1:]] = values[1:] == values[:-1]
    return is_repeat

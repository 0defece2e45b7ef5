"""The filter `length_ratio`."""

from typing import Annotated, Literal

import numpy as np
import pydantic
import tensorflow as tf

from tfseq.transforms.base import KEEP, Columns
from tfseq.transforms.columns import SeveralNames, words_of
from tfseq.transforms.random import Random
from tfseq.transforms.whole_split import Fault, HeldOut, Measure, SplitFilter

# Added to both counts of tokens, so that one against four is no suspect.
SMOOTHING = 2


class LengthRatio(SplitFilter):
    """Drops the examples whose longest text has over `max` times the words of the shortest.

    With `unit: tokens`, it drops the pairs whose ratio is over `max` times off the median.
    """

    def __init__(
        self,
        max: Annotated[float, pydantic.Field(ge=1, allow_inf_nan=False, strict=True)],
        unit: Literal["words", "tokens"] = "words",
        features: SeveralNames | None = None,
    ) -> None:
        self._most, self._features = max, features
        self.needs_split = self.tokenizes = unit == "tokens"

    def __call__(self, examples: Columns, random: Random) -> dict[str, tf.Tensor]:
        if self.needs_split:
            return super().__call__(examples, random)
        names = examples.texts(self._features, least=2)
        counts = [words_of(examples[name]).row_lengths() for name in names]
        # Two empty texts give NaN, and are left to be dropped as empty.
        return {KEEP: ~(tf.reduce_max(counts, 0) / tf.reduce_min(counts, 0) > self._most)}

    def measurer(self, held_out: HeldOut, fault: Fault) -> Measure:
        def measure(examples: Columns) -> tf.Tensor:
            names = examples.texts(self._features, least=2)
            if len(names) > 2:
                raise fault(
                    f"counts the tokens of two texts, but found {', '.join(names)}. Name two as "
                    "its `features`."
                )
            tokenizers = examples.tokenizers
            ids = [
                tokenizers[name].encode(examples[name]) if name in tokenizers else examples[name]
                for name in names
            ]
            return tf.cast(tf.stack([each.row_lengths() for each in ids], axis=1), tf.int32)

        return measure

    def judge(self, measures: np.ndarray) -> np.ndarray:
        return times_off(*measures.T) > self._most


def times_off(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """How many times each pair's ratio of lengths is off the median; 1 where a side is empty."""
    is_whole = (first > 0) & (second > 0)
    if not is_whole.any():
        return np.ones(len(first))
    left, right = first + float(SMOOTHING), second + float(SMOOTHING)
    ratios = (left / right)[is_whole]
    middle = len(ratios) // 2
    usual = np.argmax(is_whole & (left / right == np.partition(ratios, middle)[middle]))
    # Products of whole numbers are exact, so a pair that is just at the limit stays.
    left, right = left * right[usual], right * left[usual]
    return np.where(is_whole, np.maximum(left, right) / np.minimum(left, right), 1)

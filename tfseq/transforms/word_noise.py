"""The transform `word_noise`, after Lample et al. 2018 and Edunov et al. 2018."""

from typing import Annotated

import pydantic
import tensorflow as tf

from tfseq.support.ragged import joined, masked, row_numbers, row_sums
from tfseq.support.settings import BadSetting, Natural
from tfseq.transforms.base import Columns
from tfseq.transforms.columns import Probability
from tfseq.transforms.random import Random


class WordNoise:
    """Drops words, blanks words, and moves each by up to `shuffle` places, in that order."""

    def __init__(
        self,
        feature: str,
        drop: Probability = 0,
        blank: Probability = 0,
        shuffle: Natural = 0,
        filler: Annotated[str, pydantic.Field(min_length=1)] = "_",
    ) -> None:
        self._feature, self._filler = feature, filler
        self._drop, self._blank, self._shuffle = drop, blank, shuffle

    @staticmethod
    def check_options(options: dict) -> None:
        if not options.keys() & {"drop", "blank", "shuffle"}:
            raise BadSetting(["type"], "word_noise does nothing. Give it drop, blank or shuffle.")

    def __call__(self, examples: Columns, random: Random) -> dict[str, tf.Tensor]:
        texts = examples[self._feature]
        if texts.dtype != tf.string or texts.shape.rank != 1 or self._feature in examples.anchored:
            raise examples.fault(
                f"needs a plain text, but {self._feature} holds ids, a label, or words that tags "
                "or answers point to. Name another feature."
            )
        words = before = tf.strings.split(texts)
        if self._drop:
            draws, row = random.uniform(words).values, row_numbers(words)
            # The word with the highest draw stays in any case, so that no text is lost.
            highest = tf.math.unsorted_segment_max(draws, row, words.nrows())
            words = masked(words, (draws >= self._drop) | (draws == tf.gather(highest, row)))
        kept = words
        if self._blank:
            is_blank = random.uniform(words).values < self._blank
            words = words.with_values(tf.where(is_blank, self._filler, words.values))
        if self._shuffle:
            words = _shuffled(words, random.uniform(words).values, self._shuffle)
        # A text whose words are the same keeps its own whitespace.
        changes = row_sums(words.with_values(tf.cast(words.values != kept.values, tf.int64)))
        is_same = (changes == 0) & (words.row_lengths() == before.row_lengths())
        return {self._feature: tf.where(is_same, texts, joined(words, " "))}


def _shuffled(words: tf.RaggedTensor, draws: tf.Tensor, distance: int) -> tf.RaggedTensor:
    """Sorts by place plus a draw below `distance + 1`, in whole numbers, which do not round."""
    distance, steps = min(distance, 2**16), 2**12
    places = tf.range(words.row_splits[-1]) + row_numbers(words) * (distance + 1)
    keys = places * steps + tf.cast(draws * steps, tf.int64) * (distance + 1)
    return words.with_values(tf.gather(words.values, tf.argsort(keys, stable=True)))

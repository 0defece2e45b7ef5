"""The transform `case_noise`."""

import tensorflow as tf

from tfseq.support.ragged import Field, joined, row_numbers
from tfseq.support.settings import BadSetting
from tfseq.transforms.base import Columns
from tfseq.transforms.columns import Probability, SomeNames
from tfseq.transforms.random import Random


class CaseNoise:
    """Puts these shares of the examples into each case. Several features get the same one."""

    def __init__(
        self,
        feature: str | SomeNames,
        upper: Probability = 0,
        lower: Probability = 0,
        title: Probability = 0,
    ) -> None:
        self._names = [feature] if isinstance(feature, str) else feature
        self._shares = {_upper: upper, _lower: lower, _title: title}

    @staticmethod
    def check_options(options: dict) -> None:
        shares = [options[key] for key in ("upper", "lower", "title") if key in options]
        if not shares or round(sum(shares), 9) > 1:
            raise BadSetting(
                ["type"], "case_noise needs upper, lower or title: shares that add up to 1 at most."
            )

    def __call__(self, examples: Columns, random: Random) -> dict[str, Field]:
        draws = random.uniform(examples["index"])
        changes = {}
        for name in self._names:
            column = examples[name]
            if column.dtype != tf.string or name in examples.anchored:
                raise examples.fault(
                    f"needs a text whose length may change, as from ß to SS, but {name} is none. "
                    "Name another feature."
                )
            if isinstance(column, tf.RaggedTensor):
                own = tf.gather(draws, row_numbers(column.merge_dims(1, -1)))
                changes[name] = column.with_flat_values(self._recased(column.flat_values, own))
            else:
                changes[name] = self._recased(column, draws)
        return changes

    def _recased(self, texts: tf.Tensor, draws: tf.Tensor) -> tf.Tensor:
        start = 0.0
        for change, share in self._shares.items():
            if share:
                chosen = tf.where((draws >= start) & (draws < start + share))
                texts = tf.tensor_scatter_nd_update(
                    texts, chosen, change(tf.gather_nd(texts, chosen))
                )
            start += share
        return texts


def _upper(texts: tf.Tensor) -> tf.Tensor:
    return tf.strings.upper(texts, "utf-8")


def _lower(texts: tf.Tensor) -> tf.Tensor:
    return tf.strings.lower(texts, "utf-8")


def _title(texts: tf.Tensor) -> tf.Tensor:
    """Each word's first character becomes a capital, and the others stay as they are."""
    words = tf.strings.split(texts, " ")
    first = tf.strings.substr(words.values, 0, 1, "UTF8_CHAR")
    rest = tf.strings.substr(
        words.values, tf.strings.length(first), tf.strings.length(words.values)
    )
    return joined(words.with_values(_upper(first) + rest), " ")

"""The filter `threshold`."""

from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from tfseq.support.settings import BadSetting
from tfseq.transforms.base import KEEP, Columns
from tfseq.transforms.random import Random


class Threshold:
    """Keeps the examples whose score is within the limits, both included."""

    def __init__(self, feature: str, min: float | None = None, max: float | None = None) -> None:
        self._feature = feature
        self._lowest = float("-inf") if min is None else min
        self._highest = float("inf") if max is None else max

    @staticmethod
    def check_options(options: Mapping[str, Any]) -> None:
        limits = [options[key] for key in ("min", "max") if options.get(key) is not None]
        if not limits or limits != sorted(limits):
            raise BadSetting(
                ["type"], "threshold needs `min`, `max`, or both with `min` the lower."
            )

    def __call__(self, examples: Columns, _: Random) -> dict[str, tf.Tensor]:
        if examples.type_of(self._feature).kind != "number":
            raise examples.fault(
                f"needs a score, but {self._feature} is none. Give it `type: number`."
            )
        scores = examples[self._feature]
        return {KEEP: (scores >= self._lowest) & (scores <= self._highest)}

"""A compiled model's metrics as sums, which can be added up over batches, steps and devices."""

import math
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import ops

# A target's values, the predictions and the weights, with a row for each token or example.
Part = tuple[Any, Any, Any]


class SummedMetrics:
    """A metric's variables are sums, as `tf.distribute` requires too. They are never changed here.

    Keras offers no public way to give `metrics` a mask, so this reads its container of them.

    Attributes:
      size: How many numbers the states of all metrics have.
    """

    def __init__(
        self, model: keras.Model, outputs: Any, parts: Sequence[Part], places: Sequence[int]
    ) -> None:
        """`places` has the number of each output's part."""
        self._container, self._variables, self.size = model._compile_metrics, [], 0
        if self._container is None:
            return
        self._places = places
        if not self._container.built:
            y, predictions, _ = (
                keras.tree.pack_sequence_as(outputs, [each[at] for at in self._places])
                for each in zip(*parts, strict=True)
            )
            self._container.build(y, predictions)
        # Some metrics make their variables at their first update.
        with keras.StatelessScope():
            self._update(parts)
        self._variables = list(self._container.variables)
        self._sizes = [math.prod(each.shape) for each in self._variables]
        self.size = sum(self._sizes)
        self._results = compiled(self._results_of)

    def states(self, parts: Sequence[Part]) -> Any:
        """What one batch adds to the metrics' variables, as a float32 vector."""
        if not self.size:
            return ops.zeros([0], "float32")
        zeros = [(each, ops.zeros(each.shape, each.dtype)) for each in self._variables]
        with keras.StatelessScope(zeros, initialize_variables=False) as scope:
            self._update(parts)
        values = (scope.get_current_value(each) for each in self._variables)
        return ops.concatenate([ops.reshape(ops.cast(each, "float32"), [-1]) for each in values])

    def results(self, states: np.ndarray) -> dict[str, Any]:
        if not self.size:
            return {}
        found = self._results(states.astype(np.float32))
        return {name: np.asarray(each).tolist() for name, each in found.items()}

    def _update(self, parts: Sequence[Part]) -> None:
        plain, weighted = self._container._flat_metrics, self._container._flat_weighted_metrics
        for output, place in enumerate(self._places):
            y, prediction, weights = parts[place]
            if plain[output]:
                counts = ops.cast(ops.not_equal(weights, 0), "float32")
                plain[output].update_state(y, prediction, counts)
            if weighted[output]:
                weighted[output].update_state(y, prediction, weights)

    def _results_of(self, states: Any) -> dict[str, Any]:
        ends = np.cumsum(self._sizes).tolist()
        mapping = [
            (each, ops.cast(ops.reshape(states[end - size : end], each.shape), each.dtype))
            for each, size, end in zip(self._variables, self._sizes, ends, strict=True)
        ]
        with keras.StatelessScope(mapping, initialize_variables=False):
            results = self._container.result()
        flat: dict[str, Any] = {}
        for name, each in results.items():
            flat |= each if isinstance(each, dict) else {name: each}
        return flat


def compiled(function: Any) -> Any:
    """The function as a graph of Keras's backend."""
    if keras.backend.backend() == "jax":
        import jax

        return jax.jit(function)
    return tf.function(function, autograph=False)

"""A Keras loss that leaves padding out of its mean."""

from typing import Any, Self

import keras
import tensorflow as tf
from keras import ops


def unreduced(loss: Any, y_true: Any, y_pred: Any) -> Any:
    """A Keras loss, or a loss function, with a value for each token or example."""
    return getattr(loss, "call", loss)(y_true, y_pred)


@keras.saving.register_keras_serializable("tfseq")
class MeanOverTokens(keras.losses.Loss):
    """A Keras loss that takes the mean over the tokens that count, and leaves out padding.

    It divides the weighted sum of `loss` by the number of tokens whose weight is not 0. Keras
    itself divides by all tokens or, if the model has a Keras mask, by those in the mask. No
    `sample_weight` can correct both cases, so this class uses the weights and ignores any mask.

    Args:
      loss: A Keras loss, a loss function or the name of one.
    """

    def __init__(self, loss: Any, name: str | None = None) -> None:
        super().__init__(name=name)
        self.loss = keras.losses.get(loss)

    def call(self, y_true: Any, y_pred: Any) -> Any:
        return unreduced(self.loss, y_true, y_pred)

    def __call__(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> Any:
        losses = self.call(ops.cast(y_true, self.dtype), ops.cast(y_pred, self.dtype))
        weights = ops.ones_like(losses) * ops.cast(
            1 if sample_weight is None else sample_weight, self.dtype
        )
        counts = ops.not_equal(weights, 0)
        count = ops.sum(ops.cast(counts, self.dtype))
        # Keras adds up the replicas' gradients, so each divides by the tokens of all.
        if tf.distribute.has_strategy() and (context := tf.distribute.get_replica_context()):
            count = context.all_reduce("SUM", count)
        return ops.divide_no_nan(ops.sum(ops.where(counts, losses, 0) * weights), count)

    def get_config(self) -> dict[str, Any]:
        return {"loss": keras.losses.serialize(self.loss), "name": self.name}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        return cls(keras.losses.deserialize(config["loss"]), config["name"])

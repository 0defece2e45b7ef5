"""The reference encoder for question answering: where in a window the answer starts and ends."""

import numpy as np
import tensorflow as tf

from tfseq.config.training import Model
from tfseq.training.models import ops
from tfseq.training.models.layers import Embedding, Encoder, Linear, ReferenceModel, column_numbers


class SpanModel(ReferenceModel):
    def __init__(self, size: Model, rows: int, seed: int = 0, precision: str = "float32") -> None:
        super().__init__()
        rng = np.random.default_rng(seed)
        self.embedding = Embedding(rows, size.width, rng, precision)
        # For the question and the context, and again for a token that the question holds too.
        self.kinds = self.weight(rng.normal(0, 1, (4, size.width)))
        self.encoder = Encoder(size, rng)
        self.edges = Linear(size.width, 2, rng)

    def call(
        self, ids: tf.Tensor, types: tf.Tensor, mask: tf.Tensor, noise: ops.Noise = ops.no_noise
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """The log probabilities `[rows, length]` of start and end, which compare across windows."""
        shape = tf.shape(ids)
        states = self.embedding(ids, column_numbers(ids))
        kinds = tf.reshape(types + 2 * _on_both_sides(ids, types, mask), [-1])
        states += tf.cast(tf.gather(self.kinds.value, kinds), states.dtype)
        logits = self.edges(tf.cast(self.encoder(states, mask, noise), tf.float32))
        start, end = (
            tf.nn.log_softmax(tf.where(mask > 0, tf.reshape(logits[:, edge], shape), -1e9))
            for edge in range(2)
        )
        return start, end


def _on_both_sides(ids: tf.Tensor, types: tf.Tensor, mask: tf.Tensor) -> tf.Tensor:
    """Without pretraining, a small model would spend most of its training on learning this."""
    across = (types[:, :, None] != types[:, None, :]) & (mask[:, None, :] > 0)
    return tf.cast(tf.reduce_any(across & (ids[:, :, None] == ids[:, None, :]), 2), tf.int64)

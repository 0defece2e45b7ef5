"""The steps whose stock versions cost a CPU as much as the matrix products do."""

from collections.abc import Callable

import tensorflow as tf

_NORM_EPSILON = 1e-5

Noise = Callable[[tf.Tensor], tf.Tensor]


def no_noise(states: tf.Tensor) -> tf.Tensor:
    return states


class Dropout:
    """Draws a new mask at each call. The masks depend on the seed alone, so there is no state.

    Each element costs one random byte, so the rate is rounded to 256ths.
    """

    def __init__(self, rate: float, seed: tf.Tensor) -> None:
        self._threshold = min(round(rate * 256), 255)
        self._seed = seed
        self._calls = 0

    def __call__(self, states: tf.Tensor) -> tf.Tensor:
        if not self._threshold:
            return states
        self._calls += 1
        seed, size = self._seed + [0, self._calls], tf.size(states)
        words = tf.random.stateless_uniform([size // 4 + 1], seed, None, None, tf.uint32)
        draws = tf.reshape(tf.bitcast(words, tf.uint8), [-1])[:size]
        kept = tf.reshape(tf.cast(draws >= self._threshold, states.dtype), tf.shape(states))
        return states * (kept * (256 / (256 - self._threshold)))


@tf.custom_gradient
def standardize(states: tf.Tensor) -> tuple[tf.Tensor, Callable]:
    """Gives each row of a matrix a root mean square of 1."""
    scale = tf.math.rsqrt(tf.reduce_mean(tf.square(states), 1, keepdims=True) + _NORM_EPSILON)
    scale = tf.broadcast_to(scale, tf.shape(states))
    result = states * scale

    def gradient(upstream: tf.Tensor) -> tf.Tensor:
        return scale * (upstream - result * tf.reduce_mean(upstream * result, 1, keepdims=True))

    return result, gradient


def cross_entropy(
    states: tf.Tensor, table: tf.Tensor, labels: tf.Tensor, smoothing: float
) -> tf.Tensor:
    """The label-smoothed loss `[n]` of the logits `states @ table.T`.

    It is linear in the logits but for their log-sum-exp, so only that needs the whole matrix.
    """
    expected = (1 - smoothing) * tf.gather(table, labels) + smoothing * tf.reduce_mean(table, 0)
    return _log_sum_exp(states, table) - tf.reduce_sum(states * expected, 1)


@tf.custom_gradient
def _log_sum_exp(states: tf.Tensor, table: tf.Tensor) -> tuple[tf.Tensor, Callable]:
    logits = tf.matmul(states, table, transpose_b=True)
    largest = tf.reduce_max(logits, 1)
    # With the maximum taken first, the softmax can overwrite the logits.
    with tf.control_dependencies([largest]):
        probabilities = tf.nn.softmax(logits)

    def gradient(upstream: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        upstream = upstream[:, None]
        return (
            upstream * tf.matmul(probabilities, table),
            tf.matmul(probabilities, upstream * states, transpose_a=True),
        )

    return largest - tf.math.log(tf.reduce_max(probabilities, 1)), gradient

"""The parts of a pre-norm Transformer.

States are matrices `[rows * length, width]`, and only attention sees the rows. Weights are
float32; each layer computes in the type of its input. Integers for each token are int64, since
TensorFlow keeps int32 tensors on the host, even beside a GPU.
"""

from typing import NamedTuple

import keras
import numpy as np
import tensorflow as tf

from tfseq.config.training import Model
from tfseq.training.models import ops

# Keys and values, each `[rows, heads, length, depth]`.
Memory = tuple[tf.Tensor, tf.Tensor]


class TokenPlaces(NamedTuple):
    """Which example of its row each token belongs to (0 is padding), and its place in it."""

    segments: tf.Tensor
    positions: tf.Tensor

    @classmethod
    def padded(cls, ids: tf.Tensor, lengths: tf.Tensor) -> "TokenPlaces":
        positions = column_numbers(ids)
        return cls(tf.cast(positions < tf.cast(lengths, tf.int64)[:, None], tf.int64), positions)


def column_numbers(matrix: tf.Tensor) -> tf.Tensor:
    return tf.broadcast_to(tf.range(tf.shape(matrix, tf.int64)[1]), tf.shape(matrix))


def attention_bias(queries: tf.Tensor, keys: tf.Tensor, causal: bool = False) -> tf.Tensor:
    """From segment ids to `[rows, 1, queries, keys]`. It is finite, so no row gives NaN."""
    visible = queries[:, None, :, None] == keys[:, None, None, :]
    if causal:
        places = tf.range(tf.shape(keys, tf.int64)[1])
        visible &= places[:, None] >= places
    return tf.where(visible, 0.0, -1e9)


class Layer(keras.layers.Layer):
    """Has its weights from the start, and is called without Keras's costly argument checks."""

    def __call__(self, *arguments: object, **options: object) -> tf.Tensor:
        return self.call(*arguments, **options)

    def weight(self, initial: np.ndarray) -> keras.Variable:
        return self.add_weight(
            shape=initial.shape,
            initializer=lambda shape, dtype: tf.constant(initial, dtype),
            dtype="float32",
            autocast=False,
        )


class ReferenceModel(Layer, keras.Model):
    def __init__(self) -> None:
        super().__init__()
        # The trainer sets it for each step and replica, as it does those of Keras's own layers.
        self.seeds = keras.random.SeedGenerator(0)
        self.built = True

    def named_weights(self) -> dict[str, keras.Variable]:
        """Each variable once, under the attributes that lead to it: `encoder/norm/gain`."""
        found: dict[int, tuple[str, keras.Variable]] = {}

        def visit(path: tuple[str, ...], value: object) -> None:
            if isinstance(value, keras.Variable):
                found.setdefault(id(value), ("/".join(path), value))
            elif isinstance(value, Layer | list):
                parts = vars(value).items() if isinstance(value, Layer) else enumerate(value)
                for key, part in parts:
                    if not str(key).startswith("_"):
                        visit((*path, str(key)), part)

        visit((), self)
        return dict(sorted(found.values(), key=lambda item: item[0]))


class Linear(Layer):
    def __init__(self, inputs: int, outputs: int, rng: np.random.Generator) -> None:
        super().__init__()
        self.kernel = self.weight(rng.uniform(-1, 1, (inputs, outputs)) * inputs**-0.5)

    def call(self, states: tf.Tensor) -> tf.Tensor:
        return tf.matmul(states, tf.cast(self.kernel.value, states.dtype))


class Norm(Layer):
    """Root mean square layer normalization, computed in float32."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.gain = self.weight(np.ones(width))

    def call(self, states: tf.Tensor) -> tf.Tensor:
        return tf.cast(ops.standardize(tf.cast(states, tf.float32)) * self.gain.value, states.dtype)


class Embedding(Layer):
    """Token vectors plus sinusoids, which suit any length."""

    def __init__(self, rows: int, width: int, rng: np.random.Generator, precision: str) -> None:
        super().__init__()
        self.width, self.precision = width, precision
        self.table = self.weight(rng.normal(0, width**-0.5, (rows, width)))

    def call(self, ids: tf.Tensor, positions: tf.Tensor) -> tf.Tensor:
        speeds = (1e4 ** -np.linspace(0, 1, self.width // 2)).astype(np.float32)
        angles = tf.cast(tf.reshape(positions, [-1, 1]), tf.float32) * speeds
        tokens = tf.gather(self.table.value, tf.reshape(ids, [-1])) * self.width**0.5
        return tf.cast(tokens + tf.concat([tf.sin(angles), tf.cos(angles)], 1), self.precision)


class FeedForward(Layer):
    def __init__(self, size: Model, rng: np.random.Generator) -> None:
        super().__init__()
        self.norm = Norm(size.width)
        self.inner = Linear(size.width, size.feed_forward, rng)
        self.outer = Linear(size.feed_forward, size.width, rng)

    def call(self, states: tf.Tensor) -> tf.Tensor:
        return self.outer(tf.nn.relu(self.inner(self.norm(states))))


class Attention(Layer):
    def __init__(self, size: Model, rng: np.random.Generator) -> None:
        super().__init__()
        self.heads, self.depth = size.heads, size.width // size.heads
        self.norm = Norm(size.width)
        self.query, self.key, self.value, self.outer = (
            Linear(size.width, size.width, rng) for _ in range(4)
        )

    def memory(self, states: tf.Tensor, shape: tf.Tensor) -> Memory:
        """What queries can attend to. `shape` is the `[rows, length]` of the states."""
        return self._by_head(self.key(states), shape), self._by_head(self.value(states), shape)

    def call(
        self, normed: tf.Tensor, shape: tf.Tensor, memory: Memory, bias: tf.Tensor | float
    ) -> tf.Tensor:
        keys, values = memory
        queries = self._by_head(self.query(normed), shape)
        scores = tf.cast(tf.matmul(queries, keys, transpose_b=True), tf.float32)
        shares = tf.cast(tf.nn.softmax(scores * self.depth**-0.5 + bias), values.dtype)
        mixed = tf.transpose(tf.matmul(shares, values), [0, 2, 1, 3])
        return self.outer(tf.reshape(mixed, [-1, self.heads * self.depth]))

    def _by_head(self, states: tf.Tensor, shape: tf.Tensor) -> tf.Tensor:
        split = tf.reshape(states, tf.concat([shape, [self.heads, self.depth]], 0))
        return tf.transpose(split, [0, 2, 1, 3])


class EncoderBlock(Layer):
    def __init__(self, size: Model, rng: np.random.Generator) -> None:
        super().__init__()
        self.attention = Attention(size, rng)
        self.feed_forward = FeedForward(size, rng)

    def call(
        self, states: tf.Tensor, shape: tf.Tensor, bias: tf.Tensor, noise: ops.Noise
    ) -> tf.Tensor:
        normed = self.attention.norm(states)
        states += noise(self.attention(normed, shape, self.attention.memory(normed, shape), bias))
        return states + noise(self.feed_forward(states))


class Encoder(Layer):
    def __init__(self, size: Model, rng: np.random.Generator) -> None:
        super().__init__()
        self.blocks = [EncoderBlock(size, rng) for _ in range(size.layers)]
        self.norm = Norm(size.width)

    def call(
        self, embedded: tf.Tensor, segments: tf.Tensor, noise: ops.Noise = ops.no_noise
    ) -> tf.Tensor:
        """`segments` is `[rows, length]`. A token sees those with its own segment id."""
        shape, bias = tf.shape(segments), attention_bias(segments, segments)
        states = noise(embedded)
        for block in self.blocks:
            states = block(states, shape, bias, noise)
        return self.norm(states)

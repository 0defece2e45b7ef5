"""The reference encoder-decoder Transformer."""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfseq.config.training import Model
from tfseq.training.models import ops
from tfseq.training.models.layers import (
    Attention,
    Embedding,
    Encoder,
    FeedForward,
    Layer,
    Memory,
    Norm,
    ReferenceModel,
    TokenPlaces,
    attention_bias,
)


class EncodedSource(NamedTuple):
    """An encoded source: its segment ids, and what each decoder block attends to."""

    segments: tf.Tensor
    memories: list[Memory]


class DecoderBlock(Layer):
    def __init__(self, size: Model, rng: np.random.Generator) -> None:
        super().__init__()
        self.attention = Attention(size, rng)
        self.source_attention = Attention(size, rng)
        self.feed_forward = FeedForward(size, rng)

    def call(
        self,
        states: tf.Tensor,
        shape: tf.Tensor,
        past: Memory | None,
        bias: tf.Tensor | float,
        source: Memory,
        source_bias: tf.Tensor,
        noise: ops.Noise = ops.no_noise,
    ) -> tuple[tf.Tensor, Memory]:
        """The new states, and the `past` that includes them."""
        normed = self.attention.norm(states)
        memory = self.attention.memory(normed, shape)
        if past is not None:
            memory = tf.concat([past[0], memory[0]], 2), tf.concat([past[1], memory[1]], 2)
        states += noise(self.attention(normed, shape, memory, bias))
        # The hypotheses of a beam are queries of one source row, which so needs no copies.
        by_source_row = tf.gather(tf.shape(source_bias), [0, 2])
        normed = self.source_attention.norm(states)
        states += noise(self.source_attention(normed, by_source_row, source, source_bias))
        return states + noise(self.feed_forward(states)), memory


class Transformer(ReferenceModel):
    """The target embedding is the output layer too. Without `source_rows` it serves both sides."""

    def __init__(
        self,
        size: Model,
        source_rows: int | None,
        target_rows: int,
        seed: int = 0,
        precision: str = "float32",
    ) -> None:
        super().__init__()
        rng = np.random.default_rng(seed)
        self.embedding = Embedding(target_rows, size.width, rng, precision)
        self.source_embedding = (
            Embedding(source_rows, size.width, rng, precision) if source_rows else None
        )
        self.encoder = Encoder(size, rng)
        self.decoder = [DecoderBlock(size, rng) for _ in range(size.layers)]
        self.norm = Norm(size.width)

    def encode(
        self, ids: tf.Tensor, layout: TokenPlaces, noise: ops.Noise = ops.no_noise
    ) -> EncodedSource:
        embedded = (self.source_embedding or self.embedding)(ids, layout.positions)
        states = self.encoder(embedded, layout.segments, noise)
        memories = [block.source_attention.memory(states, tf.shape(ids)) for block in self.decoder]
        return EncodedSource(layout.segments, memories)

    def call(
        self,
        source: EncodedSource,
        ids: tf.Tensor,
        layout: TokenPlaces,
        noise: ops.Noise = ops.no_noise,
    ) -> tf.Tensor:
        """The float32 states `[rows * length, width]` that predict the token after each id."""
        bias = attention_bias(layout.segments, layout.segments, causal=True)
        source_bias = attention_bias(layout.segments, source.segments)
        states = noise(self.embedding(ids, layout.positions))
        for block, memory in zip(self.decoder, source.memories, strict=True):
            states, _ = block(states, tf.shape(ids), None, bias, memory, source_bias, noise)
        return self.norm(tf.cast(states, tf.float32))

    def empty_past(self, hypotheses: tf.Tensor) -> list[Memory]:
        attention = self.decoder[0].attention
        empty = tf.zeros(
            [hypotheses, attention.heads, 0, attention.depth], self.embedding.precision
        )
        return [(empty, empty) for _ in self.decoder]

    def step(
        self, source: EncodedSource, past: list[Memory], ids: tf.Tensor, position: tf.Tensor
    ) -> tuple[tf.Tensor, list[Memory]]:
        """The log probabilities `[rows * beam, vocabulary]` after `ids` `[rows, beam]`."""
        source_bias = attention_bias(tf.ones_like(ids, tf.int64), source.segments)
        states, shape, present = self.embedding(ids, position), [tf.size(ids), 1], []
        for block, own, memory in zip(self.decoder, past, source.memories, strict=True):
            states, own = block(states, shape, own, 0.0, memory, source_bias)
            present.append(own)
        states = self.norm(tf.cast(states, tf.float32))
        logits = tf.matmul(states, self.embedding.table.value, transpose_b=True)
        return tf.nn.log_softmax(logits), present

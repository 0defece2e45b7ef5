"""A packed language model in a loop of its own, which accumulates gradients under a device cap.

Usage: python examples/language_model.py configs/language_model.yaml
"""

import sys

import keras
import tensorflow as tf

import tfseq

WIDTH = 32


class LanguageModel(keras.Model):
    def __init__(self, tokenizer, length):
        super().__init__()
        self.start_id = tokenizer.eos_id
        self.tokens = keras.layers.Embedding(tokenizer.vocab_size, WIDTH)
        self.places = keras.layers.Embedding(length, WIDTH)
        self.attention = keras.layers.MultiHeadAttention(2, WIDTH // 2)
        self.head = keras.layers.Dense(tokenizer.vocab_size)

    def call(self, ids, segments, positions):
        """The logits of each id, from the earlier ids of its own document."""
        inputs = tf.where(positions == 0, self.start_id, tf.roll(ids, 1, axis=1))
        states = self.tokens(inputs) + self.places(positions)
        same_document = segments[:, :, None] == segments[:, None, :]
        states += self.attention(states, states, attention_mask=same_document, use_causal_mask=True)
        return self.head(states)


def share_of_loss(model, batch):
    """This batch's part of its update's mean loss."""
    ids, segments = batch["text_ids"], batch["text_segment_ids"]
    logits = model(ids, segments, batch["text_positions"])
    losses = tf.nn.sparse_softmax_cross_entropy_with_logits(ids, logits)
    # Segment 0 is padding, and weighs nothing.
    weights = tf.gather(tf.pad(batch["weight"], [[0, 0], [1, 0]]), segments, batch_dims=1)
    return tf.reduce_sum(losses * weights) / tf.cast(batch["text_update_tokens"], tf.float32)


def main(config_path, updates=100):
    config = tfseq.load_config(config_path)
    input_fn = tfseq.make_input_fn(config, "train")
    model = LanguageModel(input_fn.encoders["text"].tokenizer, config.features["text"].max_length)
    optimizer, dataset = keras.optimizers.Adam(0.01), input_fn()

    @tf.function(input_signature=[dataset.element_spec])
    def differentiate(batch):
        with tf.GradientTape() as tape:
            loss = share_of_loss(model, batch)
        return [loss, *map(tf.convert_to_tensor, tape.gradient(loss, model.trainable_weights))]

    losses, steps = [], []
    for batch in dataset:
        steps.append(differentiate(batch))
        if batch["ends_update"]:
            loss, *gradients = map(tf.add_n, zip(*steps, strict=True))
            optimizer.apply(gradients, model.trainable_weights)
            losses.append(float(loss))
            steps.clear()
            print(f"Update {len(losses)}: loss {loss:.3f}")
            if len(losses) == updates:
                break
    return model, losses


if __name__ == "__main__":
    main(sys.argv[1])

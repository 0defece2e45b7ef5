"""A sentence classifier in a loop of its own.

Usage: python examples/classifier.py configs/classifier.yaml
"""

import sys

import keras
import numpy as np
import tensorflow as tf

import tfseq


def main(config_path, epochs=5):
    config = tfseq.load_config(config_path)
    input_fn = tfseq.make_input_fn(config, "train", epochs=epochs)
    embedding = keras.layers.Embedding(input_fn.encoders["text"].tokenizer.vocab_size, 32)
    head = keras.layers.Dense(len(config.features["label"].names))
    optimizer = keras.optimizers.Adam(0.01)

    def logits_of(batch):
        # Masks come from lengths: the id that pads may also be a real token.
        mask = tf.sequence_mask(batch["text_length"], tf.shape(batch["text_ids"])[1], tf.float32)
        shares = mask / tf.maximum(tf.reduce_sum(mask, 1, keepdims=True), 1)
        return head(tf.reduce_sum(embedding(batch["text_ids"]) * shares[..., None], 1))

    dataset = input_fn()

    @tf.function(input_signature=[dataset.element_spec])
    def step(batch):
        with tf.GradientTape() as tape:
            logits = logits_of(batch)
            losses = tf.nn.sparse_softmax_cross_entropy_with_logits(batch["label"], logits)
            loss = tf.reduce_mean(losses * batch["weight"])
        weights = embedding.trainable_weights + head.trainable_weights
        optimizer.apply(tape.gradient(loss, weights), weights)

    for batch in dataset:
        step(batch)

    evaluation = tfseq.make_input_fn(config, "eval")
    results = ((batch, tf.argmax(logits_of(batch), 1)) for batch in evaluation())
    predictions = list(tfseq.restore_order(results))
    return np.mean(np.equal(predictions, list(evaluation.values("label"))))


if __name__ == "__main__":
    print(f"Accuracy: {main(sys.argv[1]):.1%}")

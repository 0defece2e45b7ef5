"""Direct preference optimization of a tiny model, on packed pairs of chats.

Usage: python -m examples.dpo pairs.jsonl
Each record has `chosen` and `rejected`: whole chats, or answers to its `prompt` or `conversations`.
"""

import sys

import keras
import tensorflow as tf

import tfseq
from examples.language_model import Decoder

TOKENIZER = {"type": "huggingface", "model": "hf://HuggingFaceTB/SmolLM2-135M-Instruct"}
SIDES, LENGTH, WIDTH, BETA = ("chosen", "rejected"), 256, 32, 0.1


def make_config(path, tokenizer):
    side = {
        "tokenizer": tokenizer,
        "template": "model",
        "train_on": "last",
        "max_length": LENGTH,
        "overflow": "truncate",
    }
    return {
        "features": dict.fromkeys(SIDES, side),
        "data": {"train": {"path": path}},
        "batching": {"method": "packed", "max_tokens": 2 * LENGTH},
    }


def log_probabilities(model, batch, side):
    """That of each answer, shaped like the batch's `index`."""
    ids, segments = batch[f"{side}_ids"], batch[f"{side}_segment_ids"]
    logits = model(ids, segments, batch[f"{side}_positions"])
    tokens = -tf.nn.sparse_softmax_cross_entropy_with_logits(ids, logits)
    of_example = tf.one_hot(segments - 1, tf.shape(batch["index"])[1])
    return tf.einsum("rt,rte->re", tokens * batch[f"{side}_loss_mask"], of_example)


def main(path, tokenizer=TOKENIZER, epochs=2):
    """Returns each epoch's mean margin: how much more than at first the model prefers `chosen`."""
    input_fn = tfseq.make_input_fn(make_config(path, tokenizer), epochs=epochs)
    dataset, optimizer = input_fn(), keras.optimizers.Adam(3e-3)
    model, reference = (
        Decoder(input_fn.encoders["chosen"].tokenizer, LENGTH, WIDTH) for _ in range(2)
    )
    for each in (model, reference):
        each(*[tf.ones([1, 2], tf.int32)] * 3)
    reference.set_weights(model.get_weights())

    @tf.function(input_signature=[dataset.element_spec])
    def step(batch):
        with tf.GradientTape() as tape:
            chosen, rejected = (
                log_probabilities(model, batch, side) - log_probabilities(reference, batch, side)
                for side in SIDES
            )
            margins = tf.boolean_mask(BETA * (chosen - rejected), batch["index"] >= 0)
            loss = -tf.reduce_mean(tf.math.log_sigmoid(margins))
        optimizer.apply(tape.gradient(loss, model.trainable_weights), model.trainable_weights)
        return margins

    means = [keras.metrics.Mean() for _ in range(epochs)]
    for batch in dataset:
        means[int(batch["position"][0])].update_state(step(batch))
    return [float(each.result()) for each in means]


if __name__ == "__main__":
    print("Mean margin in each epoch:", *(f"{each:.3f}" for each in main(sys.argv[1])))

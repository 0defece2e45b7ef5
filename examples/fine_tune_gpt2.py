"""Tunes a pretrained GPT-2 on questions and answers, with the loss on the answers alone.

Usage: python examples/fine_tune_gpt2.py gsm8k.jsonl
It needs `pip install 'tfseq[hub]'`, and holds the last 100 records out.
"""

import json
import sys

import keras
import keras_hub
import tensorflow as tf

import tfseq

MODEL = "hf://distilbert/distilgpt2"


def make_config(path, held_out):
    with open(path, encoding="utf-8") as file:
        records = [json.loads(line) for line in file]
    text = {
        "tokenizer": {"type": "huggingface", "model": MODEL, "eos_token": "<|endoftext|>"},
        "template": "Question: {question}\nAnswer: {answer}",
        "train_on": "answer",
        "eos": True,
        "max_length": 512,
    }
    data = {"train": {"records": records[:-held_out]}, "eval": {"records": records[-held_out:]}}
    # Not packed: KerasHub's models take no segments, so examples would attend to each other.
    batching = {"method": "sorted", "max_tokens": 1024}
    return {"features": {"text": text}, "data": data, "batching": batching}


def summed_loss(model, batch, training):
    ids = batch["text_ids"]
    real = tf.sequence_mask(batch["text_length"], tf.shape(ids)[1])
    states = model({"token_ids": ids, "padding_mask": real}, training=training)
    # Each state predicts the next token. Logits are costly, so only trained tokens get them.
    trained = tf.where(batch["text_loss_mask"][:, 1:] > 0)
    logits = model.token_embedding(tf.gather_nd(states, trained), reverse=True)
    labels = tf.gather_nd(ids[:, 1:], trained)
    return tf.reduce_sum(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits))


def main(path, updates=40, held_out=100):
    """Returns the held-out loss for each answer token, before and after."""
    config = tfseq.load_config(make_config(path, held_out))
    train, evaluation = (tfseq.make_input_fn(config, mode)() for mode in ("train", "eval"))
    keras.utils.set_random_seed(config.seed)
    model = keras_hub.models.Backbone.from_preset(MODEL)
    optimizer = keras.optimizers.Adam(keras.optimizers.schedules.CosineDecay(2e-4, updates))

    @tf.function(input_signature=[train.element_spec])
    def update(batch):
        with tf.GradientTape() as tape:
            tokens = tf.cast(batch["text_update_loss_tokens"], tf.float32)
            loss = summed_loss(model, batch, training=True) / tokens
        optimizer.apply(tape.gradient(loss, model.trainable_weights), model.trainable_weights)
        return loss

    @tf.function(input_signature=[evaluation.element_spec])
    def sums(batch):
        return summed_loss(model, batch, training=False), tf.reduce_sum(batch["text_loss_mask"])

    def held_out_loss():
        total, tokens = tf.reduce_sum([sums(batch) for batch in evaluation], axis=0)
        print(f"Held-out loss {total / tokens:.3f}, over {tokens:,.0f} tokens", flush=True)
        return float(total / tokens)

    before = held_out_loss()
    for number, batch in enumerate(train.take(updates), 1):
        print(f"Update {number}: loss {update(batch):.3f}", flush=True)
    return before, held_out_loss()


if __name__ == "__main__":
    main(sys.argv[1])

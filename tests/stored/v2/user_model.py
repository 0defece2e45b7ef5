"""The user's code with which commit d7cd784 trained `model/` and wrote `export/`."""

import keras
import tensorflow as tf

import tfseq


def drop_short(examples, random, shortest):
    return {"keep": tf.strings.length(examples["text"]) >= shortest}


class Classifier(tfseq.Task):
    """Some of its layers have names of Keras's making, and some its author's own."""

    defaults = {"width": 4}

    def build_model(self):
        width = self.options["width"]
        return keras.Sequential(
            [
                keras.layers.Embedding(self.encoders["text"].tokenizer.vocab_size, width),
                keras.layers.Dense(width, activation="tanh", name="layer_0"),
                keras.layers.Dense(width, activation="tanh", name="layer_1"),
                keras.layers.Dense(width),
                keras.layers.Dense(width),
                keras.layers.Dense(len(self.config.features["label"].names), name="head"),
            ]
        )

    def logits(self, batch):
        mask = tf.sequence_mask(batch["text_length"], tf.shape(batch["text_ids"])[1], tf.float32)
        return tf.reduce_sum(self.model(batch["text_ids"]) * mask[:, :, None], 1)

    def loss(self, batch, training):
        losses = tf.nn.sparse_softmax_cross_entropy_with_logits(batch["label"], self.logits(batch))
        return tf.reduce_sum(losses * batch["weight"]), tf.reduce_sum(batch["weight"])

    def outputs(self, batch):
        return {"logits": self.logits(batch)}

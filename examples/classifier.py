"""A sentence classifier. From the root of the checkout:

tfseq train --config configs/classifier.yaml --model_dir runs/classifier
"""

import keras
import tensorflow as tf

import tfseq


class Classifier(tfseq.Task):
    defaults = {"width": 64, "dropout": 0.2}

    def build_model(self):
        ids, mask = keras.Input([None], dtype="int32"), keras.Input([None])
        rows = self.encoders["text"].tokenizer.vocab_size
        tokens = keras.layers.Embedding(rows, self.options["width"])(ids) * mask[:, :, None]
        mean = keras.ops.sum(tokens, 1) / keras.ops.maximum(keras.ops.sum(mask, 1, True), 1)
        head = keras.layers.Dense(len(self.config.features["label"].names))
        return keras.Model([ids, mask], head(keras.layers.Dropout(self.options["dropout"])(mean)))

    def logits(self, batch, training=False):
        # Masks come from lengths: the id that pads may also be a real token.
        mask = tf.sequence_mask(batch["text_length"], tf.shape(batch["text_ids"])[1], tf.float32)
        return tf.cast(self.model([batch["text_ids"], mask], training=training), tf.float32)

    def loss(self, batch, training):
        logits = self.logits(batch, training)
        losses = tf.nn.sparse_softmax_cross_entropy_with_logits(batch["label"], logits)
        return tf.reduce_sum(losses * batch["weight"]), tf.reduce_sum(batch["weight"])

    def metrics(self, batch):
        real = batch["index"] >= 0
        right = tf.argmax(self.logits(batch), 1, tf.int32) == batch["label"]
        return {"accuracy": (tf.math.count_nonzero(right & real), tf.math.count_nonzero(real))}

    def outputs(self, batch):
        chances = tf.nn.softmax(self.logits(batch))
        label = tf.gather(self.config.features["label"].names, tf.argmax(chances, 1))
        return {"label": label, "probability": tf.reduce_max(chances, 1)}

"""Tasks as a user writes them, and a small labelled corpus for them."""

import csv
import random

import keras
import tensorflow as tf

import tfseq
from tests import support

WORDS = [f"w{number}" for number in range(20)]


class Bag(tfseq.Task):
    """Its layers get their weights when they are first called."""

    defaults = {"width": 8}

    def middle(self):
        return []

    def build_model(self):
        rows, width = self.encoders["text"].tokenizer.vocab_size, self.options["width"]
        layers = [keras.layers.Embedding(rows, width), *self.middle(), keras.layers.Dense(2)]
        return keras.Sequential(layers)

    def logits(self, batch, training=False):
        mask = tf.sequence_mask(batch["text_length"], tf.shape(batch["text_ids"])[1], tf.float32)
        by_token = tf.cast(self.model(batch["text_ids"], training=training), tf.float32)
        return tf.reduce_sum(by_token * mask[..., None], 1)

    def loss(self, batch, training):
        logits = self.logits(batch, training)
        losses = tf.nn.sparse_softmax_cross_entropy_with_logits(batch["label"], logits)
        return tf.reduce_sum(losses * batch["weight"]), tf.reduce_sum(batch["weight"])


class Scored(Bag):
    def metrics(self, batch):
        right = self.outputs(batch)["label"] == batch["label"]
        return {"accuracy": (tf.math.count_nonzero(right), tf.size(right))}

    def outputs(self, batch):
        return {"label": tf.argmax(self.logits(batch), 1, tf.int32)}


class Decaying(Bag):
    def build_optimizer(self):
        return keras.optimizers.AdamW(keras.optimizers.schedules.CosineDecay(0.05, 20))


class Noisy(Decaying):
    def middle(self):
        return [keras.layers.BatchNormalization(momentum=0.5), keras.layers.Dropout(0.5)]


def settings(folder, task=Bag, **training):
    """Five updates are an epoch. The label says whether a text holds w0."""
    draw = random.Random(0)
    texts = [draw.choices(WORDS, k=draw.randint(1, 5)) for _ in range(50)]
    texts = [["w0", *words][at % 2 :] for at, words in enumerate(texts)]
    rows = [(" ".join(words), "yes" if "w0" in words else "no") for words in texts]
    path, vocabulary = folder / "texts.csv", folder / "words.txt"
    if not path.exists():
        with path.open("w", newline="") as file:
            csv.writer(file).writerows([("sentence", "answer"), *rows])
        support.write_lines(vocabulary, ["<blank>", "<s>", "</s>", *WORDS])
    return {
        "features": {
            "text": {"tokenizer": {"type": "whitespace", "vocabulary": str(vocabulary)}},
            "label": {"type": "label", "names": ["no", "yes"]},
        },
        "data": {"train": {"path": str(path), "columns": {"text": "sentence", "label": "answer"}}},
        "batching": {"method": "sorted", "max_sentences": 10},
        "model": {"type": f"{__name__}:{task.__name__}" if task.__module__ == __name__ else task},
        "training": {"updates": 8, "learning_rate": 0.05, "warmup_updates": 0, **training},
    }


def scored(config):
    return config | {"data": config["data"] | {"eval": config["data"]["train"]}}


def capped(config):
    return config | {"batching": config["batching"] | {"max_sentences_per_device": 2}}

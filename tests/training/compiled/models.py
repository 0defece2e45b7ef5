"""Compiled models as a user writes them, and a small synthetic corpus for them."""

import contextlib
import json
import random

import keras
import numpy as np
import tensorflow as tf

from tests import support

WORDS = [f"w{number}" for number in range(20)]
ROWS = len(WORDS) + 4
IS_JAX = keras.backend.backend() == "jax"


def records(count, seed):
    """A word's tag is its number modulo 3, and a text's label says whether it is long."""
    draw = random.Random(seed)
    for _ in range(count):
        numbers = [draw.randrange(len(WORDS)) for _ in range(draw.randint(1, 7))]
        yield {
            "words": [WORDS[each] for each in numbers],
            "text": " ".join(WORDS[each] for each in numbers),
            "tags": [each % 3 for each in numbers],
            "label": int(len(numbers) > 4),
            "weight": draw.choice([0.5, 1, 2]),
        }


TRAIN, EVAL = list(records(50, 0)), list(records(13, 1))


def config(folder, *features, **batching):
    """With `words` and `tags` by default. Five updates are an epoch."""
    paths = {mode: folder / f"{mode}.jsonl" for mode in ("train", "eval")}
    if not paths["eval"].exists():
        support.write_lines(folder / "words.txt", ["<blank>", "<s>", "</s>", *WORDS])
        for mode, own in (("train", TRAIN), ("eval", EVAL)):
            support.write_lines(paths[mode], map(json.dumps, own))
    text = {"tokenizer": {"type": "whitespace", "vocabulary": str(folder / "words.txt")}}
    known = {
        "words": {**text, "max_length": 8},
        "text": {**text, "max_length": 8, "eos": True},
        "tags": {"type": "tags", "of": "words"},
        "label": {"type": "label"},
        "weight": {"type": "number"},
    }
    chosen = {name: known[name] for name in features or ("words", "tags")}
    data = {mode: {"path": str(path)} for mode, path in paths.items()}
    return {"features": chosen, "data": data, "batching": batching or {"max_sentences": 10}}


def ids_of(record):
    return np.array([WORDS.index(word) + 3 for word in record["words"]])


def cross_entropy(logits, labels):
    logits = np.asarray(logits, np.float64)
    return np.log(np.exp(logits).sum(-1)) - np.take_along_axis(logits, labels[:, None], -1)[:, 0]


def compiled(model, optimizer=None, **options):
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    optimizer = optimizer or keras.optimizers.Adam(0.05, epsilon=1e-3, global_clipnorm=0.2)
    model.compile(optimizer, **{"loss": loss, "metrics": ["accuracy"], **options})
    return model


def tagger(*middle, classes=3, **options):
    keras.utils.set_random_seed(0)
    layers = [keras.layers.Embedding(ROWS, 8), *(each() for each in middle)]
    layers = [keras.Input([None], dtype="int32"), *layers, keras.layers.Dense(classes)]
    return compiled(keras.Sequential(layers), **options)


def language_model():
    """KerasHub's GPT-2, tiny, with the loss and the metric that it compiles by itself."""
    import keras_hub

    keras.utils.set_random_seed(0)
    backbone = keras_hub.models.GPT2Backbone(ROWS, 1, 2, 8, 16, dropout=0, max_sequence_length=8)
    model = keras_hub.models.GPT2CausalLM(backbone, preprocessor=None)
    model.compile(keras.optimizers.SGD(0.5, momentum=0.9, clipnorm=0.5))
    return model


@contextlib.contextmanager
def three_devices():
    if not IS_JAX:
        devices = ["CPU:0", "CPU:1", "CPU:2"]
        with tf.distribute.MirroredStrategy(devices, tf.distribute.ReductionToOneDevice()).scope():
            yield
        return
    devices = keras.distribution.list_devices()[:3]
    assert len(devices) == 3
    with keras.distribution.DataParallel(devices=devices).scope():
        yield


def largest_difference(first, second):
    return max(np.abs(a - b).max() for a, b in zip(first, second, strict=True))

"""The time of a step in `tfseq.fit`, beside Keras's own `fit` on the same batches.

Usage: python -m benchmarks.fit_speed wnut17/wnut17train.conll
KERAS_BACKEND chooses the backend. Keras gets its batches from memory.
"""

import statistics
import sys
import tempfile
import time

import keras
import tensorflow as tf

import tfseq
from tfseq.pipeline.vocabularies import build_vocabularies

ROUNDS, EPOCHS = 3, 3


def lstm(states):
    return keras.layers.Bidirectional(keras.layers.LSTM(128, return_sequences=True))(states)


def attention(states):
    states += keras.layers.MultiHeadAttention(4, 32)(states, states)
    return states + keras.layers.Dense(128)(keras.layers.Dense(512, "relu")(states))


MIDDLES = {
    "Embedding and softmax alone": lambda states: states,
    "Attention": attention,
    "BiLSTM": lstm,
}


def tagger(config, middle):
    rows = config.tokenizers["text"].load().vocab_size
    ids = keras.Input([None], dtype="int32", name="text_ids")
    states = middle(keras.layers.Embedding(rows, 128)(ids))
    model = keras.Model(
        {"text_ids": ids}, keras.layers.Dense(len(config.features["tags"].names))(states)
    )
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile("adam", loss, weighted_metrics=["accuracy"])
    return model


def seconds_of_epoch(train):
    """The median after the first epoch, which traces and compiles."""
    began, seconds = [], []
    clock = keras.callbacks.LambdaCallback(
        on_epoch_begin=lambda *_: began.append(time.perf_counter()),
        on_epoch_end=lambda *_: seconds.append(time.perf_counter() - began[-1]),
    )
    train(clock)
    return statistics.median(seconds[1:])


def compare(config, middle):
    """The milliseconds of a step in Keras and in tfseq, for each round."""
    input_fn = tfseq.make_input_fn(config, epochs=1)
    steps = input_fn.stats()["updates_per_epoch"]
    batches = tfseq.for_keras(input_fn(), inputs=["text_ids"]).cache()
    batches = batches.apply(tf.data.experimental.assert_cardinality(steps))
    common = {"epochs": EPOCHS, "verbose": 0}
    contestants = (
        lambda clock: tagger(config, middle).fit(
            batches, callbacks=[clock], shuffle=False, **common
        ),
        lambda clock: tfseq.fit(tagger(config, middle), config, callbacks=[clock], **common),
    )
    return [[1000 * seconds_of_epoch(each) / steps for each in contestants] for _ in range(ROUNDS)]


def main(path):
    with tempfile.TemporaryDirectory() as folder:
        tokenizer = {"type": "sentencepiece", "model": f"{folder}/sp.model"}
        settings = {
            "cache_dir": folder,
            "features": {
                "text": {"tokenizer": tokenizer, "max_length": 128},
                "tags": {"type": "tags", "of": "text", "names": "auto"},
            },
            "data": {"train": {"path": path, "format": "conll"}},
            # Plain `fit` on JAX would otherwise compile for each batch.
            "batching": {"max_tokens": 2048, "fixed_shapes": 4},
        }
        build_vocabularies(settings, size=8000)
        print("| Model | Keras, ms | tfseq, ms | Ratio | Range |\n|---|---|---|---|---|")
        for name, middle in MIDDLES.items():
            rounds = compare(tfseq.load_config(settings), middle)
            theirs, ours = map(statistics.median, zip(*rounds, strict=True))
            ratios = sorted(second / first for first, second in rounds)
            print(
                f"| {name} | {theirs:.1f} | {ours:.1f} | {statistics.median(ratios):.2f} | "
                f"{ratios[0]:.2f} to {ratios[-1]:.2f} |",
                flush=True,
            )


if __name__ == "__main__":
    main(sys.argv[1])

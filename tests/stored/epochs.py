"""Synthetic corpora and configs whose whole epochs `v1/epochs.json` pins.

This file is part of what is pinned, and uses only the public API. To pin a further case, add it
and run this file with commit 4a6265b on the import path. It never replaces a digest.
"""

import hashlib
import json
import pathlib
import random
import tempfile

import tensorflow as tf

import tfseq

DIGESTS = pathlib.Path(__file__).parent / "v1" / "epochs.json"
WORDS = [consonant + vowel for consonant in "bdgklmnrst" for vowel in "aeiou"]


def lines(count, seed, longest, shortest=0):
    # Python promises the same sequence in every version for `random()` alone.
    draw = random.Random(seed).random

    def line():
        length = shortest + int(draw() * (longest - shortest + 1))
        return " ".join([WORDS[int(draw() * len(WORDS))] for _ in range(length)])

    return [line() for _ in range(count)]


def questions(count):
    for number, (question, context) in enumerate(
        zip(lines(count, 7, 6, 1), lines(count, 8, 60, 5), strict=True)
    ):
        start = 3 * (number % (len(context) // 3))
        answers = {"text": [context[start : start + 5]], "answer_start": [start]}
        yield json.dumps({"question": question, "context": context, "answers": answers})


def write_corpora(folder):
    long_lines = lines(16, 9, 5000, 3000)
    files = {
        "words.txt": ["<blank>", "<s>", "</s>", *WORDS],
        "pieces.txt": ["[PAD]", "[UNK]", "[CLS]", "[SEP]", *WORDS],
        "a.source": lines(2600, 1, 22),
        "a.target": lines(2600, 2, 22),
        "b.source": lines(300, 3, 9, 1),
        "b.target": lines(300, 4, 9, 1),
        "documents.txt": lines(1100, 5, 70),
        "questions.jsonl": questions(700),
        # One line more than two pools of the default size hold.
        "many.txt": (lines(4099, 6, 5, 1) * 32)[: 2**17 + 1],
        "long.txt": long_lines * 140,
        "wide.txt": [f"{line} {'x' * 30_000}" for line in lines(1200, 10, 9, 1)],
    }
    for name, content in files.items():
        (folder / name).write_text("".join(f"{line}\n" for line in content))


def cases(folder):
    """By name, the config and the number of workers."""
    text = {"tokenizer": {"type": "whitespace", "vocabulary": str(folder / "words.txt")}}
    piece = {"tokenizer": {"type": "wordpiece", "vocabulary": str(folder / "pieces.txt")}}
    a, b = (
        {"files": {side: str(folder / f"{name}.{side}") for side in ("source", "target")}}
        for name in "ab"
    )

    def pairs(train=a, **batching):
        limited = {**text, "max_length": 20}
        return {
            "seed": 5,
            "features": {"source": limited, "target": {**limited, "eos": True}},
            "data": {"train": train},
            "batching": {"max_tokens": 480, "pool_size": 800, **batching},
        }

    def lone(file, feature=None, **sections):
        return {
            "features": {"text": {**text, **(feature or {})}},
            "data": {"train": {"files": {"text": str(folder / file)}}},
            "batching": {"max_tokens": 960, "pool_size": 400},
            **sections,
        }

    weighted = {"corpora": [{**a, "weight": 1}, {**b, "weight": 2}]}
    split = {"max_length": 24, "overflow": "split", "bos": True, "eos": True}
    asked = {
        "task": "qa",
        "features": {"question": {**piece, "max_length": 4}, "context": piece},
        "data": {"train": {"path": str(folder / "questions.jsonl")}},
        "windows": {"length": 32, "overlap": 8},
        "batching": {"max_tokens": 640, "pool_size": 300},
    }
    alone = {
        "buckets": pairs(),
        "sorted": pairs(method="sorted"),
        "packed": pairs(method="packed"),
        "bins": pairs(method="sorted", max_sentences=24, bin_batches=4),
        "fixed_shapes": pairs(fixed_shapes=3),
        "joined": pairs({"corpora": [a, b]}),
        "weights": pairs(weighted, method="sorted"),
        "temperature": pairs({"corpora": [a, b], "temperature": 5}, method="packed"),
        "curriculum": pairs({"corpora": [a, b]}, order="ascending"),
        "windows": lone("documents.txt", windows={"length": 24, "overlap": 6}),
        "stacked": lone("documents.txt", windows={"length": 24, "overlap": 6, "layout": "stacked"}),
        "questions": asked,
        "split": lone("documents.txt", split),
        # These four leave the pool's size to tfseq, and each meets another of its bounds.
        "default_pool": lone("many.txt", batching={"max_tokens": 1300, "method": "sorted"}),
        "large_updates": lone("many.txt", batching={"max_sentences": 600}),
        "many_tokens": lone("long.txt", batching={"max_sentences": 8, "method": "sorted"}),
        "many_bytes": lone("wide.txt", batching={"max_sentences": 8, "method": "sorted"}),
    }
    return {
        **{name: (config, 1) for name, config in alone.items()},
        "three_workers": (pairs(weighted, max_tokens_per_device=100), 3),
    }


def digest(config, workers, start, keys):
    """Of all batches from `start` to the end of the second epoch, and their number."""
    input_fn, hashed, count = (
        tfseq.make_input_fn(config, epochs=2, start=start),
        hashlib.sha256(),
        0,
    )
    for worker in range(workers):
        dataset = input_fn(tf.distribute.InputContext(workers, worker, workers))
        for batch in dataset.as_numpy_iterator():
            count += 1
            for key in keys:
                hashed.update(f"{key} {batch[key].dtype} {batch[key].shape}".encode())
                hashed.update(batch[key].tobytes())
    return {"batches": count, "sha256": hashed.hexdigest()}


def pin_new_cases(folder):
    pinned = json.loads(DIGESTS.read_text()) if DIGESTS.exists() else {}
    write_corpora(folder)
    for name, (config, workers) in cases(folder).items():
        if name not in pinned:
            (batch,) = tfseq.make_input_fn(config)().skip(3).take(1)
            start, keys = batch["position"].numpy().tolist(), sorted(batch)
            pinned[name] = {"start": start, "keys": keys, **digest(config, workers, start, keys)}
    rows = ",\n".join(f"  {json.dumps(name)}: {json.dumps(case)}" for name, case in pinned.items())
    DIGESTS.write_text(f"{{\n{rows}\n}}\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        pin_new_cases(pathlib.Path(scratch))

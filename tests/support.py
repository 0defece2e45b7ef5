"""Helpers that tests of several packages share."""

import pathlib
import random

import sentencepiece
import tensorflow as tf

import tfseq
from tfseq.pipeline import position
from tfseq.pipeline.opening import OpenSplit
from tfseq.tables import rows as tables

_SYLLABLES = [consonant + vowel for consonant in "bdgklmnrstß" for vowel in "aeiouä"]


def sentences(count, seed=0, longest=20):
    """Synthetic lines of 1 to `longest` words."""
    rng = random.Random(seed)

    def word():
        return "".join(rng.choices(_SYLLABLES, k=rng.randint(1, 3)))

    return [" ".join(word() for _ in range(rng.randint(1, longest))) for _ in range(count)]


def write_lines(path, lines):
    pathlib.Path(path).write_bytes("".join(f"{line}\n" for line in lines).encode())
    return str(path)


def read_lines(path):
    """Splits on LF alone: real corpora hold U+0085, at which `splitlines` would split."""
    text = pathlib.Path(path).read_bytes().decode("utf-8-sig")
    return [line.removesuffix("\r") for line in text.removesuffix("\n").split("\n")]


def train_sentencepiece(prefix, lines, **options):
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(lines), model_prefix=str(prefix), minloglevel=2, **options
    )
    return f"{prefix}.model"


def pair_config(folder, model, sources, targets, feature=None, **batching):
    """A translation config whose three splits are all these pairs."""
    files = {
        "source": write_lines(folder / "corpus.source", sources),
        "target": write_lines(folder / "corpus.target", targets),
    }
    shared = {"tokenizer": {"type": "sentencepiece", "model": model}, **(feature or {})}
    features = {"source": dict(shared), "target": {**shared, "eos": True}}
    return config_of(features, {"files": files}, batching=batching)


def as_numpy(dataset):
    return list(dataset.as_numpy_iterator())


def batches_of_all(input_fn, workers):
    """Each worker's batches in turn, where each has one device."""
    contexts = (tf.distribute.InputContext(workers, each, workers) for each in range(workers))
    return [batch for context in contexts for batch in as_numpy(input_fn(context))]


def indices(batches):
    """The real examples of some batches, in order."""
    return [int(index) for batch in batches for index in batch["index"].flat if index >= 0]


def ids_by_index(batches, feature):
    return {
        int(index): ids[:length].tolist()
        for batch in batches
        for index, ids, length in zip(
            batch["index"], batch[f"{feature}_ids"], batch[f"{feature}_length"], strict=True
        )
        if index >= 0
    }


def same_batches(found, expected):
    def plain(batches):
        return [{key: value.tolist() for key, value in batch.items()} for batch in batches]

    return plain(found) == plain(expected)


# Given `tf`, `json`, `folder` and `texts`, prints what a SavedModel serves in each of two loaders.
SERVE_IN_BOTH_LOADERS = """
loaded = tf.saved_model.load(folder)
served = loaded.signatures["serving_default"](tf.constant(texts))
results = [{key: value.numpy() for key, value in served.items()}]
with tf.Graph().as_default(), tf.compat.v1.Session() as session:
    graph = tf.compat.v1.saved_model.load(session, ["serve"], folder)
    signature = graph.signature_def["serving_default"]
    outputs = {key: value.name for key, value in signature.outputs.items()}
    results.append(session.run(outputs, {signature.inputs["texts"].name: texts}))
plain = [{key: value.tolist() for key, value in each.items()} for each in results]
print(json.dumps(plain, default=bytes.decode), flush=True)
"""


def config_of(features, corpus, modes=("train", "eval", "infer"), transforms=(), **sections):
    """A config whose splits all read one corpus: its settings, or a list of its records.

    Only training gets the transforms.
    """
    corpus = {"records": corpus} if isinstance(corpus, list) else corpus
    data = {mode: dict(corpus) for mode in modes}
    if transforms:
        data["train"]["transforms"] = list(transforms)
    return {"features": features, "data": data, **sections}


def rows_of(input_fn):
    """The rows of a small split by batch key, from the sample that opening it has made eagerly.

    That is far quicker than tracing its dataset.
    """
    return tables.rows_of(input_fn.split.sample_table).all_fields()


def released_start(config, position_format=1):
    """The position before the first update of a run that an earlier release has begun."""
    split = OpenSplit(tfseq.load_config(config), "train", position_format)
    return [0, 0, 0, position_format, position.check_of(split.fingerprints)]

"""tfseq. Its options are read by `config_of` and `build`."""

import math

import measure
import numpy as np
import tensorflow as tf

from tfseq import make_input_fn


def tokenizer_of(job):
    if job.tokenizer == "opennmt":
        rules = {"mode": "aggressive", "joiner_annotate": True}
        return {"type": "opennmt", "vocabulary": job.file("txt"), **rules}
    return {"type": "sentencepiece", "model": job.file("model")}


def forget_full_stop(examples, random):
    """A simple transform: it draws, changes a text, and filters."""
    source = examples["source"]
    chosen = random.uniform(source) < 0.1
    source = tf.where(chosen, tf.strings.regex_replace(source, r"\.$", ""), source)
    return {"source": source, "keep": tf.strings.length(source) < 5000}


def config_of(job):
    feature = {"tokenizer": tokenizer_of(job), "max_length": measure.MAX_LENGTH}
    if "sampling" in job.options:
        feature["sampling"] = job.options["sampling"]
    train = {"files": {"source": job.source, "target": job.target}}
    if job.options.get("transform"):
        train["transforms"] = [forget_full_stop]
    if "train" in job.options:
        train, feature["overflow"] = job.options["train"], "truncate"
    return {
        "cache_dir": f"{job.folder}/{job.store}",
        "features": {"source": feature, "target": {**feature, "eos": True}},
        "data": {"train": train},
        "batching": {
            "method": job.options.get("method", "buckets"),
            "max_tokens": measure.MAX_TOKENS * job.options.get("workers", 1),
            **job.options.get("batching", {}),
        },
        **job.options.get("config", {}),
    }


def build(job):
    workers = job.options.get("workers", 1)
    input_fn = make_input_fn(config_of(job), epochs=job.epochs, start=job.options.get("resume"))
    context = tf.distribute.InputContext(workers, 0, workers)
    return input_fn.numpy(context) if job.options.get("numpy") else iter(input_fn(context))


def count(batch):
    def values(key):
        return batch[key] if isinstance(batch[key], np.ndarray) else batch[key].numpy()

    sides = ("source", "target")
    return (
        np.count_nonzero(values("index") >= 0),
        sum(values(f"{side}_length").sum() for side in sides),
        sum(math.prod(batch[f"{side}_ids"].shape) for side in sides),
    )


if __name__ == "__main__":
    measure.run(build, count, reads_ahead=True)

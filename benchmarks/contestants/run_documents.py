"""tfseq on long documents, split and packed. Its options are model, workers and prepare."""

import json
import sys

import measure
import numpy as np
import tensorflow as tf

from tfseq import make_input_fn, prepare

WIDTH, ROWS = 2048, 8


def config_of(job):
    tokenizer = {"type": "huggingface", "model": job.options["model"], "eos_token": "<|endoftext|>"}
    text = {"tokenizer": tokenizer, "eos": True, "max_length": WIDTH, "overflow": "split"}
    return {
        "cache_dir": f"{job.folder}/{job.store}",
        "features": {"text": text},
        "data": {"train": {"path": job.source}},
        "batching": {
            "method": "packed",
            "max_tokens": WIDTH * ROWS * job.options.get("workers", 1),
        },
    }


def build(job):
    workers = job.options.get("workers", 1)
    input_fn = make_input_fn(config_of(job), epochs=job.epochs)
    return iter(input_fn(tf.distribute.InputContext(workers, 0, workers)))


def count(batch):
    """In place of pairs, it counts the tokens of the whole update."""
    real = np.sum(batch["text_length"].numpy())
    return int(batch["text_update_tokens"]), real, batch["text_ids"].shape.num_elements()


if __name__ == "__main__":
    job = measure.Job(**json.loads(sys.argv[1]))
    if job.options.get("prepare"):
        measure.run_once(lambda: prepare(config_of(job)))
    elif job.options.get("idle"):
        measure.run_once(lambda: tf.constant(0) + 1)
    else:
        measure.run(build, count, reads_ahead=True)

"""A tiny translation task, for the tests of training."""

import contextlib
import json
import os
import socket
import subprocess
import sys

import numpy as np
import tensorflow as tf
import yaml

from tests import support
from tfseq.training import checkpoints


def write_corpus(folder, count=60, seed=0):
    """Ten updates of `settings` cross an epoch's end."""
    lines = support.sentences(count, seed, longest=5)
    support.write_lines(folder / "source.txt", lines)
    support.write_lines(folder / "target.txt", [" ".join(line.split()[::-1]) for line in lines])
    return {"files": {name: str(folder / f"{name}.txt") for name in ("source", "target")}}


def settings(sentencepiece_model, corpus, **changes):
    """Each change is merged into its section."""
    tokenizer = {"type": "sentencepiece", "model": sentencepiece_model}
    sections = {
        "features": {
            "source": {"tokenizer": tokenizer},
            "target": {"tokenizer": tokenizer, "eos": True},
        },
        "data": {"train": corpus},
        "batching": {"method": "sorted", "max_sentences": 11},
        "model": {"layers": 1, "width": 16, "feed_forward": 16, "heads": 2, "dropout": 0.0},
        "training": {
            "updates": 10,
            "learning_rate": 0.01,
            "warmup_updates": 3,
            "clip_norm": 0.5,
            "checkpoint_every": 2,
        },
        "decoding": {},
    }
    return {"task": "translation"} | {key: sections[key] | changes.get(key, {}) for key in sections}


def two_devices():
    # With the default collectives, a process can have strategies of one size only.
    return tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"], tf.distribute.ReductionToOneDevice())


def write_config(path, config):
    path.write_text(yaml.safe_dump(config))
    return str(path)


def tensors(folder):
    reader = tf.train.load_checkpoint(f"{folder}/variables")
    return {name: reader.get_tensor(name) for name in reader.get_variable_to_shape_map()}


def largest_difference(*model_dirs):
    """Between the last checkpoints of two runs, which must be at the same place in the data."""
    folders = [checkpoints.complete(str(each))[-1] for each in model_dirs]
    first, second = map(checkpoints.read_state, folders)
    assert (first.update, first.position) == (second.update, second.position)
    first, second = map(tensors, folders)
    assert first.keys() == second.keys()
    return max(np.abs(first[name] - second[name]).max() for name in first)


@contextlib.contextmanager
def workers(programs, stem):
    """Starts Python for each, as one cluster if they are several. Yields processes and logs."""
    with contextlib.ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server(("localhost", 0))) for _ in programs]
        cluster = {"worker": [f"localhost:{each.getsockname()[1]}" for each in sockets]}
    logs = [stem.with_suffix(f".{index}.log") for index in range(len(programs))]
    with contextlib.ExitStack() as stack:
        processes = []
        for index, program in enumerate(programs):
            tf_config = {"cluster": cluster, "task": {"type": "worker", "index": index}}
            process = subprocess.Popen(
                [sys.executable, *program],
                env=os.environ | {"TF_CONFIG": json.dumps(tf_config) if programs[1:] else ""},
                stderr=stack.enter_context(logs[index].open("wb")),
            )
            stack.callback(process.kill)
            processes.append(process)
        yield processes, logs

"""CPU time of `type: huggingface` beside `tokenizers` and `tiktoken`, and its growth with length.

usage: python benchmarks/pretrained_speed.py FILE [FILE ...] --models MODEL ... [--newest FOLDER]

A MODEL is a tokenizer.json, its folder, or hf://owner/name. FOLDER holds another version of the
reference: `pip install --no-deps --target FOLDER tokenizers`. Each file is encoded in one call,
as a pool is. Needs the `benchmark` extra.
"""

import argparse
import json
import os
import pathlib
import subprocess
import sys
import time

import tensorflow as tf
import tiktoken
from tokenizers_speed import best_seconds, worst_growth

import tfseq
from tfseq.support.lines import read_lines
from tfseq.tokenizers.huggingface.files import locate
from tfseq.tokenizers.huggingface.parts import flattened
from tfseq.tokenizers.huggingface.pre_tokenizers import BYTE_CHARACTERS

REFERENCE = pathlib.Path(__file__).parent / "contestants" / "run_tokenizers.py"
# tiktoken's own spelling of GPT-2's pattern, which its engine runs faster.
GPT2 = r"'(?:[sdmt]|ll|ve|re)| ?\p{L}++| ?\p{N}++| ?[^\s\p{L}\p{N}]++|\s++$|\s+(?!\S)|\s"


def as_tiktoken(path):
    """Its encoder of one line, if the model is a byte-level BPE behind one pattern."""
    spec = json.loads(pathlib.Path(path).read_bytes())
    steps = list(flattened(spec["pre_tokenizer"], "pretokenizers"))
    kinds = [step["type"] for step in steps]
    if spec["normalizer"] or kinds not in (["ByteLevel"], ["Split", "ByteLevel"]):
        return None
    added = {token["content"] for token in spec["added_tokens"]}
    as_bytes = str.maketrans(BYTE_CHARACTERS, bytes(range(256)).decode("latin-1"))
    vocab = spec["model"]["vocab"]
    ranks = {t.translate(as_bytes).encode("latin-1"): vocab[t] for t in vocab.keys() - added}
    pattern = steps[0]["pattern"]["Regex"] if kinds[0] == "Split" else GPT2
    encoding = tiktoken.Encoding(path, pat_str=pattern, mergeable_ranks=ranks, special_tokens={})
    return encoding.encode_ordinary


def reference_seconds(path, lines, folder):
    environment = os.environ | ({"PYTHONPATH": folder} if folder else {})
    command = [sys.executable, REFERENCE, path]
    version, seconds = subprocess.check_output(
        command, input=json.dumps(lines), env=environment, text=True
    ).split()
    return f"tokenizers {version}", float(seconds)


def measure(model, texts, newest):
    path = locate(model, None)["model"]
    start = time.process_time()
    tokenizer = tfseq.load_tokenizer({"type": "huggingface", "model": path})
    loading = time.process_time() - start
    encode, with_offsets = (
        tf.function(each, [tf.TensorSpec([None], tf.string)])
        for each in (tokenizer.encode, tokenizer.encode_with_offsets)
    )
    pools, lines = list(map(tf.constant, texts)), sum(texts, [])
    jobs = {"tfseq": (encode, pools), "with offsets": (with_offsets, pools)}
    if rival := as_tiktoken(path):
        jobs["tiktoken"] = rival, lines
    seconds = dict(zip(jobs, best_seconds(*jobs.values()), strict=True))
    seconds.update(reference_seconds(path, lines, each) for each in {None, newest})
    times = ", ".join(f"{name} {1e6 * each / len(lines):.1f}" for name, each in seconds.items())
    print(f"{model} | {loading:.1f} | {times} | {worst_growth(encode, rounds=1)}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+")
    parser.add_argument("--models", nargs="+", required=True)
    parser.add_argument("--newest")
    arguments = parser.parse_args()
    # As inside tf.data, where each op runs on one thread.
    tf.config.threading.set_intra_op_parallelism_threads(1)
    texts = [[line for chunk in read_lines(path) for line in chunk] for path in arguments.files]
    print("Model | Loading, s | µs a line | Worst growth | Slowest long line, s")
    for model in arguments.models:
        measure(model, texts, arguments.newest)


if __name__ == "__main__":
    main()

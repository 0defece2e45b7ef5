"""CPU time of each tokenizer beside its reference, and how that time grows with a line's length.

usage: python benchmarks/tokenizers_speed.py FOLDER FILE [FILE ...]

Vocabularies of 16,000 entries are built from the files into FOLDER, and kept for the next run.
Each file is encoded in one call, as a pool is. Needs the `test` extra. pretrained_speed.py
measures `type: huggingface`.
"""

import functools
import os
import sys
import time

import pyonmttok
import sentencepiece
import tensorflow as tf
import tokenizers

import tfseq
from tfseq.pipeline.vocabularies import build_vocabularies
from tfseq.support.lines import read_lines

ROUNDS = 3
RULES = {
    "mode": "aggressive",
    "joiner_annotate": True,
    "segment_numbers": True,
    "segment_alphabet_change": True,
}
RUNS = ["a", ".", "0", " ", "a ", "a-", "ー", "ー〱", "\u0301", "｟", "☃", "\x01"]
SHORT, LONG = 20_000, 200_000


def contestants(folder):
    """By name: tfseq's settings, and a function that loads the reference's encoder of one line."""
    path = functools.partial(os.path.join, folder)
    unigram, bpe = ({"type": "sentencepiece", "model": path(name)} for name in ("unigram", "bpe"))
    listed = {"vocabulary": path("restriction.txt"), "vocabulary_threshold": 50}
    return {
        "unigram": (unigram, lambda: sentencepiece.SentencePieceProcessor(path("unigram")).encode),
        "bpe": (bpe, lambda: sentencepiece.SentencePieceProcessor(path("bpe")).encode),
        "restricted unigram": (
            unigram | listed,
            lambda: pyonmttok.Tokenizer(
                "none",
                sp_model_path=path("unigram"),
                vocabulary_path=listed["vocabulary"],
                vocabulary_threshold=50,
            ),
        ),
        "opennmt": (
            {"type": "opennmt", "vocabulary": path("opennmt.txt"), **RULES},
            lambda: pyonmttok.Tokenizer(**RULES),
        ),
        "wordpiece": (
            {"type": "wordpiece", "vocabulary": path("wordpiece.txt"), "lowercase": True},
            lambda: tokenizers.BertWordPieceTokenizer(path("wordpiece.txt")).encode,
        ),
        "whitespace": ({"type": "whitespace", "vocabulary": path("words.txt")}, lambda: str.split),
    }


def load(name, settings, files):
    if not os.path.exists(settings.get("vocabulary") or settings["model"]):
        config = {
            "features": {"text": {"tokenizer": settings}},
            "data": {"train": {"files": {"text": files}}},
        }
        kind = "bpe" if name == "bpe" else "unigram"
        build_vocabularies(
            config, size=16_000, model_type=kind, normalization="nmt_nfkc", byte_fallback=False
        )
    return tf.function(tfseq.load_tokenizer(settings).encode, [tf.TensorSpec([None], tf.string)])


def best_seconds(*jobs, rounds=ROUNDS):
    """For each pair of a function and its inputs, the least CPU time in interleaved rounds."""
    best = [float("inf")] * len(jobs)
    for _ in range(rounds):
        for place, (function, inputs) in enumerate(jobs):
            start = time.process_time()
            for each in inputs:
                function(each)
            best[place] = min(best[place], time.process_time() - start)
    return best


def worst_growth(encode, rounds=ROUNDS):
    """The run whose time per character grows most from the short line to the long one."""
    growth = {}
    for run in RUNS:
        lines = [tf.constant([f"x{run * (length // len(run))}x"]) for length in (SHORT, LONG)]
        short, long = best_seconds(*((encode, [line]) for line in lines), rounds=rounds)
        growth[run] = (long / LONG) / (short / SHORT), long
    run = max(growth, key=growth.get)
    return f"{growth[run][0]:.1f} ({ascii(run)}) | {max(t for _, t in growth.values()):.2f}"


def main(folder, *files):
    # As inside tf.data, where each op runs on one thread.
    tf.config.threading.set_intra_op_parallelism_threads(1)
    texts = [[line for chunk in read_lines(path) for line in chunk] for path in files]
    pools, lines = list(map(tf.constant, texts)), sum(texts, [])
    print("Tokenizer | µs a line | Reference | Ratio | Worst growth | Slowest long line, s")
    for name, (settings, load_reference) in contestants(folder).items():
        encode = load(name, settings, files)
        seconds = best_seconds((encode, pools), (load_reference(), lines))
        ours, theirs = (1e6 * each / len(lines) for each in seconds)
        row = f"{name} | {ours:.1f} | {theirs:.1f} | {theirs / ours:.1f} | {worst_growth(encode)}"
        print(row, flush=True)


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])

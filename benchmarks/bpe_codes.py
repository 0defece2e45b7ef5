"""Holds BPE codes against subword-nmt and pyonmttok on whole files, and times `apply-bpe`.

    python benchmarks/bpe_codes.py FOLDER news.de news.en --others ntrex/*

32,000 codes are learned from the first files into FOLDER. Needs the `benchmark` extra.
"""

import argparse
import collections
import pathlib
import subprocess
import sys
import time

import pyonmttok
import tensorflow as tf
from rounds import print_table
from subword_nmt import apply_bpe
from workspace import read_lines

import tfseq

MERGES, THRESHOLD, ROUNDS = 32_000, 50, 3
RULES = {"mode": "aggressive", "joiner_annotate": True}


def by_command(lines, *arguments):
    command = [pathlib.Path(sys.executable).with_name("subword-nmt"), *map(str, arguments)]
    given = "".join(f"{line}\n" for line in lines).encode()
    done = subprocess.run(command, input=given, capture_output=True, check=True)
    return done.stdout.decode().split("\n")[:-1]


def write_counts(path, lines):
    """subword-nmt cannot read back a piece that holds a line break of Unicode, such as U+0085."""
    pieces = (each for line in lines for each in line.split(" "))
    counts = collections.Counter(each for each in pieces if each.splitlines() == [each])
    path.write_text("".join(f"{piece} {count}\n" for piece, count in counts.most_common()))
    return str(path)


def by_library(lines, codes, counts, threshold):
    """The command ends a line at U+0085 too, and glues the pieces on both sides of it together."""
    with open(codes, encoding="utf-8") as merges, open(counts, encoding="utf-8") as listed:
        allowed = apply_bpe.read_vocabulary(listed, threshold) if threshold else None
        return list(map(apply_bpe.BPE(merges, vocab=allowed).process_line, lines))


def differing(settings, lines, expected):
    rows = tfseq.load_tokenizer(settings).tokenize(lines).to_list()
    # subword-nmt keeps the CR of a line that ends in CR LF. It is no part of a piece.
    pairs = zip(rows, (line.removesuffix("\r") for line in expected), strict=True)
    return sum(row != [x.encode() for x in line.split(" ") if x] for row, line in pairs)


def seconds(work):
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=pathlib.Path)
    parser.add_argument("files", nargs="+")
    parser.add_argument("--others", nargs="*", default=[])
    flags = parser.parse_args()
    tf.config.threading.set_intra_op_parallelism_threads(1)
    tf.config.threading.set_inter_op_parallelism_threads(1)
    pools = list(map(read_lines, flags.files))
    timed, codes = sum(pools, []), flags.folder / "codes"
    lines = timed + sum(map(read_lines, flags.others), [])
    flags.folder.mkdir(parents=True, exist_ok=True)
    if not codes.exists():
        codes.write_text("\n".join(by_command(timed, "learn-bpe", "-s", MERGES)))

    apply, rows = ["apply-bpe", "-c", codes], []
    counts = write_counts(flags.folder / "counts", by_command(timed, *apply))
    for threshold in (None, THRESHOLD):
        restricted = ["--vocabulary", counts, "--vocabulary-threshold", threshold]
        own = apply + restricted if threshold else apply
        settings = {"type": "subword_nmt", "codes": codes, "vocabulary": counts}
        settings["vocabulary_threshold"] = threshold
        wrong = differing(settings, lines, by_command(lines, *own))
        encode = tf.function(
            tfseq.load_tokenizer(settings).encode, [tf.TensorSpec([None], tf.string)]
        )
        jobs = (
            lambda encode=encode: [encode(each) for each in pools],
            lambda own=own: by_command(timed, *own),
            lambda own=own: by_command([], *own),
        )
        times = zip(*([seconds(job) for job in jobs] for _ in range(ROUNDS)), strict=True)
        ours, theirs, loading = (1e6 * min(each) / len(timed) for each in times)
        speeds = [f"{each:.1f}" for each in (ours, theirs - loading, (theirs - loading) / ours)]
        rows.append([f"`apply-bpe`, threshold {threshold}", str(wrong), *speeds])
        wrong = differing(settings, lines, by_library(lines, codes, counts, threshold))
        rows.append([f"`BPE.process_line`, threshold {threshold}", str(wrong), "", "", ""])

    options = RULES | {"bpe_model_path": str(codes)}
    counts = write_counts(
        flags.folder / "onmt", map(" ".join, map(pyonmttok.Tokenizer(**options), timed))
    )
    for more in ({}, {"vocabulary_path": counts, "vocabulary_threshold": THRESHOLD}):
        expected = list(map(" ".join, map(pyonmttok.Tokenizer(**options, **more), lines)))
        wrong = differing(
            {"type": "opennmt", "vocabulary": counts} | options | more, lines, expected
        )
        rows.append(
            [f"pyonmttok, threshold {more.get('vocabulary_threshold')}", str(wrong), "", "", ""]
        )
    print_table(
        ["Beside", f"Lines of {len(lines):,} that differ", "µs a line", "Its µs", "Ratio"], rows
    )


if __name__ == "__main__":
    main()

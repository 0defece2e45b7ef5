"""Holds tfseq's windows against those of Hugging Face's `tokenizers`.

  same    Counts the windows that differ in ids or offsets, and the spans that are not minimal.
  speed   Windows per CPU second, side by side.
  model   F1 of a pretrained model on each side's windows. Needs torch and transformers.
  fit     Trains the reference encoder on 200 questions, scores it on them, and checks its export.

Usage: python benchmarks/squad_windows.py same|speed|model|fit FILE.json...
"""

import argparse
import contextlib
import io
import itertools
import json
import pathlib
import statistics
import tempfile
import time

import huggingface_hub
import numpy as np
import tensorflow as tf
import tokenizers

import tfseq
import tfseq.cli
from tfseq.rows.questions.scores import squad_scores

MODEL = "distilbert/distilbert-base-cased-distilled-squad"
LENGTH, OVERLAP, QUESTION_LENGTH, ANSWER_LENGTH = 384, 128, 64, 30


def questions_in(path):
    return [
        {**qa, "context": paragraph["context"]}
        for article in json.loads(pathlib.Path(path).read_bytes())["data"]
        for paragraph in article["paragraphs"]
        for qa in paragraph["qas"]
    ]


def config_for(path, vocabulary):
    feature = {"tokenizer": {"type": "wordpiece", "vocabulary": vocabulary}}
    return {
        "task": "qa",
        "features": {"question": feature, "context": feature},
        "data": {"train": {"path": path}, "eval": {"path": path}},
        "windows": {"length": LENGTH, "overlap": OVERLAP},
    }


def reference_tokenizer(vocabulary):
    return tokenizers.BertWordPieceTokenizer.from_file(vocabulary, lowercase=False)


def reference_pairs(questions, vocabulary):
    """`tokenizers` cuts only one side of a pair, so the questions are cut beforehand."""
    texts = [each["question"] for each in questions]
    encoded = reference_tokenizer(vocabulary).encode_batch(texts, add_special_tokens=False)
    return [
        (each["question"][: tokens.offsets[:QUESTION_LENGTH][-1][1]], each["context"])
        for each, tokens in zip(questions, encoded, strict=True)
    ]


def windowing_tokenizer(vocabulary):
    tokenizer = reference_tokenizer(vocabulary)
    tokenizer.enable_truncation(LENGTH, stride=OVERLAP, strategy="only_second")
    return tokenizer


def reference_windows(questions, vocabulary):
    """For each question, its windows' ids and offsets."""
    encoded = windowing_tokenizer(vocabulary).encode_batch(reference_pairs(questions, vocabulary))
    return [
        [
            (
                tuple(window.ids),
                np.where(np.equal(window.sequence_ids, 1)[:, None], window.offsets, -1),
            )
            for window in (first, *first.overflowing)
        ]
        for first in encoded
    ]


def unpadded(batch):
    """Each row's fields, of which the ids are a tuple."""
    for row, length in enumerate(batch["attention_mask"].sum(axis=1)):
        yield {
            "ids": tuple(batch["input_ids"][row, :length].tolist()),
            "offsets": batch["offsets"][row, :length],
            **{key: batch[key][row] for key in ("index", "window")},
            "run": batch["offsets"][row, batch["start_positions"][row] :][
                : batch["end_positions"][row] - batch["start_positions"][row] + 1
            ],
        }


def same(path, vocabulary):
    questions = questions_in(path)
    expected = reference_windows(questions, vocabulary)
    input_fn = tfseq.make_input_fn(config_for(path, vocabulary), "eval")
    windows = [each for batch in input_fn().as_numpy_iterator() for each in unpadded(batch)]
    different = labelled = not_minimal = 0
    for window in windows:
        ids, offsets = expected[window["index"]][window["window"]]
        different += ids != window["ids"] or not np.array_equal(offsets, window["offsets"])
        starts, ends = window["run"].T
        if starts[0] >= 0:
            answer = questions[window["index"]]["answers"][0]
            first, stop = answer["answer_start"], answer["answer_start"] + len(answer["text"])
            labelled += 1
            not_minimal += not (
                starts[0] <= first < min(starts[1:], default=np.inf)
                and ends[-1] >= stop > max(ends[:-1], default=0)
            )
    return {
        "windows": len(windows),
        "reference_windows": sum(map(len, expected)),
        "different": different,
        "labelled": labelled,
        "not_minimal": not_minimal,
    }


def speed(path, vocabulary, rounds=5):
    """tfseq reads its store, labels, buckets and pads. `tokenizers` encodes strings in memory."""
    pairs = reference_pairs(questions_in(path), vocabulary)
    tokenizer = windowing_tokenizer(vocabulary)
    dataset = tfseq.make_input_fn(config_for(path, vocabulary), "train", epochs=10)()
    counts = dataset.map(lambda batch: batch["update_windows"])
    sides = {
        "tfseq": lambda: sum(counts.as_numpy_iterator()),
        "tokenizers": lambda: sum(
            1 + len(each.overflowing) for each in tokenizer.encode_batch(pairs)
        ),
    }
    rates = {name: [] for name in sides}
    for _, (name, run) in itertools.product(range(rounds), sides.items()):
        began = time.process_time()
        windows = run()
        rates[name].append(windows / (time.process_time() - began))
    medians = {name: round(statistics.median(each)) for name, each in rates.items()}
    return {**medians, "ratio": round(medians["tfseq"] / medians["tokenizers"], 2)}


def model(path, vocabulary):
    questions = questions_in(path)
    expected = reference_windows(questions, vocabulary)
    input_fn = tfseq.make_input_fn(config_for(path, vocabulary), "eval")
    batches = list(input_fn().as_numpy_iterator())
    distinct = {each["ids"] for batch in batches for each in unpadded(batch)}
    logits = pretrained_logits(distinct | {ids for windows in expected for ids, _ in windows})

    def padded_logits(batch):
        both = np.zeros((2, *batch["input_ids"].shape), np.float32)
        for row, window in enumerate(unpadded(batch)):
            both[:, row, : len(window["ids"])] = logits[window["ids"]]
        return both

    results = ((batch, padded_logits(batch)) for batch in batches)
    answers = {
        "tfseq": [each.text for each in tfseq.best_answers(results, input_fn.values("context"))],
        "tokenizers": [
            reference_answer(each["context"], windows, logits)
            for each, windows in zip(questions, expected, strict=True)
        ],
    }
    golds = [[answer["text"] for answer in each["answers"]] for each in questions]
    scores = {side: squad_scores(found, golds) for side, found in answers.items()}
    return {**scores, "different_answers": sum(map(str.__ne__, *answers.values()))}


def pretrained_logits(windows):
    """`[2, length]` for each distinct window, so that one which both sides make is run once."""
    import torch
    import transformers

    network, logits = transformers.AutoModelForQuestionAnswering.from_pretrained(MODEL).eval(), {}
    with torch.inference_mode():
        for _, group in itertools.groupby(sorted(windows, key=len), len):
            alike = list(group)
            output = network(torch.tensor(alike))
            both = torch.stack([output.start_logits, output.end_logits], 1).numpy()
            logits.update(zip(alike, both, strict=True))
    return logits


def reference_answer(context, windows, logits, candidates=20):
    """The usual decoding, without tfseq: the best valid pair of the 20 best starts and ends."""
    spans = []
    for ids, offsets in windows:
        starts, ends = logits[ids]
        for i, j in itertools.product(*(np.argsort(-each)[:candidates] for each in (starts, ends))):
            if i <= j < i + ANSWER_LENGTH and offsets[i, 0] >= 0 and offsets[j, 0] >= 0:
                spans.append((starts[i] + ends[j], context[offsets[i, 0] : offsets[j, 1]]))
    return max(spans, default=(0, ""))[1]


def fit(path, vocabulary):
    questions = questions_in(path)[:200]
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        pathlib.Path("questions.json").write_text(json.dumps(questions))
        config = {
            **config_for("questions.json", vocabulary),
            "cache_dir": "cache",
            "batching": {"max_tokens": 2048},
            "model": {"layers": 2, "width": 32, "feed_forward": 64, "heads": 2, "dropout": 0},
            "training": {
                "updates": 500,
                "learning_rate": 0.01,
                "warmup_updates": 30,
                "schedule": "constant",
                "cooldown": 0.3,
                "label_smoothing": 0,
            },
        }
        pathlib.Path("config.yaml").write_text(json.dumps(config))
        began = time.process_time()
        tfseq.cli.run(["train", "--config=config.yaml", "--model_dir=model"])
        seconds = time.process_time() - began
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            tfseq.cli.run(["evaluate", "--model_dir=model"])
        tfseq.cli.run(["predict", "--model_dir=model", "--input=questions.json", "--output=found"])
        tfseq.cli.run(["export", "--model_dir=model", "--output=export"])
        predicted = json.loads(pathlib.Path("found").read_bytes())
        texts = {side: [each[side] for each in questions] for side in ("question", "context")}
        exported = tf.saved_model.load("export")(**texts)["answer"].numpy()
    agreeing = sum(
        predicted[each["id"]] == answer.decode()
        for each, answer in zip(questions, exported, strict=True)
    )
    scores = json.loads(printed.getvalue())
    return {**scores, "training_cpu_seconds": round(seconds), "export_agrees_on": agreeing}


def main():
    checks = {check.__name__: check for check in (same, speed, model, fit)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("check", choices=checks)
    parser.add_argument("files", nargs="+", help="in SQuAD's format")
    parser.add_argument("--vocabulary", default=MODEL, help="a cased model on Hugging Face")
    arguments = parser.parse_args()
    vocabulary = huggingface_hub.hf_hub_download(arguments.vocabulary, "vocab.txt")
    for path in arguments.files:
        print(pathlib.Path(path).name, checks[arguments.check](path, vocabulary), flush=True)


if __name__ == "__main__":
    main()

"""Holds `type: huggingface` against `tokenizers` on whole corpora, and fails if anything differs.

usage: python -m benchmarks.pretrained_ids CORPORA MODEL [MODEL ...] [--windows]

CORPORA is the folder of public corpora that the tests read. A MODEL is a tokenizer.json, its
folder, or hf://owner/name. With --windows it compares question answering's windows and spans
instead of ids, offsets and decoded text. Run it from the root, with the `test` extra.
"""

import argparse
import gc
import json
import pathlib
import sys
import tempfile

import tfseq
from tests import questions, support
from tests.tokenizers.huggingface import families
from tfseq.tokenizers.huggingface.files import locate

TEXTS_AT_ONCE = 10_000


def read_texts(corpora):
    def lines(pattern):
        return [line for path in sorted(corpora.glob(pattern)) for line in support.read_lines(path)]

    problems = map(json.loads, lines("tables/gsm8k.jsonl"))
    code = sorted(pathlib.Path(json.__file__).parents[1].glob("[a-c]*.py"))
    return {
        "news": lines("news/news.*"),
        "ntrex": lines("ntrex/*.txt"),
        "gsm8k": [text for each in problems for text in each.values()],
        "Python files": [path.read_text(encoding="utf-8") for path in code],
        "random": families.random_texts(20_000, seed=2),
    }


def compare_ids(path, texts_by_name):
    pair, wrong = families.Pair({"type": "huggingface", "model": path}), 0
    for name, texts in texts_by_name.items():
        counts = dict.fromkeys(("ids", "offsets", "decoded"), 0)
        for start in range(0, len(texts), TEXTS_AT_ONCE):
            for kind, found in pair.differences(texts[start : start + TEXTS_AT_ONCE]).items():
                counts[kind] += len(found)
                print(f"    {kind} of {min(found, key=len)[:200]!a}")
        print(f"  {name}: of {len(texts):,} texts, these differ: {counts}", flush=True)
        wrong += sum(counts.values())
    return wrong


def compare_windows(path, corpora):
    records = [
        each for file in corpora.glob("*quad*/*.json") for each in questions.from_squad(file)
    ]
    with tempfile.TemporaryDirectory() as folder:
        tokenizer, windows = {"type": "huggingface", "model": path}, {"length": 384, "overlap": 128}
        config = questions.config(
            pathlib.Path(folder), records, tokenizer, windows=windows, max_tokens=16_384
        )
        del config["features"]["question"]["max_length"]
        found = questions.windows_of(support.as_numpy(tfseq.make_input_fn(config, "eval")()))
    expected = questions.reference_windows(records, path, 384, 128, question_length=64)
    wrong = sum(found.get(key) != expected.get(key) for key in found.keys() | expected.keys())
    spans = sum(bool(each["start_positions"]) for each in expected.values())
    print(f"  {wrong:,} of {len(expected):,} windows differ; {spans:,} have a span", flush=True)
    return wrong


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", type=pathlib.Path)
    parser.add_argument("models", nargs="+")
    parser.add_argument("--windows", action="store_true")
    arguments = parser.parse_args()
    # Collecting would take much of the time, among millions of small lists.
    gc.disable()
    compare = compare_windows if arguments.windows else compare_ids
    data, wrong = arguments.corpora if arguments.windows else read_texts(arguments.corpora), 0
    for model in arguments.models:
        print(model, flush=True)
        wrong += compare(locate(model, None)["model"], data)
    sys.exit(bool(wrong))


if __name__ == "__main__":
    main()

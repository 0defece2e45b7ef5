"""Scores what `tfseq predict` wrote for examples/tagger.py against a CoNLL file, with seqeval.

python benchmarks/entity_f1.py dev.conll dev.jsonl
"""

import json
import pathlib
import re
import sys

from seqeval.metrics import classification_report


def main(conll, predictions):
    sentences = re.split(r"\n\s*\n", pathlib.Path(conll).read_text(encoding="utf-8").strip())
    expected = [[line.split()[-1] for line in each.split("\n")] for each in sentences]
    found = [
        json.loads(line)["tags"] for line in pathlib.Path(predictions).read_text().splitlines()
    ]
    # The last words have no tag if the tokenizer removes them, or if they are cut off.
    found = [
        ours + ["O"] * (len(theirs) - len(ours))
        for ours, theirs in zip(found, expected, strict=True)
    ]
    print(classification_report(expected, found, digits=4, zero_division=0))


if __name__ == "__main__":
    main(*sys.argv[1:])

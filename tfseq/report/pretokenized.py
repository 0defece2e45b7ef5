"""Holds online tokenization against a copy of the corpus that was tokenized beforehand."""

import itertools
import os
from collections.abc import Iterator

import tensorflow as tf

from tfseq.pipeline.input_fn import InputFn
from tfseq.report.findings import Finding
from tfseq.report.survey import SHOWN_PLACES, Place, shortened
from tfseq.support.lines import read_lines
from tfseq.support.progress import progress
from tfseq.tokenizers import markers

_TOKENS_BEFORE = 5
# The copy of a line is several times as long, and the corpus may have raised its own limit.
_LONGEST_LINE = 2**28


def differences(input_fn: InputFn, feature: str, path: str, examples: int) -> Iterator[Finding]:
    tokenizer = input_fn.encoders[feature].tokenizer
    settings = input_fn.config.features[feature].tokenizer
    assert tokenizer and settings
    tokenize = tf.function(
        lambda texts: markers.as_lines(tokenizer.tokenize(texts)),
        [tf.TensorSpec([None], tf.string)],
        autograph=False,
    )
    texts, lines, count, places = input_fn.values(feature), 0, 0, list[Place]()
    with progress(f"Comparing with {os.path.basename(path)}", examples) as advance:
        for copies in read_lines(path, max_line_bytes=_LONGEST_LINE):
            online = tokenize(tf.constant(list(itertools.islice(texts, len(copies))), tf.string))
            pairs = zip(online.numpy(), copies, strict=False)
            for index, (found, copy) in enumerate(pairs, lines):
                ours, theirs = found.split(), copy.encode().split()
                if ours != theirs and not input_fn.locate(index).fault:
                    count += 1
                    if count <= SHOWN_PLACES:
                        place = {"index": index, "file": path, "line": index + 1}
                        places.append({**place, "text": _from_first_difference(ours, theirs)})
            lines += len(copies)
            advance(len(copies))

    if lines != examples:
        message = (
            f"{path} has {lines:,} lines, but {feature} has {examples:,} examples. Give a copy "
            "with a line for each."
        )
        yield Finding("error", "tokenized_line_count", message)
    if count:
        message = f"Online tokenization of {feature} differs from {path} on {count:,} lines. "
        if count <= settings.most_ties * lines:
            message += "So few may be ties of equal score, which do no harm."
            yield Finding("warning", "tokenization_differs", message, count, places)
        else:
            message += "Give the tokenizer the model and the options that made that file."
            yield Finding("error", "tokenization_differs", message, count, places)


def _from_first_difference(online: list[bytes], offline: list[bytes]) -> dict[str, str]:
    pairs = enumerate(itertools.zip_longest(online, offline))
    start = max(next(place for place, (a, b) in pairs if a != b) - _TOKENS_BEFORE, 0)
    return {
        name: shortened("… " * bool(start) + b" ".join(tokens[start:]).decode(errors="replace"))
        for name, tokens in (("online", online), ("file", offline))
    }

"""sacreBLEU's BLEU and chrF, against one reference or several."""

import itertools

import sacrebleu
import tensorflow as tf

from tfseq.errors import DataError
from tfseq.pipeline.input_fn import InputFn
from tfseq.support.lines import read_lines
from tfseq.support.log import logger
from tfseq.support.signatures import refuse_markup
from tfseq.tokenizers import looks_like_pieces, markers
from tfseq.training.inference import Scores

NAMES = ("bleu", "chrf")


def references(input_fn: InputFn) -> list[list[str]]:
    """Each example's: its target, and its line of each of its corpus's `extra_references`."""
    found = [[line] for line in input_fn.values("target")]
    corpora, sizes = input_fn.config.split("eval").corpora, input_fn.split.sizes
    for corpus, size, end in zip(corpora, sizes, itertools.accumulate(sizes), strict=True):
        for path in corpus.extra_references or ():
            chunks = read_lines(path, corpus.encoding, corpus.max_line_bytes)
            lines = [line for chunk in chunks for line in chunk]
            refuse_markup(path, "".join(lines[:1]).encode())
            if len(lines) != size:
                raise DataError(
                    f"{path} has {len(lines):,} lines, but its corpus has {size:,} examples. Give "
                    "a line for each, and a blank one where there is no further reference."
                )
            for own, line in zip(found[end - size : end], lines, strict=True):
                own += [line] if line.strip() else []
    marker = getattr(input_fn.config.features["target"].tokenizer, "undo", None)
    return _as_words(found, marker) if marker else found


def scores(lines: list[str], expected: list[list[str]], tokenize: str) -> Scores:
    _warn_about_pieces(lines)
    streams = list(itertools.zip_longest(*expected))
    metrics = sacrebleu.BLEU(tokenize=tokenize, force=True), sacrebleu.CHRF()
    named = dict(zip(NAMES, metrics, strict=True))
    found: Scores = {name: each.corpus_score(lines, streams).score for name, each in named.items()}
    return found | {f"{name}_signature": str(each.get_signature()) for name, each in named.items()}


def _as_words(expected: list[list[str]], marker: str) -> list[list[str]]:
    """With `undo` the output is whole words, so references in pieces must become words too."""
    marked = tf.constant([line for own in expected for line in own if marker in line], tf.string)
    joined = iter(markers.join(tf.strings.split(marked), marker).numpy())
    return [[next(joined).decode() if marker in line else line for line in own] for own in expected]


def _warn_about_pieces(lines: list[str]) -> None:
    if marker := looks_like_pieces(lines):
        logger.warning(
            f"The text to be scored holds subword pieces, marked with {marker!r}, which inflates "
            f"BLEU. Add `undo: '{marker}'` to the target's whitespace tokenizer."
        )

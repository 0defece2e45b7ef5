"""sacreBLEU's BLEU and chrF, against one reference or several."""

import itertools
import re

import sacrebleu

from tfseq.corpus.segments import is_sgml, segments_of
from tfseq.errors import ConfigError, DataError
from tfseq.pipeline.input_fn import InputFn
from tfseq.support.lines import read_lines
from tfseq.support.signatures import refuse_markup
from tfseq.tokenizers import looks_like_pieces, markers
from tfseq.training.inference import Scores

NAMES = ("bleu", "chrf")

_HAN = re.compile("[\u3400-\u9fff]")
# Thai, Lao, Tibetan, Burmese, Khmer, and the kana of Japanese.
_OTHERS_WITHOUT_SPACES = re.compile("[\u0e00-\u109f\u1780-\u17ff\u3040-\u30ff]")
_MOST_KANA_IN_CHINESE = 0.1


def references(input_fn: InputFn) -> list[list[str]]:
    """Each example's: its target, and its line of each of its corpus's `extra_references`."""
    (column,) = input_fn.config.row_settings.columns_of("target")
    found = [[line] for line in input_fn.values(column)]
    corpora, sizes = input_fn.config.split("eval").corpora, input_fn.split.sizes
    for corpus, size, end in zip(corpora, sizes, itertools.accumulate(sizes), strict=True):
        for path in corpus.extra_references or ():
            lines = _lines_of(path, corpus.encoding, corpus.max_line_bytes)[: corpus.limit]
            if len(lines) != size:
                raise DataError(
                    f"{path} has {len(lines):,} lines, but its corpus has {size:,} examples. Give "
                    "a line for each, and a blank one where there is no further reference."
                )
            for own, line in zip(found[end - size : end], lines, strict=True):
                own += [line] if line.strip() else []
    marker = getattr(input_fn.config.features["target"].tokenizer, "undo", None)
    return [_as_words(own, marker) for own in found] if marker else found


def _lines_of(path: str, encoding: str, max_bytes: int) -> list[str]:
    if is_sgml(path):
        return [each.text for each in segments_of(path, encoding, max_bytes)]
    lines = [line for chunk in read_lines(path, encoding, max_bytes) for line in chunk]
    refuse_markup(path, "".join(lines[:1]).encode())
    return lines


def word_splitter(input_fn: InputFn, expected: list[list[str]]) -> str:
    """The name of sacreBLEU's tokenizer for a set: as the config says, or by its references."""
    config = input_fn.config
    named = {corpus.bleu_tokenize for corpus in config.split("eval").corpora}
    chosen = {each or config.decoding.bleu_tokenize for each in named}
    if len(chosen) > 1:
        raise ConfigError(
            f"The corpora of one set of data.eval have the bleu_tokenize {sorted(chosen)}. Give "
            "each a `name`, so that it is scored by itself."
        )
    if chosen != {"auto"}:
        return chosen.pop()
    text = "".join(own[0] for own in expected)
    han, others = (len(each.findall(text)) for each in (_HAN, _OTHERS_WITHOUT_SPACES))
    # Such a character is about a word, so they are set against the words of other scripts.
    if han + others <= len(_OTHERS_WITHOUT_SPACES.sub(" ", _HAN.sub(" ", text)).split()):
        return "13a"
    return "char" if others > han * _MOST_KANA_IN_CHINESE else "zh"


def scores(lines: list[str], expected: list[list[str]], tokenize: str) -> Scores:
    # Pieces that match would count as words, and inflate the score.
    if marker := looks_like_pieces([own[0] for own in expected]) or looks_like_pieces(lines):
        lines, expected = _as_words(lines, marker), [_as_words(own, marker) for own in expected]
    streams = list(itertools.zip_longest(*expected))
    metrics = sacrebleu.BLEU(tokenize=tokenize, force=True), sacrebleu.CHRF()
    named = dict(zip(NAMES, metrics, strict=True))
    found: Scores = {name: each.corpus_score(lines, streams).score for name, each in named.items()}
    return found | {f"{name}_signature": str(each.get_signature()) for name, each in named.items()}


def _as_words(lines: list[str], marker: str) -> list[str]:
    return [markers.undone(line, marker) if marker in line else line for line in lines]

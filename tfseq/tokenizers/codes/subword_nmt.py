"""`type: subword_nmt`: words between spaces, cut by the codes of subword-nmt or fastBPE."""

from typing import Literal

import tensorflow as tf

from tfseq.support.settings import Natural, Path
from tfseq.tokenizers import markers
from tfseq.tokenizers.base import blank_to_empty
from tfseq.tokenizers.codes.files import read_codes, read_frequent
from tfseq.tokenizers.codes.segmenting import Dialect, Segmenter
from tfseq.tokenizers.codes.tokenizer import Bpe, CodesTokenizer, Cut, matches
from tfseq.tokenizers.whitespace import WordListSettings
from tfseq.tokenizers.word_lists import read_word_list
from tfseq.tokenizers.words import Split, by_word, singly

MARKER = "@@"


class SubwordNmtTokenizer(CodesTokenizer):
    def _split(self, texts: tf.Tensor, cut: Cut) -> tf.RaggedTensor:
        return _split(texts, cut)

    def _are_joined(self, left: tf.Tensor, right: tf.Tensor) -> tf.Tensor:
        return matches(left, f".*{MARKER}")

    def from_pieces(self, pieces: tf.RaggedTensor) -> tf.Tensor:
        return markers.join(pieces, MARKER)


def _split(texts: tf.Tensor, cut: Cut) -> tf.RaggedTensor:
    """Only a space ends a word, so a tab is part of one. A line break counts as a space."""
    texts = tf.strings.regex_replace(blank_to_empty(texts), "[\r\n]", " ")
    return by_word(lambda words: cut(singly(words)), texts)


class SubwordNmtSettings(WordListSettings):
    """Splits at spaces, and cuts the words by BPE codes, with `@@` where a word goes on."""

    type: Literal["subword_nmt"]
    codes: Path
    """The codes, as subword-nmt or fastBPE learned them."""
    vocabulary_threshold: Natural | None = None
    """Splits further each piece whose count is below this, or that has none."""
    counts: Path | None = None
    """A file with a piece and its count on each line, which is `--vocabulary` in `subword-nmt
    apply-bpe`. By default, `vocabulary_threshold` takes the counts from `vocabulary`.
    """

    pieces_hold_spaces = True

    def load(self) -> SubwordNmtTokenizer:
        words = read_word_list(self.vocabulary)
        return SubwordNmtTokenizer(words, {"type": self.type}, self._bpe())

    def files(self) -> dict[str, str]:
        return super().files() | self.model_dump(include={"codes", "counts"}, exclude_none=True)

    def splitter(self) -> Split:
        segmenter = Segmenter(*self._bpe())
        return lambda texts: _split(texts, segmenter)

    def _bpe(self) -> Bpe:
        allowed = None
        if self.counts or self.vocabulary_threshold is not None:
            allowed = read_frequent(self.counts or self.vocabulary, self.vocabulary_threshold or 0)
        return Bpe(read_codes(self.codes), Dialect(MARKER), allowed)

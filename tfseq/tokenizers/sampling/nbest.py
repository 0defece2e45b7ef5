"""Unigram sampling among the n best segmentations of a whole text.

SentencePiece's kernel lists them, for a model whose characters stand for the letters' ids.
"""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from tfseq.support.ragged import joined, masked, row_numbers, row_sums
from tfseq.support.randomness import mixed
from tfseq.tokenizers.characters import as_strings, carry_forward, previous, running_count
from tfseq.tokenizers.sampling.letters import Letters, in_turns
from tfseq.tokenizers.sentencepiece.kernel import bare_kernel
from tfseq.tokenizers.words import regroup, singly

# About as many ids of candidates are in memory at once.
_IDS_AT_ONCE = 2**21
# The search takes quadratic time, so longer texts are sampled in parts of about this many tokens.
_LONGEST_TEXT = 256
# Two letters past the vocabulary, which no piece holds.
_MARKS = "!#"


class BestSampler(tf.Module):
    """`scores` has the log probability of each id."""

    def __init__(self, letters: Letters, scores: Sequence[float], alpha: float, size: int) -> None:
        super().__init__()
        self.letters, self._size = letters, size
        self._weights = tf.constant(alpha * np.array([*scores, 0, 0], np.float64))
        is_letter = letters.widths.numpy() == 1
        # From past the marks, and around the surrogates.
        codes = np.cumsum(is_letter) + ord(max(_MARKS))
        codes += 0x800 * (codes >= 0xD800)
        self._codes = tf.constant(codes, tf.int32)
        pieces = [
            "".join(chr(codes[each]) for each in letters.spellings.get(id_, (id_,)))
            for id_ in range(len(scores))
        ]
        self._kernel = bare_kernel(
            "UNIGRAM", [*pieces, *_MARKS], [*scores, 0, 0], nbest_size=size, return_nbest=True
        )

    def __call__(self, ids: tf.RaggedTensor, opens: tf.Tensor, seeds: tf.Tensor) -> tf.RaggedTensor:
        starts = tf.ragged.range(ids.row_starts(), ids.row_limits(), _LONGEST_TEXT)
        parts = tf.RaggedTensor.from_row_starts(ids.values, starts.values, validate=False)
        row = row_numbers(starts)
        seeds = mixed(tf.gather(seeds, row), starts.values - tf.gather(ids.row_splits, row))
        texts = self._as_texts(parts, opens)
        drawn = in_turns(
            parts, _IDS_AT_ONCE // self._size, lambda some: self._drawn(texts[some], seeds[some])
        )
        return regroup(drawn, starts.row_splits)

    def _as_texts(self, parts: tf.RaggedTensor, opens: tf.Tensor) -> tf.Tensor:
        """With a mark between words that a piece could otherwise join."""
        tokens = as_strings(tf.gather(self._codes, self.letters.spelled(singly(parts.values))))
        marks = tf.where(opens & ~self.letters.seams(parts.values), _MARKS[0], "")
        return joined(parts.with_values(marks + tokens))

    def _drawn(self, texts: tf.Tensor, seeds: tf.Tensor) -> tf.RaggedTensor:
        # A text may have fewer than n candidates. The marks take turns, to tell whose they are.
        count = tf.size(texts)
        found = self._kernel.tokenize(tf.gather(list(_MARKS), tf.range(count) % 2) + texts)
        marks = tf.gather(found.values, found.row_starts())
        opens, places = marks != previous(marks, -1), tf.range(tf.size(marks))
        text, rank = running_count(opens)[1:] - 1, places - carry_forward(places, opens)
        # The best after Gumbel noise is a draw in proportion to the exponent of the weight.
        uniform = (tf.cast(mixed(tf.gather(seeds, text), rank) % 2**52, tf.float64) + 0.5) / 2**52
        noisy = row_sums(tf.gather(self._weights, found)) - tf.math.log(-tf.math.log(uniform))
        is_best = noisy == tf.gather(tf.math.unsorted_segment_max(noisy, text, count), text)
        drawn = tf.gather(
            found, tf.math.unsorted_segment_max(tf.where(is_best, places, 0), text, count)
        )
        return masked(drawn, drawn.values < tf.size(self._codes))

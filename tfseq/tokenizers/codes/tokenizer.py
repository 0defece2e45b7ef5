"""What the tokenizers share that may cut their tokens further by BPE codes."""

import abc
import re
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

import tensorflow as tf

from tfseq.errors import ConfigError
from tfseq.support.ragged import row_counts, row_numbers
from tfseq.support.randomness import mixed
from tfseq.tokenizers.characters import previous
from tfseq.tokenizers.codes.files import Codes
from tfseq.tokenizers.codes.segmenting import Dialect, MergeDropout, Segmenter
from tfseq.tokenizers.sampling.letters import in_turns
from tfseq.tokenizers.sampling.settings import Sampler, Sampling
from tfseq.tokenizers.whitespace import LookupTokenizer
from tfseq.tokenizers.word_lists import UNKNOWN, ListedTokens
from tfseq.tokenizers.words import regroup, replace_rows

# From rows of tokens to rows of their pieces, or of the ids of those.
Cut = Callable[[tf.RaggedTensor], tf.RaggedTensor]

# As in <2de>, OPUS-MT's >>de<< and fairseq's __de__.
_TAG = re.compile(r"<[^<>]+>|>>[^<>]+<<|__\w+__")
_TOKENS_AT_ONCE = 2**16


class Bpe(NamedTuple):
    """The arguments of a `Segmenter`."""

    codes: Codes
    dialect: Dialect
    allowed: Collection[str] | None


class CodesTokenizer(LookupTokenizer):
    def __init__(self, words: ListedTokens, rules: dict[str, Any], bpe: Bpe | None) -> None:
        segmenter = Segmenter(*bpe) if bpe else None
        super().__init__(words, rules | ({"bpe": segmenter.fingerprint} if segmenter else {}))
        self._cut: Cut = segmenter or (lambda tokens: tokens)
        # As an attribute, tf.Module would wrap each of its entries.
        self._sources = lambda: (bpe, words.tokens)
        if bpe:
            # The codes would cut a tag such as <2de>, so a template has to name it as a whole.
            tags = {x: id_ for id_, x in enumerate(words.tokens) if _TAG.fullmatch(x)}
            tags.pop(UNKNOWN, None)
            self.special_tokens = tags | {**self.special_tokens}

    @abc.abstractmethod
    def _split(self, texts: tf.Tensor, cut: Cut) -> tf.RaggedTensor:
        """What `cut` makes of each text's tokens. It sees each distinct word once."""

    @abc.abstractmethod
    def _are_joined(self, left: tf.Tensor, right: tf.Tensor) -> tf.Tensor:
        """Whether the text has no space between these pieces."""

    def to_pieces(self, texts: tf.Tensor) -> tf.RaggedTensor:
        return self._split(texts, self._cut)

    def to_ids(self, texts: tf.Tensor) -> tf.RaggedTensor:
        return self._split(texts, lambda tokens: self._look_up(self._cut(tokens)))

    def sampler(self, settings: Sampling) -> Sampler:
        bpe, listed = self._sources()
        if not bpe:
            return super().sampler(settings)
        if not bpe.dialect.marker:
            raise ConfigError("needs to know where words end. Set `joiner_annotate: true`.")
        # Dropout leaves pieces that may never be whole in the text, and so have no id.
        segmenter = Segmenter(bpe.codes, bpe.dialect, bpe.allowed or {*listed})
        rate = settings.for_model("BPE", "dropout")

        def sample(_: tf.Tensor | None, ids: tf.RaggedTensor, seeds: tf.Tensor) -> tf.RaggedTensor:
            def of_some(some: slice) -> tf.RaggedTensor:
                return self._sampled(ids[some], seeds[some], segmenter, rate)

            # Rows without any ids would take no turn at all.
            has_ids = tf.size(ids.values) > 0
            return tf.cond(has_ids, lambda: in_turns(ids, _TOKENS_AT_ONCE, of_some), lambda: ids)

        return sample

    def _sampled(
        self, ids: tf.RaggedTensor, seeds: tf.Tensor, segmenter: Segmenter, rate: float
    ) -> tf.RaggedTensor:
        """A word keeps its ids if it has an unknown piece, before or after."""
        pieces, row = tf.gather(self._tokens, ids.values), row_numbers(ids)
        opens = (row != previous(row, -1)) | ~self._are_joined(previous(pieces, ""), pieces)
        starts = tf.where(opens)[:, 0]
        words = tf.RaggedTensor.from_row_starts(ids.values, starts, validate=False)
        row = tf.gather(row, starts)
        seeds = mixed(tf.gather(seeds, row), starts - tf.gather(ids.row_splits, row))

        tokens = self._split(self.from_ids(words), lambda tokens: tokens)
        places = tf.ragged.range(tokens.row_lengths()).values
        dropout = MergeDropout(rate, mixed(tf.gather(seeds, row_numbers(tokens)), places))
        sampled = self._look_up(segmenter(tokens, dropout))
        kept = tf.constant([self.unk_id, *self.special_tokens.values()])
        is_new = tf.logical_and(
            *(
                row_counts(x, tf.reduce_any(x.values[:, None] == kept, 1)) == 0
                for x in (words, sampled)
            )
        )
        words = replace_rows(words, is_new, tf.gather(sampled, tf.where(is_new)[:, 0]))
        return regroup(words, tf.searchsorted(starts, ids.row_splits))


def matches(pieces: tf.Tensor, pattern: str) -> tf.Tensor:
    return tf.strings.regex_full_match(pieces, f"(?s){pattern}")

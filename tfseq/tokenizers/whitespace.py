"""Tokenizers that look whole tokens up in a list, and the plainest of them."""

import abc
from typing import Any, Literal

import tensorflow as tf

from tfseq.errors import ConfigError
from tfseq.support.log import logger
from tfseq.support.settings import Path
from tfseq.tokenizers import markers
from tfseq.tokenizers.base import Tokenizer, blank_to_empty, fingerprint
from tfseq.tokenizers.building import Recipe, Users, Workshop, as_file
from tfseq.tokenizers.settings import TokenizerSettings
from tfseq.tokenizers.vocabulary import ASCII_SPACES, id_of, ids_of
from tfseq.tokenizers.word_lists import SPECIALS, UNKNOWN, ListedTokens, read_word_list
from tfseq.tokenizers.words import Split

_DEFAULT_WORDS = 50_000


class LookupTokenizer(Tokenizer, abc.ABC):
    """Gives each token its id in a word list. `rules` are all that decides the tokens."""

    def __init__(self, words: ListedTokens, rules: dict[str, Any]) -> None:
        super().__init__()
        tokens, ids = words.tokens, {token: id_ for id_, token in enumerate(words.tokens)}
        self._own_pad_id, self.bos_id, self.eos_id = (id_of(x, tokens) for x in words.specials)
        self.special_tokens = ids_of(words.specials, tokens)
        if words.lists_unknown:
            self.unk_id, rules = tokens.index(UNKNOWN), rules | {"lists_unknown": True}
        else:
            self.unk_id = len(tokens)
        self.vocab_size = max(len(tokens), self.unk_id + 1)
        self.fingerprint = fingerprint(rules, tokens)
        if UNKNOWN in ids and not words.lists_unknown:
            self.remarks = {
                "unknown_listed": f"Line {tokens.index(UNKNOWN) + 1} of the vocabulary lists "
                f"{UNKNOWN}, but unknown tokens get the id after the last, {self.unk_id}. So the "
                f"listed row never trains, unless the text itself holds {UNKNOWN}. Keep it for a "
                "model that was trained with these ids; else remove the line."
            }
        self._tokens = tf.constant([*tokens, UNKNOWN])
        pairs = tf.lookup.KeyValueTensorInitializer([*ids], tf.constant([*ids.values()]))
        self._table = tf.lookup.StaticHashTable(pairs, self.unk_id)

    def to_ids(self, texts: tf.Tensor) -> tf.RaggedTensor:
        return self._look_up(self.to_pieces(texts))

    def _look_up(self, tokens: tf.RaggedTensor) -> tf.RaggedTensor:
        return tokens.with_values(self._table.lookup(tokens.values))

    def from_ids(self, ids: tf.RaggedTensor) -> tf.Tensor:
        return self.from_pieces(tf.gather(self._tokens, ids))


class WhitespaceTokenizer(LookupTokenizer):
    def __init__(self, words: ListedTokens, undo: str | None) -> None:
        super().__init__(words, {"type": "whitespace"})
        self._undo = undo

    def to_pieces(self, texts: tf.Tensor) -> tf.RaggedTensor:
        return split(texts)

    def from_pieces(self, pieces: tf.RaggedTensor) -> tf.Tensor:
        return markers.join(pieces, self._undo)


def split(texts: tf.Tensor) -> tf.RaggedTensor:
    """Splits at ASCII whitespace only: subword tools leave no-break spaces inside pieces."""
    return tf.strings.split(blank_to_empty(texts))


class WordListSettings(TokenizerSettings):
    """For the kinds whose vocabulary lists whole tokens."""

    vocabulary: Path
    """A file with a token on each line, which `tfseq vocab` builds if it does not exist. A token's
    id is its line number, from 0, and unknown tokens get the id after the last. Marian's vocabulary
    and fairseq's `dict.txt` keep their own ids.
    """

    # Such a list always misses some.
    most_unknown = 0.05

    @abc.abstractmethod
    def splitter(self) -> Split:
        """What gives the tokens of each text, before there is a vocabulary."""

    def recipes(self) -> dict[str, Recipe]:
        return {"vocabulary": Recipe(_build_list)}


class WhitespaceSettings(WordListSettings):
    """Splits at ASCII whitespace. Use it for text that is already tokenized."""

    type: Literal["whitespace"]
    undo: Literal["▁", "￭", "@@", "##"] | None = None
    """The marker that the text's subwords carry. Decoding then joins them into words again."""

    reads_pieces = True

    def load(self) -> WhitespaceTokenizer:
        return WhitespaceTokenizer(read_word_list(self.vocabulary), self.undo)

    def splitter(self) -> Split:
        return split


def _build_list(workshop: Workshop, users: Users) -> bytes:
    size = workshop.options.size or _DEFAULT_WORDS
    if size <= len(SPECIALS):
        raise ConfigError(f"size is {size}, which {', '.join(SPECIALS)} use up. Raise --size.")
    counts = workshop.count(users, lambda settings: settings.splitter())
    reserved = {*SPECIALS, UNKNOWN}
    # A tag that would be frequent enough keeps its place.
    frequent = [x for x in workshop.frequent(counts) if x not in reserved and _fits_a_line(x)]
    symbols, known = workshop.symbols(users), {*reserved, *frequent[: size // 2]}
    tokens = list(dict.fromkeys([*SPECIALS, *(s for s in symbols if s not in known), *frequent]))
    del tokens[size:]
    workshop.report(len(tokens), size)
    share = sum(counts[token] for token in tokens) / counts.total()
    logger.info("They cover %.2f%% of the text; other tokens get id %d", 100 * share, len(tokens))
    return as_file(tokens)


def _fits_a_line(token: str) -> bool:
    return set(token).isdisjoint(ASCII_SPACES)

"""Tokenizers that look whole tokens up in a list, and the plainest of them."""

import abc
from typing import Any, Self

import tensorflow as tf

from tfseq.config.tokenizers import WhitespaceConfig
from tfseq.tokenizers import markers
from tfseq.tokenizers.base import Tokenizer, blank_to_empty, fingerprint
from tfseq.tokenizers.vocabulary import id_of, read_tokens

SPECIALS = "<blank>", "<s>", "</s>"
UNKNOWN = "<unk>"


class LookupTokenizer(Tokenizer, abc.ABC):
    """As in OpenNMT-tf, unknown tokens get the id after the list's last."""

    def __init__(self, tokens: list[str], rules: dict[str, Any]) -> None:
        super().__init__()
        self.unk_id = len(tokens)
        self.vocab_size = len(tokens) + 1
        self._own_pad_id, self.bos_id, self.eos_id = (id_of(token, tokens) for token in SPECIALS)
        self.fingerprint = fingerprint(rules, tokens)
        self._tokens = tf.constant([*tokens, UNKNOWN])
        pairs = tf.lookup.KeyValueTensorInitializer(tokens, tf.range(len(tokens)))
        self._table = tf.lookup.StaticHashTable(pairs, self.unk_id)

    def _encode(self, texts: tf.Tensor) -> tf.RaggedTensor:
        return self._look_up(self._tokenize(texts))

    def _look_up(self, tokens: tf.RaggedTensor) -> tf.RaggedTensor:
        return tokens.with_values(self._table.lookup(tokens.values))

    def _decode(self, ids: tf.RaggedTensor) -> tf.Tensor:
        return self._detokenize(tf.gather(self._tokens, ids))


class WhitespaceTokenizer(LookupTokenizer):
    def __init__(self, tokens: list[str], undo: str | None) -> None:
        super().__init__(tokens, {"type": "whitespace"})
        self._undo = undo

    @classmethod
    def load(cls, config: WhitespaceConfig) -> Self:
        return cls(read_tokens(config.vocabulary), config.undo)

    def _tokenize(self, texts: tf.Tensor) -> tf.RaggedTensor:
        return split(texts)

    def _detokenize(self, pieces: tf.RaggedTensor) -> tf.Tensor:
        return markers.join(pieces, self._undo)


def split(texts: tf.Tensor) -> tf.RaggedTensor:
    """Splits at ASCII whitespace only: subword tools leave no-break spaces inside pieces."""
    return tf.strings.split(blank_to_empty(texts))

"""What every tokenizer offers. All methods are pure graph ops, and can be exported."""

import abc
from typing import Any

import tensorflow as tf


class Tokenizer(tf.Module, abc.ABC):
    """Turns a vector of strings into ragged rows with int64 splits, and back.

    An empty or whitespace-only string gives an empty row. Every id is below `vocab_size`.
    """

    vocab_size: int
    pad_id: int
    bos_id: int | None
    eos_id: int | None
    unk_id: int | None
    # Changes whenever any text would get other ids; independent of paths and line endings.
    fingerprint: str

    @abc.abstractmethod
    def tokenize(self, texts: Any) -> tf.RaggedTensor:
        """Strings `[n]` to pieces `[n, None]`."""

    @abc.abstractmethod
    def detokenize(self, pieces: Any) -> tf.Tensor:
        """Pieces `[n, None]` to strings `[n]`."""

    @abc.abstractmethod
    def encode(self, texts: Any) -> tf.RaggedTensor:
        """Strings `[n]` to int32 ids `[n, None]`, without BOS or EOS."""

    @abc.abstractmethod
    def decode(self, ids: Any) -> tf.Tensor:
        """Ragged or dense ids `[n, None]` to strings `[n]`, leaving out BOS, EOS and padding."""

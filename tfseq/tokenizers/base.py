"""What every tokenizer offers. All methods are pure graph ops, and can be exported."""

import abc
import hashlib
import json
from typing import Any

import tensorflow as tf

from tfseq.errors import ConfigError
from tfseq.support.ragged import masked

Offsets = tuple[tf.RaggedTensor, tf.RaggedTensor, tf.RaggedTensor]

# No tokenizer branches on a tensor, and AutoGraph would spend seconds on finding that out.
_plain_ops = tf.autograph.experimental.do_not_convert


class Tokenizer(tf.Module, abc.ABC):
    """Turns a vector of strings into ragged rows with int64 splits, and back.

    An empty or whitespace-only string gives an empty row. Every id is below `vocab_size`.
    """

    vocab_size: int
    bos_id: int | None
    eos_id: int | None
    unk_id: int | None
    # Changes whenever any text would get other ids; independent of paths and line endings.
    fingerprint: str
    # None when the vocabulary has no token for padding.
    _own_pad_id: int | None

    @property
    def pad_id(self) -> int:
        return self._own_pad_id or 0

    @_plain_ops
    def tokenize(self, texts: Any) -> tf.RaggedTensor:
        """Strings `[n]` to pieces `[n, None]`."""
        return self._tokenize(_as_texts(texts))

    @_plain_ops
    def encode(self, texts: Any) -> tf.RaggedTensor:
        """Strings `[n]` to int32 ids `[n, None]`, without BOS or EOS."""
        return self._encode(_as_texts(texts))

    @_plain_ops
    def encode_with_offsets(self, texts: Any) -> Offsets:
        """The ids of `encode`, with each one's start and exclusive end in its text's characters."""
        return self._encode_with_offsets(_as_texts(texts))

    @_plain_ops
    def detokenize(self, pieces: Any) -> tf.Tensor:
        """Pieces `[n, None]` to strings `[n]`."""
        rows = _as_rows(pieces, tf.string)
        return self._detokenize(masked(rows, rows.values != ""))

    @_plain_ops
    def decode(self, ids: Any) -> tf.Tensor:
        """Ragged or dense ids `[n, None]` to strings `[n]`, leaving out BOS, EOS and padding.

        Where `pad_id` also stands for a token, it is padding only at the end of a dense row.
        """
        rows = _as_rows(ids, tf.int32, padding=self.pad_id)
        silent = [id_ for id_ in (self._own_pad_id, self.bos_id, self.eos_id) if id_ is not None]
        spoken = tf.reduce_all(rows.values[:, None] != tf.constant(silent, tf.int32), axis=1)
        return self._decode(masked(rows, spoken))

    @abc.abstractmethod
    def _tokenize(self, texts: tf.Tensor) -> tf.RaggedTensor: ...

    @abc.abstractmethod
    def _encode(self, texts: tf.Tensor) -> tf.RaggedTensor: ...

    @abc.abstractmethod
    def _detokenize(self, pieces: tf.RaggedTensor) -> tf.Tensor: ...

    @abc.abstractmethod
    def _decode(self, ids: tf.RaggedTensor) -> tf.Tensor: ...

    def _encode_with_offsets(self, texts: tf.Tensor) -> Offsets:
        raise ConfigError(
            f"{type(self).__name__} gives no offsets. Use a wordpiece or sentencepiece tokenizer."
        )


def blank_to_empty(texts: tf.Tensor) -> tf.Tensor:
    """For tokenizers that would make a token of a lone tab or no-break space."""
    return tf.where(tf.strings.regex_full_match(texts, r"[\t-\r\p{Z}]*"), "", texts)


def fingerprint(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=bytes.hex).encode()).hexdigest()


def _as_texts(texts: Any) -> tf.Tensor:
    return tf.ensure_shape(tf.convert_to_tensor(texts, tf.string), [None])


def _as_rows(rows: Any, dtype: tf.DType, padding: int | None = None) -> tf.RaggedTensor:
    if isinstance(rows, list | tuple):
        rows = tf.ragged.constant(rows, dtype, ragged_rank=1, inner_shape=())
    elif not isinstance(rows, tf.RaggedTensor):
        rows = tf.RaggedTensor.from_tensor(tf.cast(rows, dtype), padding=padding)
    return tf.cast(rows, dtype).with_row_splits_dtype(tf.int64)

"""What every tokenizer offers. All methods are pure graph ops, and can be exported."""

import abc
import types
from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from tfseq.errors import ConfigError
from tfseq.support.graphs import as_written, bounded
from tfseq.support.hashing import digest
from tfseq.support.ragged import masked
from tfseq.tokenizers.pairs import PairLayout
from tfseq.tokenizers.sampling.settings import Sampler, Sampling
from tfseq.tokenizers.words import singly

Offsets = tuple[tf.RaggedTensor, tf.RaggedTensor, tf.RaggedTensor]


class Tokenizer(tf.Module, abc.ABC):
    """Turns a vector of strings into ragged rows with int64 splits, and back.

    Users call `encode`, `decode`, `tokenize` and `detokenize`. A new kind sets `vocab_size` and
    the special ids that it has, and writes `to_ids` and `from_ids`; the other hooks are optional.
    Every id is below `vocab_size`.
    """

    vocab_size: int
    """The number of ids, and so the rows that an embedding needs."""
    bos_id: int | None = None
    """The id that begins a sequence, if the vocabulary has one."""
    eos_id: int | None = None
    """The id that ends a sequence, if the vocabulary has one."""
    unk_id: int | None = None
    """The id of what the vocabulary lacks, if it has one."""
    fingerprint: str
    """It changes whenever any text would get other ids, but not with paths or line endings."""
    special_tokens: Mapping[str, int] = types.MappingProxyType({})
    """The ids of the tokens that a template may name, by their text."""
    pair_layout: PairLayout | None = None
    """What the model expects around a question and its context, if the vocabulary says."""
    frames_inputs: bool = False
    """Whether its model expects BOS and EOS around every input, whole or not, as BERT does."""
    # What `tfseq check` should say about the vocabulary, by kind of finding.
    remarks: Mapping[str, str] = types.MappingProxyType({})
    # None when the vocabulary has no token for padding.
    _own_pad_id: int | None = None

    @property
    def pad_id(self) -> int:
        """The id that batches are padded with. It is 0 if the vocabulary has none for that."""
        return self._own_pad_id or 0

    @pad_id.setter
    def pad_id(self, id_: int | None) -> None:
        self._own_pad_id = id_

    @as_written
    def tokenize(self, texts: Any) -> tf.RaggedTensor:
        """Strings `[n]` to pieces `[n, None]`."""
        return self.to_pieces(_as_texts(texts))

    @as_written
    def encode(self, texts: Any) -> tf.RaggedTensor:
        """Strings `[n]` to int32 ids `[n, None]`, without BOS or EOS."""
        return self.to_ids(_as_texts(texts))

    @as_written
    def encode_with_offsets(self, texts: Any) -> Offsets:
        """The ids of `encode`, with each one's start and exclusive end in its text's characters."""
        return self.to_ids_with_offsets(_as_texts(texts))

    @as_written
    def encode_between(self, texts: Any, before: Any, after: Any) -> Offsets:
        """As `encode_with_offsets`, for stretches of a longer string that stand by special tokens.

        `before` and `after` have the id of each stretch's neighbour, or -1 at an end of the
        string. A pretrained tokenizer's spans keep the spaces that `encode_with_offsets` trims.
        """
        sides = (tf.ensure_shape(tf.cast(each, tf.int32), [None]) for each in (before, after))
        return self.to_ids_between(_as_texts(texts), *sides)

    @as_written
    def detokenize(self, pieces: Any) -> tf.Tensor:
        """Pieces `[n, None]` to strings `[n]`."""
        rows = _as_rows(pieces, tf.string)
        return self.from_pieces(masked(rows, rows.values != ""))

    @as_written
    def decode(self, ids: Any) -> tf.Tensor:
        """Ragged or dense ids `[n, None]` to strings `[n]`, leaving out BOS, EOS and padding.

        Where `pad_id` also stands for a token, it is padding only at the end of a dense row. An
        id outside the vocabulary is a `tf.errors.InvalidArgumentError` that names it.
        """
        rows = _as_rows(ids, tf.int64, padding=self.pad_id)
        last = self.vocab_size - 1
        message = f"Cannot decode the id {{}}: ids go from 0 to {last}. Use their own tokenizer."
        rows = tf.cast(bounded(rows, 0, last, message), tf.int32)
        silent = [id_ for id_ in (self._own_pad_id, self.bos_id, self.eos_id) if id_ is not None]
        spoken = tf.reduce_all(rows.values[:, None] != tf.constant(silent, tf.int32), axis=1)
        return self.from_ids(masked(rows, spoken))

    @abc.abstractmethod
    def to_ids(self, texts: tf.Tensor) -> tf.RaggedTensor:
        """A row of ids for each string, without BOS or EOS."""

    @abc.abstractmethod
    def from_ids(self, ids: tf.RaggedTensor) -> tf.Tensor:
        """A string for each row of ids, from which BOS, EOS and padding are gone."""

    def to_pieces(self, texts: tf.Tensor) -> tf.RaggedTensor:
        """By default, a piece is what its id decodes to on its own."""
        ids = self.to_ids(texts)
        return ids.with_values(self.from_ids(singly(ids.values)))

    def from_pieces(self, pieces: tf.RaggedTensor) -> tf.Tensor:
        known = self.from_ids(singly(tf.range(self.vocab_size)))
        distinct, which = tf.unique(tf.concat([known, pieces.values], 0))
        first = tf.math.unsorted_segment_min(tf.range(tf.size(which)), which, tf.size(distinct))
        ids = tf.gather(first, which[self.vocab_size :])
        if self.unk_id is not None:
            ids = tf.where(ids < self.vocab_size, ids, self.unk_id)
        return self.decode(pieces.with_values(ids))

    def to_ids_with_offsets(self, texts: tf.Tensor) -> Offsets:
        """The ids, starts and ends of `encode_with_offsets`, which question answering needs."""
        raise ConfigError(
            f"{type(self).__name__} gives no offsets. Use a wordpiece or sentencepiece tokenizer, "
            "or a huggingface one, or give a plug-in the method `to_ids_with_offsets`."
        )

    def to_ids_between(self, texts: tf.Tensor, before: tf.Tensor, after: tf.Tensor) -> Offsets:
        """For `encode_between`. By default, a text's neighbours change nothing."""
        return self.to_ids_with_offsets(texts)

    def sampler(self, settings: Sampling) -> Sampler:
        """What draws other segmentations in training. An error continues "<the key> ..."."""
        raise ConfigError("needs a unigram or BPE model, but this tokenizer has none. Remove it.")


def blank_to_empty(texts: tf.Tensor) -> tf.Tensor:
    """For tokenizers that would make a token of a lone tab or no-break space."""
    return tf.where(tf.strings.regex_full_match(texts, r"[\t-\r\p{Z}]*"), "", texts)


def fingerprint(*parts: Any) -> str:
    return digest(parts)


def _as_texts(texts: Any) -> tf.Tensor:
    return tf.ensure_shape(tf.convert_to_tensor(texts, tf.string), [None])


def _as_rows(rows: Any, dtype: tf.DType, padding: int | None = None) -> tf.RaggedTensor:
    if isinstance(rows, list | tuple):
        rows = tf.ragged.constant(rows, dtype, ragged_rank=1, inner_shape=())
    elif not isinstance(rows, tf.RaggedTensor):
        rows = tf.RaggedTensor.from_tensor(tf.cast(rows, dtype), padding=padding)
    return tf.cast(rows, dtype).with_row_splits_dtype(tf.int64)

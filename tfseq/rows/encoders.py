"""From a feature's raw values to its ids: the one path that training and the export share."""

from collections.abc import Collection, Mapping

import tensorflow as tf

from tfseq.errors import ConfigError
from tfseq.rows import keys
from tfseq.rows.features import Feature
from tfseq.support.ragged import first_of_rows
from tfseq.tokenizers import Tokenizer


class SequenceEncoder(tf.Module):
    """Tokenizes a text or ids feature, holds it to its length limit, and adds BOS and EOS.

    With `eos_after_cut`, BOS and EOS frame whatever a row holds. Without it, EOS is the text's
    last token, and is cut off like any other. So a text is closed, then cut, then framed.

    Methods that take `with_zeros` then add a zero for each mark, to another field of the tokens.
    """

    def __init__(
        self,
        feature: Feature,
        tokenizer: Tokenizer | None,
        limit: int | None,
        eos_after_cut: bool = True,
    ) -> None:
        super().__init__()
        self.tokenizer, self.limit, self.eos_after_cut = tokenizer, limit, eos_after_cut
        self.pad_id = tokenizer.pad_id if tokenizer else feature.pad_id
        self.marks = feature.bos + feature.eos
        # Whether `close` adds EOS.
        self.closes = feature.eos and not eos_after_cut
        self._bos_id = tokenizer.bos_id if tokenizer and feature.bos else None
        self._eos_id = tokenizer.eos_id if tokenizer and feature.eos else None

    @property
    def room(self) -> int | None:
        """The most ids in a text that is not cut, BOS and EOS aside."""
        return None if self.limit is None else self.limit - self.marks

    @property
    def room_in_frame(self) -> int | None:
        """The most ids of a closed text that one row holds."""
        return None if self.room is None else self.room + self.closes

    def __call__(self, values: tf.Tensor | tf.RaggedTensor) -> tf.RaggedTensor:
        """The ids as inference sees them, transforms aside: cut to the limit, with BOS and EOS."""
        return self.fit_and_mark(self.bare_ids(values))

    def bare_ids(self, values: tf.Tensor | tf.RaggedTensor) -> tf.RaggedTensor:
        return self.tokenizer.encode(values) if self.tokenizer else values

    def lengths(self, bare_lengths: tf.Tensor) -> tf.Tensor:
        """The int32 lengths that rows have once they are cut to the limit and marked."""
        lengths = tf.cast(bare_lengths, tf.int32) + self.marks
        return lengths if self.limit is None else tf.minimum(lengths, self.limit)

    def fit_and_mark(self, ids: tf.RaggedTensor, with_zeros: bool = False) -> tf.RaggedTensor:
        """Closes, truncates and frames, with one copy fewer."""
        if self.limit is None:
            return self.mark(ids, with_zeros)
        if self.closes:
            return first_of_rows(self.mark(ids, with_zeros), self.limit)
        return self.mark(first_of_rows(ids, self.limit - self.marks), with_zeros)

    def mark(self, ids: tf.RaggedTensor, with_zeros: bool = False) -> tf.RaggedTensor:
        """Adds BOS and EOS to whole texts."""
        return _between(self._bos_id, ids, self._eos_id, with_zeros)

    def close(self, ids: tf.RaggedTensor, with_zeros: bool = False) -> tf.RaggedTensor:
        """Adds the EOS that only a whole text has."""
        return _between(None, ids, self._eos_id if self.closes else None, with_zeros)

    def frame(self, ids: tf.RaggedTensor, with_zeros: bool = False) -> tf.RaggedTensor:
        """Adds the marks that every row has."""
        return _between(self._bos_id, ids, None if self.closes else self._eos_id, with_zeros)


def _between(
    first: int | None, ids: tf.RaggedTensor, last: int | None, with_zeros: bool
) -> tf.RaggedTensor:
    before, after = ([] if id_ is None else [id_] for id_ in (first, last))
    if not (count := len(before + after)):
        return ids
    # Row i is pieces 3i, 3i+1 and 3i+2 of one gather; tf.concat on ragged rows is far slower.
    rows = tf.range(ids.nrows())
    marks = tf.zeros([count], ids.dtype) if with_zeros else tf.constant(before + after, tf.int32)
    table = tf.RaggedTensor.from_row_splits(
        tf.concat([ids.values, marks], 0),
        tf.concat([ids.row_splits, ids.row_splits[-1] + [len(before), count]], 0),
        validate=False,
    )
    opening = tf.fill(tf.shape(rows), ids.nrows())
    parts = tf.gather(table, tf.reshape(tf.stack([opening, rows, opening + 1], 1), [-1]))
    return tf.RaggedTensor.from_row_splits(parts.values, parts.row_splits[::3], validate=False)


def load_encoders(
    features: Mapping[str, Feature], max_tokens: int | None, masked: Collection[str] = ()
) -> dict[str, SequenceEncoder]:
    """An encoder for each text or ids feature. Features with equal settings share a tokenizer.

    `masked` names those that `mask_tokens` works on.
    """
    settings = {each.tokenizer for each in features.values() if each.tokenizer}
    tokenizers = {each: each.load() for each in settings}
    encoders = {}
    for name, feature in features.items():
        tokenizer = tokenizers[feature.tokenizer] if feature.tokenizer else None
        if tokenizer:
            check_tokenizer(name, feature, tokenizer)
        if feature.is_sequence:
            is_framed = name in masked or bool(tokenizer and tokenizer.frames_inputs)
            encoders[name] = SequenceEncoder(
                feature,
                tokenizer,
                feature.length_limit(max_tokens),
                _has_eos_after_cut(name, features, is_framed),
            )
    return encoders


def _has_eos_after_cut(name: str, features: Mapping[str, Feature], is_framed: bool) -> bool:
    """By default, it is false for what a model learns to write."""
    feature = features[name]
    if feature.eos_after_cut is not None:
        return feature.eos_after_cut
    if feature.train_on or name == "target":
        return False
    return is_framed or features.keys() - {keys.WEIGHT} != {name}


def check_tokenizer(name: str, feature: Feature, tokenizer: Tokenizer) -> None:
    if feature.embedding_rows and feature.embedding_rows < tokenizer.vocab_size:
        raise ConfigError(
            f"features.{name}: embedding_rows is {feature.embedding_rows}, but the vocabulary "
            f"has {tokenizer.vocab_size} ids, the unknown id included. Give the embedding at "
            f"least {tokenizer.vocab_size} rows, or use the vocabulary that it was built for."
        )
    for mark, id_ in (("bos", tokenizer.bos_id), ("eos", tokenizer.eos_id)):
        if getattr(feature, mark) and id_ is None:
            raise ConfigError(
                f"features.{name} asks for {mark}, but its vocabulary has no {mark.upper()} "
                f"token. Set `{mark}: false`, or use a vocabulary that has one."
            )

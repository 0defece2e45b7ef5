"""Loads the tokenizer of each feature, and holds it against the feature's settings."""

from collections.abc import Collection, Mapping

import tensorflow as tf

from tfseq.errors import ConfigError
from tfseq.rows.features import Feature
from tfseq.tables import keys
from tfseq.tokenizers import Tokenizer


class SequenceEncoder(tf.Module):
    """A feature's `tokenizer`, which ids and frames lack, with its special ids and length limit."""

    def __init__(
        self, feature: Feature, tokenizer: Tokenizer | None, limit: int | None, eos_after_cut: bool
    ) -> None:
        super().__init__()
        self.tokenizer, self.limit, self.eos_after_cut = tokenizer, limit, eos_after_cut
        self.pad_id = tokenizer.pad_id if tokenizer else feature.pad_id
        # A Jinja template writes these itself.
        bos, eos = (each and not feature.is_jinja for each in (feature.bos, feature.eos))
        self.bos_id = tokenizer.bos_id if tokenizer and bos else None
        self.eos_id = tokenizer.eos_id if tokenizer and eos else None
        self.marks = bos + eos
        # Whether only the end of a whole text gets an EOS.
        self.closes = eos and not eos_after_cut

    @property
    def room(self) -> int | None:
        """The most ids in a text that is not cut, BOS and EOS aside."""
        return None if self.limit is None else self.limit - self.marks


def load_encoders(
    features: Mapping[str, Feature], max_tokens: int | None, masked: Collection[str] = ()
) -> dict[str, SequenceEncoder]:
    """An encoder for each feature with tokens. Features with equal settings share a tokenizer.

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
    return is_framed or bool(feature.rank) or features.keys() - {keys.WEIGHT} != {name}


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

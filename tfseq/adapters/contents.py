"""Tells what batches hold from their keys and shapes alone, since an adapter has no config."""

from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from tfseq.adapters.keys import Batch
from tfseq.errors import ConfigError
from tfseq.tables import keys

# What tags, templates and transforms add to a feature's name, for a value on each token.
_BESIDE_TOKENS = ("word_ids", "type_ids", "loss_mask", "padding_mask", "labels")


class Contents:
    """`for_keras` takes any dataset, also one that a user has mapped or made by hand."""

    def __init__(self, spec: Mapping[str, Any]) -> None:
        self.spec = spec
        names = (key.removesuffix("_length") for key in spec if key.endswith("_length"))
        self.sequences = [name for name in names if keys.keys_of(name).ids in spec]
        self.tags = [key for key in spec if self._is_total(keys.update_loss_tokens(key))]

    @property
    def of_features(self) -> list[str]:
        """The keys that a model may take by default."""
        added = {f"{name}_{end}" for name in self.sequences + self.tags for end in _BESIDE_TOKENS}
        added -= {keys.keys_of(name).ids for name in self.sequences}
        return [
            key
            for key in self.spec
            if key not in (*keys.BOOKKEEPING, keys.CORPUS)
            and not key.endswith("_update_tokens")
            and not (key in added and self.is_per_token(key))
            and not (self._is_total(key) and key != keys.UPDATE_WINDOWS)
        ]

    def is_per_token(self, key: str) -> bool:
        """Whether a key has further axes than `weight`, and is no vector of classes."""
        if key not in self.spec or self.spec[key].shape == self.spec[keys.WEIGHT].shape:
            return False
        shape, of_ids = (
            self.spec[key].shape,
            [self.spec[keys.keys_of(x).ids].shape for x in self.sequences],
        )
        is_fixed = shape.rank == self.spec[keys.WEIGHT].shape.rank + 1 and shape[-1] is not None
        return not is_fixed or shape in of_ids or keys.keys_of(key).length in self.spec

    def has_loss_mask(self, name: str) -> bool:
        return name in self.sequences + self.tags and self.is_per_token(keys.loss_mask(name))

    def is_masked_text(self, name: str) -> bool:
        """Whether `mask_tokens` has hidden some of its ids."""
        return self.has_loss_mask(name) and self.is_per_token(f"{name}_labels")

    def tagged_text(self, tags: str) -> str:
        """One that has the same rows and examples as these tags."""
        texts = [name for name in self.sequences if self.is_per_token(keys.word_ids(name))]
        if len(texts) != 1:
            raise ConfigError(
                f"{tags} may be the tags of any of {texts}. Take the other texts' word ids out of "
                "the batches first."
            )
        return texts[0]

    def real_tokens(self, batch: Batch, name: str, dtype: tf.DType) -> tf.Tensor:
        """1 for each token of a sequence, and 0 for its padding."""
        if self.is_per_token(f"{name}_padding_mask"):
            return tf.cast(batch[f"{name}_padding_mask"], dtype)
        own = keys.keys_of(name)
        if own.segment_ids in batch:
            return tf.cast(batch[own.segment_ids] > 0, dtype)
        return tf.sequence_mask(batch[own.length], tf.shape(batch[own.ids])[1], dtype)

    def _is_total(self, key: str) -> bool:
        return key in self.spec and self.spec[key].shape.rank == 0

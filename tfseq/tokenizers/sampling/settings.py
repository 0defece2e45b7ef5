"""A feature's key `sampling`."""

from collections.abc import Callable
from typing import Annotated, Self

import pydantic
import tensorflow as tf

from tfseq.errors import ConfigError
from tfseq.support.settings import BadSetting, Section

# Given texts, their usual ids and an int64 seed for each text, other ids for the same texts.
Sampler = Callable[[tf.Tensor, tf.RaggedTensor, tf.Tensor], tf.RaggedTensor]

# SentencePiece's own limit.
MOST_BEST = 512


class Sampling(Section):
    alpha: Annotated[float, pydantic.Field(ge=0, le=100, strict=True)] | None = None
    nbest_size: Annotated[int, pydantic.Field(ge=2, le=MOST_BEST)] | None = None
    dropout: Annotated[float, pydantic.Field(ge=0, le=1, strict=True)] | None = None

    @pydantic.model_validator(mode="after")
    def _one_way(self) -> Self:
        if (self.alpha is None) == (self.dropout is None):
            raise ValueError("give either alpha, for a unigram model, or dropout, for BPE.")
        if self.nbest_size and self.alpha is None:
            raise BadSetting(["nbest_size"], "nbest_size goes with alpha, not dropout. Remove it.")
        return self

    def for_model(self, kind: str, key: str) -> float:
        """The value of the key that this kind of model needs."""
        if (value := getattr(self, key)) is None:
            raise ConfigError(f"does not suit a {kind} model. Write it as `{{{key}: 0.1}}`.")
        return value

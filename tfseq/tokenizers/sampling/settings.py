"""A feature's key `sampling`."""

from collections.abc import Callable
from typing import Annotated, Self

import pydantic
import tensorflow as tf

from tfseq.errors import ConfigError
from tfseq.support.settings import BadSetting, Section

# Given texts, their usual ids and an int64 seed for each text, other ids for the same texts. The
# texts are None where the ids are those of a part of a text.
Sampler = Callable[[tf.Tensor | None, tf.RaggedTensor, tf.Tensor], tf.RaggedTensor]

# SentencePiece's own limit.
MOST_BEST = 512


class Sampling(Section):
    """Subword sampling, for training only. Give either `alpha` or `dropout`."""

    alpha: Annotated[float, pydantic.Field(ge=0, le=100, strict=True)] | None = None
    """For a unigram model: each way to split a text is drawn in proportion to its probability to
    this power. A lower value gives more variety.
    """
    nbest_size: Annotated[int, pydantic.Field(ge=2, le=MOST_BEST)] | None = None
    """With `alpha`: draw only among this many of the most likely ways to split a text. This is far
    slower than drawing among all.
    """
    dropout: Annotated[float, pydantic.Field(ge=0, le=1, strict=True)] | None = None
    """For a BPE model: the chance that each merge is skipped."""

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

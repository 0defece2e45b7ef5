"""The settings of the reference models, their training and their decoding."""

from typing import Annotated, Literal, Self

import pydantic

from tfseq.support.settings import Count, Natural, Section

Fraction = Annotated[float, pydantic.Field(ge=0, lt=1)]


class Model(Section):
    # In the encoder, and as many again in a decoder.
    layers: Count = 3
    width: Count = 256
    feed_forward: Count = 1024
    heads: Count = 4
    dropout: Fraction = 0.1

    @pydantic.model_validator(mode="after")
    def _heads_divide_the_width(self) -> Self:
        if self.width % (2 * self.heads):
            raise ValueError(
                f"width is {self.width}, which {self.heads} heads cannot share. "
                f"Make it a multiple of {2 * self.heads}."
            )
        return self


class Training(Section):
    # The run ends at whichever limit comes first. Both count over restarts.
    updates: Count = 10_000
    max_minutes: pydantic.PositiveFloat | None = None
    # The peak, reached at the end of the warm-up.
    learning_rate: pydantic.PositiveFloat = 0.001
    warmup_updates: Natural = 1000
    schedule: Literal["inverse_sqrt", "constant"] = "inverse_sqrt"
    # The last share of the run, over which the rate falls linearly to zero.
    cooldown: Annotated[float, pydantic.Field(ge=0, le=1)] = 0.0
    label_smoothing: Fraction = 0.1
    adam_beta1: Fraction = 0.9
    adam_beta2: Fraction = 0.98
    adam_epsilon: pydantic.PositiveFloat = 1e-8
    weight_decay: pydantic.NonNegativeFloat = 0.0
    clip_norm: pydantic.PositiveFloat | None = 1.0
    log_every: Count = 50
    checkpoint_every: Count = 500
    keep_checkpoints: Count = 5
    # The last update is always evaluated.
    eval_every: Count | None = None


class Decoding(Section):
    beam_size: Count = 4
    # A hypothesis scores its log probability over its length to this power.
    length_penalty: pydantic.NonNegativeFloat = 1.0
    # A translation has at most this many ids per source id, and ten more.
    max_length_ratio: pydantic.PositiveFloat = 2.0
    bleu_tokenize: Literal["13a", "none", "intl", "char", "zh"] = "13a"

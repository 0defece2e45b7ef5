"""Subword sampling for the features that ask for it, just after they are tokenized."""

import functools
from collections.abc import Callable, Mapping

import tensorflow as tf

from tfseq.config import Config
from tfseq.errors import ConfigError
from tfseq.rows.encoders import SequenceEncoder
from tfseq.support.hashing import digest
from tfseq.support.ragged import Examples
from tfseq.support.randomness import PASS, mixed, random_numbers
from tfseq.tokenizers import Tokenizer
from tfseq.tokenizers.sampling.settings import Sampler, Sampling


class SampledFeature:
    """Its draws depend on the seed, the pass, the example and its name, and on nothing else."""

    def __init__(self, name: str, seed: int, make_sampler: Callable[[], Sampler]) -> None:
        self.name, self._key = name, (seed, int(digest(["sampling", name])[:12], 16))
        try:
            self._sampler = make_sampler()
        except ConfigError as error:
            raise self.fault(str(error)) from None

    def __call__(self, texts: Examples, ids: Examples) -> tf.RaggedTensor:
        index = texts["index"]
        seeds = random_numbers(self._key, mixed(texts.get(PASS, tf.zeros_like(index)), index))
        return self._sampler(texts[self.name], ids[self.name], seeds)

    def fault(self, message: str) -> ConfigError:
        return ConfigError(f"features.{self.name}.sampling {message}")


def sampled_features(
    config: Config, encoders: Mapping[str, SequenceEncoder]
) -> list[SampledFeature]:
    """Features with the same tokenizer and settings share their tables."""

    @functools.cache
    def make(tokenizer: Tokenizer, settings: Sampling) -> Sampler:
        return tokenizer.sampler(settings)

    return [
        SampledFeature(name, config.seed, functools.partial(make, encoder.tokenizer, settings))
        for name, encoder in encoders.items()
        if (settings := config.features[name].sampling)
    ]

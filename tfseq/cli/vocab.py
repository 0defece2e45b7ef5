"""Builds every vocabulary and SentencePiece model that a config names, from data.train.

Features that name the same file share it. A file that exists is kept, unless --overwrite is given.
Without a config, --input and --output build one SentencePiece model from plain files.
"""

import dataclasses
import functools
from typing import Any

from absl import flags as absl_flags

from tfseq.cli import common
from tfseq.errors import ConfigError


def define_flags(flags: absl_flags.FlagValues) -> None:
    common.define_config(flags, required=False)
    count = functools.partial(
        absl_flags.DEFINE_integer, lower_bound=1, upper_bound=2**30, flag_values=flags
    )
    switch = functools.partial(absl_flags.DEFINE_bool, default=False, flag_values=flags)
    absl_flags.DEFINE_list(
        "input", None, "Text files to learn from, instead of a config.", flag_values=flags
    )
    absl_flags.DEFINE_string(
        "output", None, "With --input: the SentencePiece model to write.", flag_values=flags
    )
    switch("overwrite", help="Replace files that exist.")
    count(
        "size",
        None,
        "The most entries in a vocabulary, special ones included. By default 16,000 for "
        "sentencepiece and wordpiece, and 50,000 otherwise.",
    )
    count(
        "min_frequency", 1, "Leave tokens that occur fewer times than this out of vocabulary lists."
    )
    absl_flags.DEFINE_enum(
        "model_type",
        None,
        ["unigram", "bpe"],
        "For SentencePiece: the kind of model. By default, unigram.",
        flag_values=flags,
    )
    count(
        "merges",
        None,
        "For SentencePiece: build a BPE model with this many merges. Use it in place of --size.",
    )
    switch("pretokenized", help="For SentencePiece: normalize nothing, and split only at spaces.")
    absl_flags.DEFINE_enum(
        "normalization",
        None,
        ["identity", "nfkc", "nfkc_cf", "nmt_nfkc", "nmt_nfkc_cf"],
        "For SentencePiece: how to change a text before it is split. The default, identity, keeps "
        "every character and space. The others make such forms as full-width commas ordinary, and "
        "drop extra spaces; nmt makes line breaks and tabs spaces, and cf folds case.",
        flag_values=flags,
    )
    switch(
        "byte_fallback",
        default=None,
        help="For SentencePiece: spell unknown characters as bytes. It is the default if --size "
        "leaves 256 pieces beside the bytes and the characters, except with --pretokenized.",
    )
    absl_flags.DEFINE_list(
        "symbols",
        [],
        "Texts that are to be one token each, such as <mask>. The corpora's constants that are "
        "tags, such as <2de>, are added to these.",
        flag_values=flags,
    )
    absl_flags.DEFINE_float(
        "character_coverage",
        1.0,
        "For subwords: the share of the text's characters that must have an id. Below 1, the "
        "rarest characters are left out.",
        lower_bound=0.98,
        upper_bound=1.0,
        flag_values=flags,
    )
    count(
        "sample_characters",
        50_000_000,
        "For SentencePiece: learn from a sample of at most this many characters.",
    )


def run(flags: absl_flags.FlagValues) -> None:
    config = _config(flags)

    from tfseq.config import parse_config
    from tfseq.pipeline.vocabularies import build_vocabularies
    from tfseq.support.log import logger
    from tfseq.tokenizers.building import BuildOptions

    options = {field.name: flags[field.name].value for field in dataclasses.fields(BuildOptions)}
    config = parse_config(config, common.overrides(flags))
    for path in build_vocabularies(config, overwrite=flags.overwrite, **options):
        logger.info("Wrote %s", path)


def _config(flags: absl_flags.FlagValues) -> Any:
    if flags.config and not (flags.input or flags.output):
        return flags.config
    if flags.config or not (flags.input and flags.output):
        raise ConfigError("Give either --config, or both --input and --output.")
    return {
        "features": {"text": {"tokenizer": {"type": "sentencepiece", "model": flags.output}}},
        "data": {"train": {"files": {"text": flags.input}}},
    }

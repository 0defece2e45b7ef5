"""The config: one module for each section, and loading."""

from tfseq.config.batching import Batching
from tfseq.config.data import Corpus, Mode, Split
from tfseq.config.features import Feature
from tfseq.config.loading import ConfigLike, parse_config, parse_tokenizer
from tfseq.config.root import Config
from tfseq.config.tokenizers import TokenizerConfig

__all__ = [
    "Batching",
    "Config",
    "ConfigLike",
    "Corpus",
    "Feature",
    "Mode",
    "Split",
    "TokenizerConfig",
    "parse_config",
    "parse_tokenizer",
]

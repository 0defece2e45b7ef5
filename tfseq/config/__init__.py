"""The config: one module for each section, and loading."""

from tfseq.batching.settings import Batching
from tfseq.config.data import Corpus, Mode, Split
from tfseq.config.loading import ConfigLike, load_config, parse_config, parse_tokenizer
from tfseq.config.root import Config
from tfseq.config.tokenizers import TokenizerConfig
from tfseq.rows.features import Feature

__all__ = [
    "Batching",
    "Config",
    "ConfigLike",
    "Corpus",
    "Feature",
    "Mode",
    "Split",
    "TokenizerConfig",
    "load_config",
    "parse_config",
    "parse_tokenizer",
]

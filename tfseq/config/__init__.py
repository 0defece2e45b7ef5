"""The config: the root schema, the rules that span its sections, and loading."""

from tfseq.batching.settings import Batching
from tfseq.config.data import MODES, Mode, Split
from tfseq.config.loading import ConfigLike, load_config, parse_config
from tfseq.config.root import Config
from tfseq.corpus import Corpus
from tfseq.rows.features import Feature

__all__ = [
    "MODES",
    "Batching",
    "Config",
    "ConfigLike",
    "Corpus",
    "Feature",
    "Mode",
    "Split",
    "load_config",
    "parse_config",
]

"""Turns other toolkits' configs into ours, and says what did not come along."""

from tfseq.convert.conversion import Conversion
from tfseq.convert.nematus import from_nematus, is_nematus, parse_flags
from tfseq.convert.opennmt import from_opennmt, is_opennmt
from tfseq.convert.settings import merged, read_settings

__all__ = [
    "Conversion",
    "from_nematus",
    "from_opennmt",
    "is_nematus",
    "is_opennmt",
    "merged",
    "parse_flags",
    "read_settings",
]

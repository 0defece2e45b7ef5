"""Tokenizers that run inside the graph: one protocol, and one module for each kind."""

from collections.abc import Mapping
from typing import Any

from tfseq.config import TokenizerConfig, parse_tokenizer
from tfseq.tokenizers.base import Tokenizer
from tfseq.tokenizers.markers import looks_like_pieces
from tfseq.tokenizers.opennmt.tokenizer import OpenNMTTokenizer
from tfseq.tokenizers.sentencepiece.tokenizer import SentencePieceTokenizer
from tfseq.tokenizers.whitespace import WhitespaceTokenizer
from tfseq.tokenizers.wordpiece import WordPieceTokenizer

__all__ = ["Tokenizer", "load_tokenizer", "looks_like_pieces"]

_KINDS: dict[str, Any] = {
    "sentencepiece": SentencePieceTokenizer,
    "wordpiece": WordPieceTokenizer,
    "whitespace": WhitespaceTokenizer,
    "opennmt": OpenNMTTokenizer,
}


def load_tokenizer(settings: TokenizerConfig | Mapping[str, Any]) -> Tokenizer:
    """The tokenizer for settings such as `{"type": "sentencepiece", "model": "sp.model"}`."""
    config = parse_tokenizer(settings)
    return _KINDS[config.type].load(config)

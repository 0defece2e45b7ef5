"""Tokenizers that run inside the graph: one protocol, and a file or a folder for each kind."""

from collections.abc import Mapping
from typing import Annotated, Any

import pydantic

from tfseq.support.settings import BadSetting
from tfseq.support.validation import validate
from tfseq.tokenizers.base import Tokenizer
from tfseq.tokenizers.codes.subword_nmt import SubwordNmtSettings
from tfseq.tokenizers.huggingface.settings import HuggingFaceSettings
from tfseq.tokenizers.markers import looks_like_pieces
from tfseq.tokenizers.opennmt.settings import OpenNMTSettings
from tfseq.tokenizers.plugin import PluginSettings, TokenizerPlugin
from tfseq.tokenizers.sentencepiece.settings import SentencePieceSettings
from tfseq.tokenizers.settings import TokenizerSettings
from tfseq.tokenizers.whitespace import WhitespaceSettings
from tfseq.tokenizers.wordpiece import WordPieceSettings

__all__ = ["AnyTokenizer", "Tokenizer", "TokenizerSettings", "load_tokenizer", "looks_like_pieces"]

KINDS: dict[str, type[TokenizerSettings]] = {
    "huggingface": HuggingFaceSettings,
    "sentencepiece": SentencePieceSettings,
    "wordpiece": WordPieceSettings,
    "whitespace": WhitespaceSettings,
    "opennmt": OpenNMTSettings,
    "subword_nmt": SubwordNmtSettings,
}


def _parse(given: Any, info: pydantic.ValidationInfo) -> TokenizerSettings:
    if isinstance(given, TokenizerSettings):
        return given
    settings = dict(given) if isinstance(given, Mapping) else {"type": given}
    kind = settings.get("type")
    if kind is None:
        raise ValueError("type is missing. Add it, such as `type: sentencepiece`.")
    if isinstance(kind, str) and kind in KINDS:
        return KINDS[kind].model_validate(settings, context=info.context)
    if isinstance(kind, str) and ":" not in kind:
        raise BadSetting(
            ["type"],
            f"there is no tokenizer {kind!r}. Choose from {', '.join(map(repr, KINDS))}, or name "
            'your own as "module:Name".',
        )
    plugin = TokenizerPlugin.parse(settings, info)
    return PluginSettings(type=plugin.name, plugin=plugin)


def _dump(settings: TokenizerSettings, info: pydantic.SerializationInfo) -> dict[str, Any]:
    return settings.model_dump(mode=info.mode, exclude_defaults=info.exclude_defaults)


AnyTokenizer = Annotated[
    TokenizerSettings, pydantic.PlainValidator(_parse), pydantic.PlainSerializer(_dump)
]


def load_tokenizer(settings: TokenizerSettings | Mapping[str, Any]) -> Tokenizer:
    """The tokenizer for settings such as `{"type": "sentencepiece", "model": "sp.model"}`."""
    return validate(AnyTokenizer, settings, lambda _: "tokenizer").load()

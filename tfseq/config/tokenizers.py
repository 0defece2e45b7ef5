"""The settings of each kind of tokenizer."""

from typing import Annotated, Literal

import pydantic

from tfseq.config.section import Natural, Path, Section


class SentencePieceConfig(Section):
    type: Literal["sentencepiece"]
    model: Path
    # Lines of "piece count": longer pieces that are absent or too rare are split further.
    vocabulary: Path | None = None
    vocabulary_threshold: Natural = 0


class WordPieceConfig(Section):
    type: Literal["wordpiece"]
    vocabulary: Path
    lowercase: bool = False


class OpenNMTConfig(Section):
    type: Literal["opennmt"]
    vocabulary: Path
    mode: Literal["aggressive", "conservative"] = "conservative"
    joiner_annotate: bool = False
    segment_numbers: bool = False
    segment_alphabet_change: bool = False


class WhitespaceConfig(Section):
    type: Literal["whitespace"]
    vocabulary: Path
    # The subword marker that decoding undoes.
    undo: Literal["▁", "￭", "@@", "##"] | None = None


TokenizerConfig = Annotated[
    SentencePieceConfig | WordPieceConfig | OpenNMTConfig | WhitespaceConfig,
    pydantic.Field(discriminator="type"),
]

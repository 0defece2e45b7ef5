"""The settings of each kind of tokenizer."""

from typing import Annotated, Any, Literal, Self

import pydantic

from tfseq.support.settings import Natural, Path, Section, UnknownKey

_OPENNMT_SUBWORDS = [
    "bpe_dropout",
    "bpe_model_path",
    "bpe_vocab_path",
    "bpe_vocab_threshold",
    "sp_alpha",
    "sp_model_path",
    "sp_nbest_size",
    "vocabulary_path",
    "vocabulary_threshold",
]
_OPENNMT_OTHERS = [
    "allow_isolated_marks",
    "case_feature",
    "case_markup",
    "joiner",
    "joiner_new",
    "lang",
    "no_substitution",
    "preserve_placeholders",
    "preserve_segmented_tokens",
    "segment_alphabet",
    "segment_case",
    "soft_case_regions",
    "spacer_annotate",
    "spacer_new",
    "support_prior_joiners",
    "with_separators",
]
_OFFLINE = "tokenize the files beforehand and use `type: whitespace`."


class _Unsupported(UnknownKey):
    """A real option of the OpenNMT Tokenizer, which must not be taken for a typing error."""

    def __init__(self, key: str, name: str, advice: str) -> None:
        super().__init__(key, advice)
        self.args = (f"tfseq does not support the OpenNMT option {name}. {advice}",)


class SentencePieceConfig(Section):
    type: Literal["sentencepiece"]
    model: Path
    # Lines of "piece count": longer pieces that are absent or too rare are split further.
    vocabulary: Path | None = None
    vocabulary_threshold: Natural = 0

    @pydantic.model_validator(mode="after")
    def _threshold_has_a_list(self) -> Self:
        if self.vocabulary_threshold and not self.vocabulary:
            raise ValueError("vocabulary_threshold needs a vocabulary. Add one, or remove it.")
        return self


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

    @pydantic.model_validator(mode="before")
    @classmethod
    def _supported_options(cls, given: Any) -> Any:
        for key, value in given.items() if isinstance(given, dict) else ():
            if key in _OPENNMT_SUBWORDS:
                raise _Unsupported(key, key, f"Use `type: sentencepiece`, or {_OFFLINE}")
            if key in _OPENNMT_OTHERS:
                raise _Unsupported(key, key, f"Remove it, or {_OFFLINE}")
            if key == "mode" and value in ("char", "space", "none"):
                advice = f"Use aggressive or conservative, or {_OFFLINE}"
                raise _Unsupported(key, f"`mode: {value}`", advice)
        return given


class WhitespaceConfig(Section):
    type: Literal["whitespace"]
    vocabulary: Path
    # The subword marker that decoding undoes.
    undo: Literal["▁", "￭", "@@", "##"] | None = None


TokenizerConfig = Annotated[
    SentencePieceConfig | WordPieceConfig | OpenNMTConfig | WhitespaceConfig,
    pydantic.Field(discriminator="type"),
]

"""The settings of `type: opennmt`."""

from typing import Any, Literal, Self

import pydantic

from tfseq.support.settings import BadSetting, Natural, Path
from tfseq.tokenizers.codes.files import read_codes, read_frequent
from tfseq.tokenizers.codes.segmenting import Segmenter
from tfseq.tokenizers.codes.tokenizer import Bpe
from tfseq.tokenizers.opennmt.rules import RuleOptions
from tfseq.tokenizers.opennmt.tokenizer import OpenNMTTokenizer, dialect, split
from tfseq.tokenizers.whitespace import WordListSettings
from tfseq.tokenizers.word_lists import read_word_list
from tfseq.tokenizers.words import Split

_ELSEWHERE = {
    "bpe_dropout": "Give the feature `sampling: {dropout: 0.1}`.",
    "bpe_vocab_path": "Write it as vocabulary_path.",
    "bpe_vocab_threshold": "Write it as vocabulary_threshold.",
    **dict.fromkeys(["sp_alpha", "sp_model_path", "sp_nbest_size"], "Use `type: sentencepiece`."),
}
_OTHER_OPTIONS = [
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


class OpenNMTSettings(RuleOptions, WordListSettings):
    """Splits text into words and punctuation by the rules of the OpenNMT Tokenizer."""

    type: Literal["opennmt"]
    bpe_model_path: Path | None = None
    """A file of BPE codes, by which the tokens are cut further."""
    vocabulary_path: Path | None = None
    """With `bpe_model_path`: a file with a piece and its count on each line. A piece that it does
    not list is split further.
    """
    vocabulary_threshold: Natural = 0
    """Also split the pieces whose count in `vocabulary_path` is below this."""

    @pydantic.model_validator(mode="after")
    def _restriction_has_codes(self) -> Self:
        for key, needed in (
            ("vocabulary_path", "bpe_model_path"),
            ("vocabulary_threshold", "vocabulary_path"),
        ):
            if getattr(self, key) and not getattr(self, needed):
                raise BadSetting([key], f"{key} needs {needed}. Add that, or remove it.")
        return self

    @pydantic.model_validator(mode="before")
    @classmethod
    def _supported_options(cls, given: Any) -> Any:
        for key, value in given.items() if isinstance(given, dict) else ():
            if key in _ELSEWHERE:
                raise _unsupported(key, key, _ELSEWHERE[key])
            if key in _OTHER_OPTIONS:
                raise _unsupported(key, key, f"Remove it, or {_OFFLINE}")
            if key == "mode" and value in ("char", "space", "none"):
                advice = f"Use aggressive or conservative, or {_OFFLINE}"
                raise _unsupported(key, f"`mode: {value}`", advice)
        return given

    def load(self) -> OpenNMTTokenizer:
        return OpenNMTTokenizer(read_word_list(self.vocabulary), self, self._bpe())

    def files(self) -> dict[str, str]:
        keys = "bpe_model_path", "vocabulary_path"
        return super().files() | self.model_dump(include={*keys}, exclude_none=True)

    def splitter(self) -> Split:
        bpe = self._bpe()
        cut = Segmenter(*bpe) if bpe else lambda tokens: tokens
        return lambda texts: split(texts, self, cut)

    def _bpe(self) -> Bpe | None:
        if not self.bpe_model_path:
            return None
        path, threshold = self.vocabulary_path, self.vocabulary_threshold
        allowed = read_frequent(path, threshold) if path else None
        return Bpe(read_codes(self.bpe_model_path), dialect(self), allowed)


def _unsupported(key: str, name: str, advice: str) -> BadSetting:
    """A real option of the OpenNMT Tokenizer, which must not be taken for a typing error."""
    return BadSetting([key], f"tfseq does not support the OpenNMT option {name}. {advice}")

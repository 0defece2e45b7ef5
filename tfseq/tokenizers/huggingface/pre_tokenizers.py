"""The steps that cut normalized text into the pieces that the model sees."""

from typing import Protocol

import numpy as np
import tensorflow as tf

from tfseq.support.ragged import gather
from tfseq.tokenizers.characters import code_points, previous
from tfseq.tokenizers.huggingface import charsets, parts
from tfseq.tokenizers.huggingface.parts import Spec, Unsupported
from tfseq.tokenizers.huggingface.patterns import Pattern
from tfseq.tokenizers.huggingface.text import Lead, Text
from tfseq.tokenizers.huggingface.words import Seam

_GPT2 = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"
_APART = "Isolated", "Removed"
_BEHAVIORS = *_APART, "Contiguous", "MergedWithNext", "MergedWithPrevious"


def _byte_characters() -> str:
    """A byte that is visible in Latin-1 stands for itself, and the others count up from U+0100."""
    codes = np.arange(256)
    hidden = (codes <= 0x20) | ((codes >= 0x7F) & (codes <= 0xA0)) | (codes == 0xAD)
    codes[hidden] = 256 + np.arange(hidden.sum())
    return "".join(map(chr, codes))


BYTE_CHARACTERS = _byte_characters()


class TextStep(Protocol):
    """A normalizer or a pre-tokenizer."""

    def __call__(self, text: Text) -> Text: ...

    def narrow(self, seam: Seam) -> None:
        """Rules out the cuts between words that would change this step's result."""


class PatternSplit:
    def __init__(self, pattern: Pattern, behavior: str, invert: bool = False) -> None:
        if behavior not in (_APART if invert else _BEHAVIORS):
            raise Unsupported(f"a Split with the behavior {behavior!r}{' and invert' * invert}")
        self._pattern, self._behavior, self._invert = pattern, behavior, invert

    def __call__(self, text: Text) -> Text:
        found = self._pattern.find(text)
        if self._behavior == "Contiguous":
            return text.cut(found.inside != previous(found.inside, False))
        if self._behavior == "MergedWithNext":
            return text.cut(found.begins())
        if self._behavior == "MergedWithPrevious":
            return text.cut(found.follows())
        text = text.cut(found.edges)
        return text.keep(found.inside == self._invert) if self._behavior == "Removed" else text

    def narrow(self, seam: Seam) -> None:
        cuts = all(map(self._pattern.always_matches, seam.spaces))
        if cuts and self._behavior in (*_APART, "MergedWithNext"):
            for space in seam.spaces:
                seam.avoid(self._pattern.characters_before(space))
            seam.is_cut = True
        else:
            seam.avoid_changed(self._pattern.characters())
            seam.require(not self._invert)


class Spacer:
    """Writes `mark` for each space, and before each piece, or the string's first, that has none."""

    def __init__(self, mark: str, scheme: str) -> None:
        if scheme not in ("always", "first", "never"):
            raise Unsupported(f"the prepend_scheme {scheme!r}")
        self._mark, self._code, self._scheme = mark, ord(mark), scheme

    def __call__(self, text: Text) -> Text:
        text = text._replace(codes=tf.where(text.codes == ord(" "), self._code, text.codes))
        if self._scheme == "never":
            return text
        lacks = text.opens() & (text.codes != self._code)
        if self._scheme == "first":
            lacks &= (text.origins == 0) & text.has_lead(Lead.NOTHING)
        return text.prefixed(self._mark, lacks)

    def narrow(self, seam: Seam) -> None:
        seam.require(seam.spaces <= {" ", self._mark})
        seam.spaces = {self._mark}


class ByteSpelling:
    def __call__(self, text: Text) -> Text:
        data, places = text.in_bytes()
        return text.take(places, gather(code_points(BYTE_CHARACTERS), data))

    def narrow(self, seam: Seam) -> None:
        seam.require(False)


def prepend_scheme(metaspace: Spec) -> str:
    """Older files have `add_prefix_space` in its place."""
    default = "never" if metaspace.get("add_prefix_space") is False else "always"
    return metaspace.get("prepend_scheme", default)


def _byte_level(spec: Spec) -> list[TextStep]:
    steps: list[TextStep] = [Spacer(" ", "always")] if spec["add_prefix_space"] else []
    if spec.get("use_regex", True):
        steps.append(PatternSplit(Pattern(_GPT2), "Isolated"))
    return [*steps, ByteSpelling()]


def _metaspace(spec: Spec) -> list[TextStep]:
    steps: list[TextStep] = [Spacer(spec["replacement"], prepend_scheme(spec))]
    if spec.get("split") is not False:
        steps += _split(charsets.escaped(spec["replacement"]), "MergedWithNext")
    return steps


def _split(source: str, behavior: str, invert: bool = False) -> list[TextStep]:
    return [PatternSplit(Pattern(source), behavior, invert)]


def read_pre_tokenizer(spec: Spec | None) -> list[TextStep]:
    punctuation = r"\p{punctuation}"
    return parts.build(
        "pre_tokenizer",
        spec,
        {
            "BertPreTokenizer": lambda _: (
                _split(r"\s", "Removed") + _split(punctuation, "Isolated")
            ),
            "ByteLevel": _byte_level,
            "Digits": lambda spec: _split(
                r"\p{numeric}", "Isolated" if spec["individual_digits"] else "Contiguous"
            ),
            "Metaspace": _metaspace,
            "Punctuation": lambda spec: _split(punctuation, spec.get("behavior", "Isolated")),
            "Split": lambda spec: [
                PatternSplit(Pattern.read(spec["pattern"]), spec["behavior"], spec["invert"])
            ],
            "Whitespace": lambda _: _split(r"\s", "Removed") + _split(r"\p{word}+", "Isolated"),
            "WhitespaceSplit": lambda _: _split(r"\s", "Removed"),
        },
    )

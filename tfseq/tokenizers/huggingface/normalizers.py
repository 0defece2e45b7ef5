"""The steps that rewrite text before it is cut."""

from collections.abc import Mapping

import numpy as np
import tensorflow as tf

from tfseq.support.ragged import row_numbers
from tfseq.tokenizers.characters import following, rewrite, substitute, unicode_tables
from tfseq.tokenizers.huggingface import charsets, parts
from tfseq.tokenizers.huggingface.parts import Spec
from tfseq.tokenizers.huggingface.patterns import Pattern
from tfseq.tokenizers.huggingface.pre_tokenizers import TextStep
from tfseq.tokenizers.huggingface.precompiled import Precompiled
from tfseq.tokenizers.huggingface.text import Lead, Text, numbered
from tfseq.tokenizers.huggingface.unicode_forms import NormalForm
from tfseq.tokenizers.huggingface.words import Seam


class Substitution:
    def __init__(self, table: Mapping[str, str]) -> None:
        self._table = table

    def __call__(self, text: Text) -> Text:
        return text.replace(substitute(text.codes, self._table))

    def narrow(self, seam: Seam) -> None:
        seam.avoid_changed(charsets.of(self._table))


class Deletion:
    def __init__(self, characters: np.ndarray) -> None:
        self._characters = characters

    def __call__(self, text: Text) -> Text:
        return text.keep(~charsets.holds(self._characters, text.codes))

    def narrow(self, seam: Seam) -> None:
        seam.avoid_changed(self._characters)


class ChineseSpacing:
    """Puts a space on each side of a Chinese character."""

    def __call__(self, text: Text) -> Text:
        margin = tf.cast(charsets.holds(charsets.named("chinese"), text.codes), tf.int32)
        sides = tf.ragged.range(-margin, margin + 1)
        text = text.take(row_numbers(sides))
        return text._replace(codes=tf.where(sides.values == 0, text.codes, ord(" ")))

    def narrow(self, seam: Seam) -> None:
        seam.avoid_changed(charsets.named("chinese"))


class Replacement:
    def __init__(self, spec: Spec) -> None:
        self._pattern, self._content = Pattern.read(spec["pattern"]), spec["content"]

    def __call__(self, text: Text) -> Text:
        found = self._pattern.find(text)
        # The new text takes the place of a match's last character.
        is_last = found.inside & following(found.follows(), True)
        choices = tf.where(found.inside, tf.cast(is_last, tf.int32), -1)
        return text.replace(rewrite(text.codes, choices, ["", self._content]))

    def narrow(self, seam: Seam) -> None:
        characters = self._pattern.characters()
        seam.avoid(characters)
        if seam.is_among(characters):
            seam.require(bool(self._content))
            kept = {space for space in seam.spaces if not self._pattern.always_matches(space)}
            seam.spaces = kept | {self._content[:1] or " "}


class Prefix:
    def __init__(self, prefix: str) -> None:
        self._prefix = prefix

    def __call__(self, text: Text) -> Text:
        return text.prefixed(self._prefix, text.opens() & ~text.has_lead(Lead.TEXT))

    def narrow(self, seam: Seam) -> None:
        """A word knows from its lead that it is not the first."""


class Stripping:
    def __init__(self, left: bool, right: bool) -> None:
        self._left, self._right = left, right

    def __call__(self, text: Text) -> Text:
        is_space = charsets.holds(charsets.named("whitespace"), text.codes)
        opens = text.opens()
        run = numbered(opens | (is_space != tf.roll(is_space, 1, 0)))
        at_edge = (opens & ~text.has_lead(Lead.TEXT) & self._left) | (text.closes() & self._right)
        edges = tf.math.unsorted_segment_sum(tf.cast(at_edge, tf.int32), run, tf.size(run))
        return text.keep(~is_space | (tf.gather(edges, run) == 0))

    def narrow(self, seam: Seam) -> None:
        """Only a line's last word can end in whitespace."""


def _lowercase() -> TextStep:
    return Substitution(unicode_tables("huggingface")["lowercase"])


def _bert(spec: Spec) -> list[TextStep]:
    steps: list[TextStep] = []
    if spec["clean_text"]:
        spaces = {chr(code): " " for code in np.flatnonzero(charsets.named("whitespace"))}
        del spaces[" "]
        steps += [Deletion(charsets.named("control")), Substitution(spaces)]
    if spec["handle_chinese_chars"]:
        steps.append(ChineseSpacing())
    if spec["lowercase"] if spec.get("strip_accents") is None else spec["strip_accents"]:
        steps += [NormalForm("NFD"), Deletion(charsets.named("accent"))]
    return [*steps, _lowercase()] if spec["lowercase"] else steps


def read_normalizer(spec: Spec | None) -> list[TextStep]:
    return parts.build(
        "normalizer",
        spec,
        {
            "BertNormalizer": _bert,
            "Lowercase": lambda _: [_lowercase()],
            **dict.fromkeys(
                ("NFC", "NFD", "NFKC", "NFKD"), lambda spec: [NormalForm(spec["type"])]
            ),
            "Precompiled": lambda spec: [Precompiled(spec["precompiled_charsmap"])],
            "Prepend": lambda spec: [Prefix(spec["prepend"])],
            "Replace": lambda spec: [Replacement(spec)],
            "Strip": lambda spec: [Stripping(spec["strip_left"], spec["strip_right"])],
            "StripAccents": lambda _: [Deletion(charsets.named("mark"))],
        },
    )

"""Finds the special tokens in a template's own text, and those that are misspelt."""

import difflib
import re
from collections.abc import Collection, Iterable, Mapping

import tensorflow as tf

from tfseq.corpus.chats.template import pattern_of
from tfseq.errors import ConfigError
from tfseq.tokenizers import Tokenizer

_LOOKS_SPECIAL = re.compile(r"<\|[^\s<>|]+\|?>?|<[^\s<>]+>|\[/?\w+\]")
# Special in so many vocabularies that they are hardly meant as text in another.
_USUAL = {"[CLS]", "[SEP]", "[MASK]", "<s>", "</s>", "<bos>", "<eos>", "<mask>"}
_LEAST_LIKENESS = 0.8
_MOST_LISTED = 12


class SpecialTokens:
    def __init__(self, tokenizer: Tokenizer, not_special: Collection[str]) -> None:
        self._tokenizer, self._not_special = tokenizer, not_special
        self.ids: Mapping[str, int] = {
            token: id_
            for token, id_ in tokenizer.special_tokens.items()
            if token not in not_special
        }
        self._finder = re.compile(f"({pattern_of(self.ids)})")

    def split(self, text: str) -> list[str]:
        """The special tokens, and the texts between them."""
        return [each for each in self._finder.split(text) if each]

    def refuse_misspelt(self, texts: Iterable[str], owner: str) -> None:
        """Raises for what is written like a special token, but would fall apart or be unknown."""
        found = {each for text in texts for each in _LOOKS_SPECIAL.findall(text)}
        if not (suspects := sorted(found - {*self._not_special})):
            return
        with tf.init_scope():
            rows = self._tokenizer.encode(suspects).to_list()
            spellings = self._tokenizer.tokenize(suspects).to_list()
        by_lowercase = {token.lower(): token for token in self.ids}
        for suspect, ids, pieces in zip(suspects, rows, spellings, strict=True):
            is_unknown = self._tokenizer.unk_id in ids
            is_whole = any(suspect.encode() in piece for piece in pieces)
            near = difflib.get_close_matches(suspect.lower(), by_lowercase, 1, _LEAST_LIKENESS)
            if is_unknown or (not is_whole and (near or suspect in _USUAL or suspect[1] == "|")):
                listed = ", ".join(list(self.ids)[:_MOST_LISTED]) or "none"
                hint = f"Did you mean {by_lowercase[near[0]]!r}?" if near else f"It has: {listed}."
                raise ConfigError(
                    f"{owner} holds {suspect!r}, which is no special token of its tokenizer. "
                    f"{hint} If it is meant as plain text, list it in the feature's `not_special`."
                )

    def refuse_unknown(self, texts: Iterable[str], constants: Collection[str], owner: str) -> None:
        """Raises if a constant becomes the unknown id, since the model could not tell it apart."""
        wanted = {word for each in constants for word in each.split()}
        words = {word for text in texts for word in text.split()}
        if not (suspects := sorted(each for each in words if any(part in each for part in wanted))):
            return
        with tf.init_scope():
            rows = self._tokenizer.encode(suspects).to_list()
        for suspect, ids in zip(suspects, rows, strict=True):
            if self._tokenizer.unk_id in ids:
                raise ConfigError(
                    f"{owner} holds the constant {suspect!r}, which its tokenizer does not know. "
                    "Add it to the vocabulary, or build one with `tfseq vocab`."
                )

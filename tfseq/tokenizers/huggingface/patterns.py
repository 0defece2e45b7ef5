"""Finds a pattern's matches as the reference does.

RE2 has no lookahead, and another version of Unicode. So it never sees the text: each character
gives way to a letter for its class, which says all that the pattern can ask about it, including
whether it is the last whitespace before something else.
"""

import functools
import re
from typing import NamedTuple, Self

import numpy as np
import tensorflow as tf

from tfseq.support.ragged import gather
from tfseq.tokenizers.characters import as_strings, following, look_up, previous
from tfseq.tokenizers.huggingface import charsets
from tfseq.tokenizers.huggingface.parts import Spec
from tfseq.tokenizers.huggingface.syntax import Atom, Expression
from tfseq.tokenizers.huggingface.text import Text, places_of

# No UTF-8 holds these bytes.
_OPEN, _CLOSE = 0xFE, 0xFF


class Matches(NamedTuple):
    """For each character, whether it is in a match, and whether one begins or ends before it."""

    inside: tf.Tensor
    edges: tf.Tensor

    def begins(self) -> tf.Tensor:
        return self.edges & self.inside

    def follows(self) -> tf.Tensor:
        return self.edges & previous(self.inside, False)


class Pattern:
    def __init__(self, source: str) -> None:
        self._expression = expression = Expression(source)
        sets = [charsets.named("whitespace"), *(atom.characters for atom in expression.atoms)]
        edges = functools.reduce(np.logical_or, (each[1:] != each[:-1] for each in sets))
        starts = np.concatenate([[0], np.flatnonzero(edges) + 1])
        _, firsts, classes = np.unique(
            [each[starts] for each in sets], axis=1, return_index=True, return_inverse=True
        )
        # A class has an even letter, and the next one for when it is the last whitespace.
        self._letters = {"starts": starts.tolist(), "values": (2 * classes.ravel() + 2).tolist()}
        self._examples = starts[firsts]
        self._regex = "".join(
            term if isinstance(term, str) else self._as_class(expression.atoms[term])
            for term in expression.terms
        )

    @classmethod
    def read(cls, spec: Spec) -> Self:
        return cls(spec["Regex"] if "Regex" in spec else charsets.escaped(spec["String"]))

    def characters(self) -> np.ndarray:
        """All that a match can hold."""
        return functools.reduce(np.logical_or, (each.characters for each in self._expression.atoms))

    def characters_before(self, character: str) -> np.ndarray:
        """All that can stand directly before `character` in a match."""
        atoms, found = self._expression.atoms, charsets.of("")
        for left, right in self._expression.neighbours:
            if atoms[right].characters[ord(character)]:
                found |= atoms[left].characters
        return found

    def always_matches(self, character: str) -> bool:
        """Whether a match begins with `character`, whatever follows it."""
        place = np.searchsorted(self._letters["starts"], ord(character), side="right") - 1
        letter = self._letters["values"][place]
        regex = re.sub(r"\\x\{(\w+)\}", lambda code: re.escape(chr(int(code[1], 16))), self._regex)
        return all(re.match(regex, chr(each)) for each in (letter, letter + 1))

    def find(self, text: Text) -> Matches:
        atoms, terms = self._expression.atoms, self._expression.terms
        if terms in ([0, ""], [0, "+"]) and not atoms[0].before_space:
            inside = charsets.holds(atoms[0].characters, text.codes)
            before = previous(inside, False)
            goes_on = inside & before & ~text.opens() & bool(terms[1])
            return Matches(inside, (inside | before) & ~goes_on)
        letters = look_up(self._letters, text.codes)
        spaces = np.repeat(np.append(False, charsets.named("whitespace")[self._examples]), 2)
        is_space = gather(spaces, letters)
        letters += tf.cast(is_space & ~following(is_space, True) & ~text.closes(), tf.int32)
        return search(text.by_piece(letters), self._regex)

    def _as_class(self, atom: Atom) -> str:
        letters = 2 * np.flatnonzero(atom.characters[self._examples]) + 2
        if not atom.before_space:
            letters = np.concatenate([letters, letters + 1])
        # No class has the letter 1, which keeps the brackets from being empty.
        return f"[{charsets.escaped(''.join(map(chr, [1, *letters])))}]"


def search(rows: tf.RaggedTensor, regex: str) -> Matches:
    """RE2's matches in rows of code points, read from marks that it writes around them."""
    marked = tf.strings.regex_replace(as_strings(rows), regex, b"%c\\0%c" % (_OPEN, _CLOSE))
    data = tf.io.decode_raw(tf.strings.reduce_join(marked), tf.uint8)
    opens, closes = data == _OPEN, data == _CLOSE
    characters = places_of((data < 0x80) | ((data >= 0xC0) & (data < _OPEN)))
    depth = tf.cumsum(tf.cast(opens, tf.int32) - tf.cast(closes, tf.int32))
    flags = depth > 0, previous(data >= _OPEN, False)
    return Matches(*(gather(each, characters) for each in flags))

"""Reads the regular expressions of a tokenizer.json, as far as RE2 can run them exactly."""

import re
from typing import NamedTuple, NoReturn

import numpy as np

from tfseq.tokenizers.huggingface import charsets
from tfseq.tokenizers.huggingface.parts import Unsupported

_CONTROLS = {"t": "\t", "n": "\n", "r": "\r", "f": "\f", "v": "\v"}
_SHORTHANDS = {"s": "whitespace", "d": "Nd"}
# These also match a ligature or ß when case is ignored.
_FOLDED_PAIRS = "ss|st|ff|fi|fl"
_THIRD_CASES = {"s": "\u017f", "k": "\u212a"}


class Atom(NamedTuple):
    """Matches one of `characters`; with `before_space`, only where no other character follows."""

    characters: np.ndarray
    before_space: bool = False


class _Ends(NamedTuple):
    """The atoms with which a part of the expression can begin and end."""

    first: frozenset[int] = frozenset()
    last: frozenset[int] = frozenset()
    can_be_empty: bool = True


class Expression:
    """A parsed expression.

    Attributes:
      atoms: What matches one character.
      terms: The expression in RE2's syntax, with the number of an atom in place of each.
      neighbours: The pairs of atoms that can follow each other in a match.
    """

    def __init__(self, source: str) -> None:
        self.atoms: list[Atom] = []
        self.terms: list[str | int] = []
        self.neighbours: set[tuple[int, int]] = set()
        self._source, self._place = source, 0
        ends = self._choice(any_case=False)
        if self._place < len(source):
            self._refuse()
        if ends.can_be_empty:
            raise Unsupported(f"the pattern {source!r}, which matches an empty text")

    def _take(self, pattern: str) -> re.Match[str] | None:
        found = re.compile(pattern, re.DOTALL).match(self._source, self._place)
        if found:
            self._place = found.end()
        return found

    def _sees(self, pattern: str) -> bool:
        return bool(re.compile(pattern).match(self._source, self._place))

    def _refuse(self) -> NoReturn:
        rest = self._source[self._place :]
        raise Unsupported(f"{rest[:12] or 'the end'!r} in the pattern {self._source!r}")

    def _choice(self, any_case: bool) -> _Ends:
        ends = self._sequence(any_case)
        while self._take(r"\|"):
            self.terms.append("|")
            other = self._sequence(any_case)
            ends = _Ends(ends[0] | other[0], ends[1] | other[1], ends[2] or other[2])
        return ends

    def _sequence(self, any_case: bool) -> _Ends:
        ends = _Ends()
        while not self._sees(r"[|)]|\Z"):
            item = self._item(any_case)
            self.neighbours |= {(left, right) for left in ends.last for right in item.first}
            ends = _Ends(
                ends.first | item.first if ends.can_be_empty else ends.first,
                ends.last | item.last if item.can_be_empty else item.last,
                ends.can_be_empty and item.can_be_empty,
            )
        return ends

    def _item(self, any_case: bool) -> _Ends:
        if self._take(re.escape(r"\s+(?!\S)")):
            return self._repeated(Atom(charsets.named("whitespace"), before_space=True), "+")
        if group := self._take(r"\((\?i?:|(?!\?))"):
            self.terms.append("(?:")
            ends = self._choice(any_case or "i" in group[0])
            if not self._take(r"\)"):
                self._refuse()
            # A backtracking engine and RE2 may disagree on a group that repeats.
            is_optional = bool(self._take(r"\?"))
            self.terms.append(")?" if is_optional else ")")
            return ends._replace(can_be_empty=ends.can_be_empty or is_optional)
        atom = Atom(self._any_case() if any_case else self._characters())
        times = self._take(r"[?*+]\??|\{\d{1,2}(,\d{0,2})?\}")
        return self._repeated(atom, times[0] if times else "")

    def _repeated(self, atom: Atom, times: str) -> _Ends:
        number = len(self.atoms)
        self.atoms.append(atom)
        self.terms += [number, times]
        if times[:1] not in ("", "?"):
            self.neighbours.add((number, number))
        only = frozenset([number])
        return _Ends(only, only, bool(re.match(r"[?*]|\{0+[,}]", times)))

    def _any_case(self) -> np.ndarray:
        if self._sees(f"(?i:{_FOLDED_PAIRS})") or not (found := self._take("[A-Za-z0-9' ]")):
            self._refuse()
        lower = found[0].lower()
        return charsets.of(lower + lower.upper() + _THIRD_CASES.get(lower, ""))

    def _characters(self) -> np.ndarray:
        if self._take(r"\."):
            return ~charsets.of("\n")
        if not (opening := self._take(r"\[\^?")):
            if self._sees(r"[?*+{^$(]"):
                self._refuse()
            named = self._named()
            return charsets.of(self._literal()) if named is None else named
        members = charsets.of("")
        while True:
            if self._sees(r"\[|&&"):
                self._refuse()
            if (named := self._named()) is not None:
                members |= named
            else:
                low = self._literal()
                high = self._literal() if self._take(r"-(?!\])") else low
                members[ord(low) : ord(high) + 1] = True
            if self._take(r"\]"):
                return ~members if "^" in opening[0] else members

    def _named(self) -> np.ndarray | None:
        place = self._place
        if not (found := self._take(r"\\([sSdD])|\\([pP])\{(\w+)\}")):
            return None
        letter = found[1] or found[2]
        try:
            members = charsets.named(found[3] or _SHORTHANDS[letter.lower()])
        except KeyError:
            self._place = place
            self._refuse()
        return ~members if letter.isupper() else members

    def _literal(self) -> str:
        if found := self._take(
            r"\\(?:x\{([0-9a-fA-F]{1,6})\}|u([0-9a-fA-F]{4})|x([0-7][0-9a-fA-F]))"
        ):
            return chr(int(found[1] or found[2] or found[3], 16))
        if found := self._take(r"\\([tnrfv]|[^0-9A-Za-z])"):
            return _CONTROLS.get(found[1], found[1])
        if not (found := self._take(r"[^\\]")):
            self._refuse()
        return found[0]

"""Turns a label or a tag, as a file holds it, into its class."""

import json
import re
import reprlib
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from tfseq.errors import suggest

# What a store holds for a value that means no label.
NO_LABEL = -1

_WHOLE_FLOAT = re.compile(r"(-?\d+)\.0*", re.ASCII)
_NEGATIVE = re.compile(r"-0*[1-9]\d*(\.\d*)?", re.ASCII)
_WHOLE = re.compile(r"\+?\d+(\.0*)?([eE]\+?\d{1,2})?", re.ASCII)


def name_of(value: Any) -> str:
    """A label as text. Null, and NaN, which is how tables spell it, are the empty text."""
    value = value.decode() if isinstance(value, bytes) else value
    if value is None or value != value:
        return ""
    if isinstance(value, str):
        # Half of a surrogate pair could be stored nowhere.
        return value.encode().decode().strip()
    if not isinstance(value, int | float):
        raise ValueError(f"found {reprlib.repr(value)}, but a label is one name or number.")
    return json.dumps(value)


def identity(name: str) -> str:
    """What all spellings of a class share: 1 and 1.0, true and True, and Unicode's two forms."""
    if whole := _WHOLE_FLOAT.fullmatch(name):
        return whole[1]
    return name.lower() if name.lower() in ("true", "false") else unicodedata.normalize("NFC", name)


def distinct(names: Iterable[str]) -> list[str]:
    """One spelling of each class: the shortest of those that are given."""
    longest_first = sorted(names, key=lambda name: (len(name), name), reverse=True)
    return list({identity(name): name for name in longest_first}.values())


class Labels:
    """Gives each value its id, or its name while the names are still being found.

    Args:
      names: The classes, None if the data holds their ids, or empty if they are being found.
      ignore: The values that mean no label.
      highest: The greatest id.
      may_be_missing: Whether a blank or a negative value that is not listed means no label too.
    """

    def __init__(
        self,
        names: Sequence[str] | None,
        ignore: Collection[str],
        highest: float,
        may_be_missing: bool = False,
    ) -> None:
        self._names, self._highest, self._may_be_missing = names, highest, may_be_missing
        listed = {name: id_ for id_, name in enumerate(names or ())}
        self._by_identity = {identity(name): id_ for name, id_ in listed.items()}
        self._by_identity |= dict.fromkeys(map(identity, ignore), NO_LABEL)
        self._known: dict[str, int | str] = {**listed}

    def __call__(self, value: Any) -> int | str:
        name = name_of(value)
        if name not in self._known:
            self._known[name] = self._class_of(name, value)
        return self._known[name]

    def _class_of(self, name: str, value: Any) -> int | str:
        if (id_ := self._by_identity.get(identity(name))) is not None:
            return id_
        shown = json.dumps(value) if value is None or isinstance(value, bool) else None
        shown = shown or reprlib.repr(name if isinstance(value, str | bytes) else value)
        if not name or _NEGATIVE.fullmatch(name):
            if self._may_be_missing:
                return NO_LABEL
            as_class = "if it is a class, list all classes in `names`" if name else "or give it one"
            raise ValueError(
                f"found {shown}, which is no class. If it means no label, set the feature's "
                f"`ignore: [{name or 'null'}]`; {as_class}."
            )
        if self._names is None:
            if _WHOLE.fullmatch(name) and float(name) <= self._highest:
                return int(float(name))
            raise ValueError(
                f"found {shown}, but a label is a whole number from 0. If the classes have names, "
                "list them in the feature's `names`, or set `names: auto`."
            )
        if not self._names:
            return name
        if name.isdecimal():
            remedy = "Add it or, if the file holds the ids themselves, remove `names`."
        else:
            remedy = suggest(name[:100], self._names)
        raise ValueError(f"found {shown}, which is not in `names`. {remedy}")

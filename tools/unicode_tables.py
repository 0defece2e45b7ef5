"""Writes the Unicode tables in tfseq/tokenizers/ by asking the reference tokenizers.

Each reference was built with its own version of Unicode, and matching it means using that one.
Run it from the root of the repository, with the `test` extra installed.
"""

import ctypes
import itertools
import json
import pathlib

import pyonmttok
from tokenizers import normalizers, pre_tokenizers

from tfseq.tokenizers import wordpiece
from tfseq.tokenizers.opennmt import rules as opennmt_rules
from tfseq.tokenizers.opennmt import scripts as opennmt_scripts

FOLDER = pathlib.Path(wordpiece.__file__).parent
# Surrogates cannot occur in UTF-8.
CHARACTERS = [chr(code) for code in range(0x110000) if not 0xD800 <= code < 0xE000]


def as_ranges(values):
    runs = itertools.groupby(zip(CHARACTERS, values, strict=True), key=lambda pair: pair[1])
    firsts = [next(run) for _, run in runs]
    return {"starts": [ord(first) for first, _ in firsts], "values": [v for _, v in firsts]}


def wordpiece_tables():
    cased = normalizers.BertNormalizer(lowercase=False).normalize_str
    uncased = normalizers.BertNormalizer(lowercase=True).normalize_str
    split = pre_tokenizers.BertPreTokenizer().pre_tokenize_str

    def kind(character):
        if not cased(character):
            return wordpiece.Kind.CONTROL
        if not uncased(character):
            return wordpiece.Kind.ACCENT
        words = len(split(cased(f"a{character}a")))
        return {1: wordpiece.Kind.LETTER, 2: wordpiece.Kind.SPACE, 3: wordpiece.Kind.ALONE}[words]

    folded = ((old, uncased(old).strip(" ")) for old in CHARACTERS if not "가" <= old <= "힣")
    return {
        "kinds": as_ranges(map(kind, CHARACTERS)),
        "foldings": {old: new for old, new in folded if new not in ("", old)},
    }


def opennmt_tables():
    """Calls the C++ library in pyonmttok's Linux wheel, and the ICU 73 that is linked into it."""
    libraries = pathlib.Path(pyonmttok.__file__).parent.with_suffix(".libs")
    library = ctypes.CDLL(next(libraries.glob("libOpenNMTTokenizer*")))
    script_after = library._ZN4onmt7unicode10get_scriptEii
    kinds = opennmt_rules.Category
    # ICU numbers the general categories: L from 1, M from 6, N from 9 and Z from 12.
    by_category = [kinds.OTHER, *[kinds.LETTER] * 5, *[kinds.MARK] * 3, *[kinds.NUMBER] * 3]
    by_category += [*[kinds.SPACE] * 3, *[kinds.OTHER] * 15]

    def kind(character):
        if character < " " or character == "\ufeff":
            return kinds.SPACE if character == "\0" else kinds.DELETED
        return by_category[library.u_charType_73(ord(character)) & 0xFF]

    def choices(character):
        """The scripts that a character can have, its default first. None: whichever precedes."""
        code, nowhere = ord(character), 9999
        default = script_after(code, nowhere)
        if default == nowhere:
            return None
        if library.uscript_getScript_73(code, ctypes.byref(ctypes.c_int())) != 0:
            return (default,)
        others = (script for script in range(256) if script_after(code, script) == script)
        return tuple(dict.fromkeys([default, *others]))

    found = list(map(choices, CHARACTERS))
    shared = sorted({each for each in found if each and len(each) > 1})
    # Scripts that share characters come first, so that a narrow table covers them.
    scripts = dict.fromkeys(itertools.chain(*shared, *filter(None, found)))
    number = {script: place for place, script in enumerate(scripts)}
    value = {None: opennmt_scripts.INHERITED} | {(script,): number[script] for script in scripts}
    value |= {each: opennmt_scripts.FIRST_SHARED - place for place, each in enumerate(shared)}
    return {
        "kinds": as_ranges(map(kind, CHARACTERS)),
        "scripts": as_ranges(map(value.get, found)),
        "shared": [[number[script] for script in each] for each in shared],
    }


if __name__ == "__main__":
    for name, tables in (("wordpiece", wordpiece_tables), ("opennmt", opennmt_tables)):
        (FOLDER / f"{name}.json").write_text(json.dumps(tables(), separators=(",", ":")) + "\n")

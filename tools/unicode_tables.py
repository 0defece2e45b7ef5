"""Writes the Unicode tables in tfseq/tokenizers/ by asking the reference tokenizers.

Each reference was built with its own version of Unicode, and matching it means using that one.
Run it from the root of the repository, with the `test` extra installed.
"""

import itertools
import json
import pathlib

from tokenizers import normalizers, pre_tokenizers

from tfseq.tokenizers import wordpiece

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


if __name__ == "__main__":
    for name, tables in (("wordpiece", wordpiece_tables),):
        (FOLDER / f"{name}.json").write_text(json.dumps(tables(), separators=(",", ":")) + "\n")

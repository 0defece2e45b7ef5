"""Writes the Unicode tables in tfseq/tokenizers/ by asking the reference tokenizers.

Each reference was built with its own version of Unicode, and matching it means using that one.
Run it from the root of the repository, with the `test` extra installed. Name the tables to write,
or none for all.
"""

import ctypes
import itertools
import json
import pathlib
import sys
import tempfile

import pyonmttok
import sentencepiece
from sentencepiece import sentencepiece_model_pb2
from tokenizers import Regex, normalizers, pre_tokenizers

from tfseq.tokenizers import wordpiece
from tfseq.tokenizers.opennmt import rules as opennmt_rules
from tfseq.tokenizers.opennmt import scripts as opennmt_scripts

FOLDER = pathlib.Path(wordpiece.__file__).parent
# Surrogates cannot occur in UTF-8.
CHARACTERS = [chr(code) for code in range(0x110000) if not 0xD800 <= code < 0xE000]
CATEGORIES = (
    "Lu Ll Lt Lm Lo Mn Mc Me Nd Nl No Pc Pd Ps Pe Pi Pf Po Sm Sc Sk So Zs Zl Zp Cc Cf Co Cn"
)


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


def huggingface_tables():
    """Sets of characters, each as the code points at which it begins and ends in turn."""
    sets = {name: matched(rf"\p{{{name}}}") for name in CATEGORIES.split()}
    sets |= {"whitespace": matched(r"\s")} | splitter_sets() | normalizer_sets() | grapheme_sets()
    lower = normalizers.Lowercase().normalize_str
    edges = {name: {*map(ord, found)} for name, found in sets.items()}
    return {
        "sets": {name: sorted(each ^ {code + 1 for code in each}) for name, each in edges.items()},
        "lowercase": {old: new for old in CHARACTERS if (new := lower(old)) != old},
    }


def those(test, among=CHARACTERS):
    return set(filter(test, among))


def matched(pattern):
    others = normalizers.Replace(Regex(f"[^{pattern}]+"), "")
    return set(others.normalize_str("".join(CHARACTERS)))


def splitter_sets():
    def cut_off(splitter):
        return those(lambda each: len(splitter.pre_tokenize_str(f"a{each}a")) == 3)

    return {
        "numeric": cut_off(pre_tokenizers.Digits()),
        "punctuation": cut_off(pre_tokenizers.Punctuation()),
        "word": set(CHARACTERS) - cut_off(pre_tokenizers.Whitespace()) - matched(r"\s"),
    }


def normalizer_sets():
    def bert(**chosen):
        options = ("clean_text", "handle_chinese_chars", "strip_accents", "lowercase")
        return normalizers.BertNormalizer(**dict.fromkeys(options, False) | chosen).normalize_str

    clean, pad, strip = (
        bert(**{option: True}) for option in ("clean_text", "handle_chinese_chars", "strip_accents")
    )
    decompose, unmark = normalizers.NFKD().normalize_str, normalizers.StripAccents().normalize_str
    # Between the marks of the highest and the lowest class, any other mark changes the order.
    highest, lowest = "\u0345", "\u0334"
    return {
        "control": those(lambda each: not clean(each)),
        "chinese": those(lambda each: pad(each) != each),
        "accent": those(lambda each: not strip(each)),
        "mark": those(lambda each: not unmark(each)),
        "normalized": those(
            lambda each: decompose(highest + each + lowest) != highest + each + lowest
        ),
    }


def grapheme_sets():
    """Precompiled replaces a short grapheme whole, so what is left of a text shows its breaks."""
    with tempfile.NamedTemporaryFile("w") as rules:
        rules.write("61\t78\n301\t79\nA9\t78\n915\t78\n")
        rules.flush()
        model = sentencepiece.SentencePieceNormalizer(rule_tsv=rules.name).serialized_model_proto()
    charsmap = sentencepiece_model_pb2.ModelProto.FromString(model).normalizer_spec
    normalize = normalizers.Precompiled(charsmap.precompiled_charsmap).normalize_str

    def joins(before, last):
        return normalize(f"{before}{last}\u0301").endswith("xy")

    attached = those(lambda each: normalize(f"a{each}") == "x")
    prepended = those(lambda each: joins(each, "a"))
    bases = set(CHARACTERS) - attached - prepended
    return {
        "attached": attached,
        "prepended": prepended,
        "unattachable": those(lambda each: normalize(f"{each}\u0301\u0301") == f"{each}y", bases),
        "picture": those(lambda each: joins(f"{each}\u200d", "©"), bases),
        "in_picture": those(lambda each: joins(f"©{each}\u200d", "©"), attached),
        "consonant": those(lambda each: joins(f"{each}\u094d", "\u0915"), bases),
        "linker": those(lambda each: joins(f"\u0915{each}", "\u0915"), attached),
        "in_conjunct": those(lambda each: joins(f"\u0915{each}\u094d", "\u0915"), attached),
    }


if __name__ == "__main__":
    makers = {
        "wordpiece": wordpiece_tables,
        "opennmt": opennmt_tables,
        "huggingface": huggingface_tables,
    }
    for name in sys.argv[1:] or makers:
        content = json.dumps(makers[name](), separators=(",", ":"))
        (FOLDER / f"{name}.json").write_text(content + "\n")

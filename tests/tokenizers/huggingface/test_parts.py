"""Each normalizer and pre-tokenizer alone, and the cuts between words that it allows."""

import json
import unicodedata

import pytest
import tensorflow as tf
from tokenizers import Regex
from tokenizers import normalizers as norm
from tokenizers import pre_tokenizers as pre

from tests.tokenizers.huggingface import families
from tfseq.tokenizers.characters import as_strings
from tfseq.tokenizers.huggingface.normalizers import read_normalizer
from tfseq.tokenizers.huggingface.parts import Unsupported
from tfseq.tokenizers.huggingface.patterns import Pattern
from tfseq.tokenizers.huggingface.pre_tokenizers import read_pre_tokenizer
from tfseq.tokenizers.huggingface.text import Lead, Text
from tfseq.tokenizers.huggingface.words import Seam, WordCutter, as_text

TEXTS = families.random_texts(3000, seed=1)
CHARACTERS = [chr(code) for code in range(0x110000) if not 0xD800 <= code < 0xE000]
_UPPER, _LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
PATTERNS = [
    families.LLAMA3,
    # Mistral's newer models, and Llama 4.
    rf"[^\r\n\p{{L}}\p{{N}}]?{_UPPER}*{_LOWER}+(?i:'s|'ll)?|[^\r\n\p{{L}}\p{{N}}]?{_UPPER}+{_LOWER}*"
    r"|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+",
    r"[!#.\-\[\]][A-Za-z]+|[一-龥\u3040-\x{309f}]+|\d{2}|\P{L}\S*?a|(ba|ko)?.\x34",
    r"a b|\s+",
]
BEHAVIORS = "removed", "isolated", "contiguous", "merged_with_next", "merged_with_previous"
NORMALIZERS = [
    *(norm.NFC(), norm.NFD(), norm.NFKC(), norm.NFKD(), norm.Lowercase(), norm.StripAccents()),
    *(norm.BertNormalizer(), norm.BertNormalizer(False, False, True, False)),
    *(norm.Precompiled(families.charsmap(rule)) for rule in ("nmt_nfkc", "nfkc_cf")),
    *(norm.Strip(), norm.Strip(right=False), norm.Prepend("ab")),
    *(norm.Replace(" ", ""), norm.Replace("a b", "-"), norm.Replace(Regex(r"\s+"), " _")),
]
SPLITTERS = [
    *(pre.BertPreTokenizer(), pre.Whitespace(), pre.Digits(True), pre.Digits(False)),
    *(pre.ByteLevel(), pre.Punctuation(), pre.Metaspace("_", "never")),
    *(pre.Split(Regex(pattern), "isolated") for pattern in PATTERNS),
    *(pre.Split(Regex("[ .]|ba"), behavior) for behavior in BEHAVIORS),
    pre.Split(Regex(r"\p{L}+"), "removed", invert=True),
    pre.Sequence([pre.Digits(), pre.Metaspace(prepend_scheme="first")]),
]


def steps_of(part):
    read = read_normalizer if isinstance(part, norm.Normalizer) else read_pre_tokenizer
    return read(json.loads(part.__getstate__()))


def pieces_of(steps, text):
    """For each row, its pieces."""
    for step in steps:
        text = step(text)
    pieces, rows = text.by_piece(text.codes), [[] for _ in text.leads.numpy()]
    of_piece = tf.gather(text.rows, pieces.row_starts()).numpy()
    for row, piece in zip(of_piece, as_strings(pieces).numpy(), strict=True):
        rows[row].append(piece.decode())
    return rows


def run(steps, texts):
    return pieces_of(steps, Text.of(tf.constant(texts), tf.fill([len(texts)], int(Lead.NOTHING))))


def expected(part, texts):
    if isinstance(part, norm.Normalizer):
        return [[new] if new else [] for new in map(part.normalize_str, texts)]
    return [[piece for piece, _ in part.pre_tokenize_str(text)] for text in texts]


@pytest.mark.parametrize("part", NORMALIZERS + SPLITTERS, ids=lambda part: type(part).__name__)
def test_a_part_equals_the_reference_on_whole_texts_and_word_by_word(part):
    steps, wanted = steps_of(part), expected(part, TEXTS)
    assert run(steps, TEXTS) == wanted

    seam = Seam()
    for step in steps:
        if not seam.is_cut:
            step.narrow(seam)
    words, of_lines = WordCutter(seam)(tf.constant(TEXTS), tf.fill([len(TEXTS)], int(Lead.NOTHING)))
    pieces = pieces_of(steps, as_text(words)[0])
    for numbers, line in zip(of_lines.to_list(), wanted, strict=True):
        found = []
        for number in numbers:
            # Unless the part cuts between the words, the last piece of one goes on in the next.
            own = list(pieces[number])
            if found and own and not seam.is_cut:
                found[-1] += own.pop(0)
            found += own
        assert found == line


@pytest.mark.slow
@pytest.mark.parametrize(
    "part",
    [
        *(norm.NFC(), norm.NFKC(), norm.BertNormalizer(), norm.Precompiled(families.charsmap())),
        *(pre.BertPreTokenizer(), pre.Split(Regex(PATTERNS[1]), "isolated")),
    ],
    ids=lambda part: type(part).__name__,
)
def test_a_part_equals_the_reference_on_every_character_in_use(part):
    used = [
        each for each in CHARACTERS if each < "\U00020000" or "\U0002f800" <= each < "\U00030000"
    ]
    texts = [f"a{each}\u0323{unicodedata.normalize('NFD', each)}" for each in used]
    texts = [" ".join(texts[start : start + 50]) for start in range(0, len(texts), 50)]
    assert run(steps_of(part), texts) == expected(part, texts)


@pytest.mark.parametrize(
    ("pattern", "named"),
    [
        (r"a(?=b)", "?=b)"),
        (r"(?<=a)b", "?<=a"),
        (r"\p{L}++", "'+'"),
        (r"\p{N}{1,3}+", "'+'"),
        (r"(ab)+", "'+'"),
        (r"^a", "^a"),
        (r"\w+", "w+"),
        (r"\bx", "bx"),
        (r"\p{Han}", "{Han}"),
        (r"[a[b]]", "[b]]"),
        (r"(?i:ss)", "ss"),
        (r"(?i:[a-z])", "[a-z]"),
        (r"a*", "empty text"),
        (r"a|", "empty text"),
        (r"(a", "the end"),
    ],
)
def test_a_pattern_that_cannot_be_run_exactly_is_refused(pattern, named):
    with pytest.raises(Unsupported) as raised:
        Pattern(pattern)
    assert named in str(raised.value).removesuffix(repr(pattern))

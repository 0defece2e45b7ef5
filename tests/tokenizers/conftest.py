import random

import pytest

from tests import support
from tfseq.pipeline.vocabularies import build_vocabularies

# Characters on which some rule of some tokenizer turns.
_AWKWARD = (
    "aabdZÄßİΣ é1 2²½ﬁ¨  _--..,,'(!$#[]▁￭￨％＃：｟｠\t\r\x01\x7f\ufeff\ufffd\uffff"
    "\u0301\u0301\u093e\u20dd\u3099\u0951\xa0\u3000\u200a\u200b\u200d\x85\u2028"
    "東京タへーー、。〆〱ʼµд한بـ،٣क।২ক\u2f00\u3190ﾞ😀"
)
KINDS = {
    "unigram": {"type": "sentencepiece", "model": "unigram.model"},
    "restricted": {
        "type": "sentencepiece",
        "model": "bpe.model",
        "vocabulary": "bpe.txt",
        "vocabulary_threshold": 20,
    },
    "wordpiece": {"type": "wordpiece", "vocabulary": "wordpiece.txt", "lowercase": True},
    "opennmt": {
        "type": "opennmt",
        "vocabulary": "opennmt.txt",
        "joiner_annotate": True,
        "segment_alphabet_change": True,
    },
    "whitespace": {"type": "whitespace", "vocabulary": "whitespace.txt"},
    "subword_nmt": {"type": "subword_nmt", "codes": "codes", "vocabulary": "pieces.txt"},
}


@pytest.fixture(scope="session")
def awkward_lines():
    """Short seeded lines, mostly of awkward characters, with some from all of Unicode."""
    rng = random.Random(0)

    def character():
        code = rng.randrange(rng.choice([0x3400, 0x20000, 0x110000]))
        is_usable = not 0xD800 <= code < 0xE000 and code != 10
        return chr(code) if rng.random() < 0.15 and is_usable else rng.choice(_AWKWARD)

    lines = ["".join(character() for _ in range(rng.randint(0, 12))) for _ in range(4000)]
    return [*lines, "a\0b c", "a \0 b", "｟a\0｠", "a▁ b", "▁"]


@pytest.fixture(scope="session")
def news(corpora):
    return [
        line for side in ("de", "en") for line in support.read_lines(corpora / f"news/news.{side}")
    ]


@pytest.fixture(scope="session")
def all_kinds(tmp_path_factory):
    """The settings of a small tokenizer of each kind, by name."""
    folder = tmp_path_factory.mktemp("kinds")
    text = support.write_lines(folder / "text", [*support.sentences(500), "Ba, ko-ku 12!"])
    support.write_lines(folder / "codes", ["#version: 0.2", "b a", "k o</w>", "b a</w>", "k o"])
    kinds = {}
    for name, settings in KINDS.items():
        paths = {
            key: str(folder / settings[key])
            for key in ("model", "vocabulary", "codes") & settings.keys()
        }
        kinds[name] = settings | paths
        config = {
            "features": {"text": {"tokenizer": kinds[name]}},
            "data": {"train": {"files": {"text": text}}},
        }
        build_vocabularies(config, size=200, model_type="unigram" if name == "unigram" else "bpe")
    return kinds


@pytest.fixture(params=KINDS)
def settings(request, all_kinds):
    return all_kinds[request.param]

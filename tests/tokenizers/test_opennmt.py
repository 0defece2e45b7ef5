import itertools
import random

import pytest

import tfseq
from tests import support

FLAGS = ("joiner_annotate", "segment_numbers", "segment_alphabet_change")
OPTION_SETS = [
    {"mode": mode, **dict(zip(FLAGS, values, strict=True))}
    for mode in ("aggressive", "conservative")
    for values in itertools.product((False, True), repeat=3)
]
# Each rule is in one of these, and with joiners every boundary shows.
PLAIN_AND_SEGMENTED = OPTION_SETS[4::8] + OPTION_SETS[7::8]


@pytest.fixture
def load(all_kinds):
    vocabulary = all_kinds["opennmt"]["vocabulary"]
    return lambda options: tfseq.load_tokenizer(
        {"type": "opennmt", "vocabulary": vocabulary, **options}
    )


@pytest.fixture
def check(load):
    pyonmttok = pytest.importorskip("pyonmttok")

    def equals_reference(lines, options, detokenize=False):
        tokenizer, reference = load(options), pyonmttok.Tokenizer(**options)
        pieces, expected = tokenizer.tokenize(lines), list(map(reference, lines))
        assert pieces.row_lengths().numpy().tolist() == list(map(len, expected))
        assert list(map(bytes.decode, pieces.values.numpy())) == list(itertools.chain(*expected))
        if detokenize:
            texts = map(bytes.decode, tokenizer.detokenize(pieces).numpy())
            assert list(texts) == list(map(reference.detokenize, expected))

    return equals_reference


@pytest.mark.parametrize("options", OPTION_SETS, ids=str)
def test_random_unicode_equals_pyonmttok(check, awkward_lines, options):
    check(awkward_lines, options, detokenize=options["joiner_annotate"])


@pytest.mark.parametrize("options", PLAIN_AND_SEGMENTED, ids=str)
def test_real_text_equals_pyonmttok(check, corpora, news, options):
    ntrex = [line for path in (corpora / "ntrex").iterdir() for line in support.read_lines(path)]
    check(news[::8] + ntrex[::2], options)


def test_every_assigned_plane_equals_pyonmttok(check):
    codes = [*range(1, 0xD800), *range(0xE000, 0x20000), *range(0x20000, 0x110000, 61)]
    words = [f"a{chr(code)}1{chr(code)}" for code in codes if chr(code) != "｟"]
    lines = [" ".join(words[start : start + 50]) for start in range(0, len(words), 50)]
    check(lines, OPTION_SETS[7])


def test_long_chains_of_characters_that_scripts_share(check):
    rng = random.Random(0)
    chains = [
        "".join(rng.choices("ー〆〱、ﾞ\u3099ـ", [40, 1, 40, 9, 9, 9, 1], k=n)) for n in range(99)
    ]
    lines = [first + chain + last for chain in chains for first in "タへ東a" for last in "タへ"]
    check([*lines, "タ" + "ー〱" * 3000 + "タへ"], OPTION_SETS[7])


def test_ids_are_those_of_the_tokens_and_decode_to_the_text(tmp_path):
    tokens = ["<blank>", "<s>", "</s>", "it", "￭'￭", "s", "￭!"]
    vocabulary = support.write_lines(tmp_path / "v", tokens)
    tokenizer = tfseq.load_tokenizer(
        {"type": "opennmt", "vocabulary": vocabulary, "joiner_annotate": True}
    )
    ids = tokenizer.encode(["it's new!"])
    assert ids.to_list() == [[3, 4, 5, 7, 6]]
    assert tokenizer.decode(ids)[0] == b"it's <unk>!"


def test_every_option_of_pyonmttok_is_either_supported_or_refused_by_name(load):
    lacking = pytest.importorskip("pyonmttok").Tokenizer("space").options.keys() - OPTION_SETS[0]
    for option in [*lacking, "bpe_dropout", "sp_model_path"]:
        with pytest.raises(
            tfseq.ConfigError, match=f"does not support the OpenNMT option {option}"
        ):
            load({option: True})
    with pytest.raises(tfseq.ConfigError, match="does not support .*mode: char"):
        load({"mode": "char"})
    with pytest.raises(tfseq.ConfigError, match="Did you mean 'joiner_annotate'"):
        load({"joiner_anotate": True})

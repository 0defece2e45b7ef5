import pathlib
import random
import re
import unicodedata

import pytest
import sentencepiece
import tensorflow as tf

import tfseq
from tests import support
from tfseq.pipeline.vocabularies import build_vocabularies

VARIANTS = {
    "unigram": {},
    "bpe": {"model_type": "bpe"},
    "char": {"model_type": "char"},
    "bytes": {"byte_fallback": True},
    "bpe_bytes": {"model_type": "bpe", "byte_fallback": True},
    "folded": {"normalization_rule_name": "nmt_nfkc_cf"},
    "nfkc": {"normalization_rule_name": "nfkc"},
    "identity": {"normalization_rule_name": "identity", "model_type": "bpe"},
    "no_prefix": {"add_dummy_prefix": False},
    "all_spaces": {"remove_extra_whitespaces": False},
    "suffix": {"treat_whitespace_as_suffix": True},
    "phrases": {"split_by_whitespace": False},
    "symbols": {"user_defined_symbols": ["ab", "½", "｟"], "control_symbols": ["a1"]},
}


def load(model, **more):
    return tfseq.load_tokenizer({"type": "sentencepiece", "model": model, **more})


def as_text(pieces):
    return [[piece.decode() for piece in row] for row in pieces.to_list()]


def differing(found, expected):
    return [pair for pair in zip(found, expected, strict=True) if pair[0] != pair[1]]


def untied(pairs):
    """A tie of scores gives the same pieces in another order."""
    return [(found, expected) for found, expected in pairs if sorted(found) != sorted(expected)]


@pytest.mark.parametrize("variant", VARIANTS)
def test_every_variant_of_model_equals_sentencepiece(variant, awkward_lines, tmp_path):
    options = {"vocab_size": 420, "hard_vocab_limit": False, "num_threads": 1, **VARIANTS[variant]}
    seen = support.sentences(200) + awkward_lines[:100]
    model = support.train_sentencepiece(tmp_path / "sp", seen, character_coverage=0.98, **options)
    reference, tokenizer = sentencepiece.SentencePieceProcessor(model), load(model)
    lines = [line for line in support.sentences(300, seed=1) + awkward_lines if line.strip()]
    ids, pieces = tokenizer.encode(lines), tokenizer.tokenize(lines)
    wrong = differing(ids.to_list(), reference.encode(lines))
    assert not untied(wrong) and len(wrong) <= 2
    assert len(differing(as_text(pieces), reference.encode(lines, out_type=str))) == len(wrong)
    # Versions of sentencepiece differ in whether they keep a leading space.
    decoded = [text.decode().lstrip(" ") for text in tokenizer.decode(ids).numpy()]
    assert decoded == [text.lstrip(" ") for text in reference.decode(ids.to_list())]
    assert tokenizer.encode([" ", "\t\xa0"]).to_list() == [[], []]

    same, starts, ends = tokenizer.encode_with_offsets(lines)
    assert same.to_list() == ids.to_list()
    for line, begins, stops in zip(lines, starts.to_list(), ends.to_list(), strict=True):
        assert begins == sorted(begins)
        assert all(0 <= a <= b <= len(line) for a, b in zip(begins, stops, strict=True))


def test_bpe_merges_as_sentencepiece_does_at_every_word_length(tmp_path):
    """Two letters make long chains of overlapping merges. Short and long words go two ways."""
    rng = random.Random(0)
    words = ["".join(rng.choices("ab", k=length)) for length in range(1, 40) for _ in range(40)]
    model = support.train_sentencepiece(tmp_path / "sp", words, vocab_size=300, model_type="bpe")
    lines = [word.encode() for word in words] + [b"a" + b"\x80" * 40, b"ab \xed\xa0\x80ba"]
    expected = sentencepiece.SentencePieceProcessor(model).encode(lines)
    assert load(model).encode(lines).to_list() == expected


def test_offsets_count_characters_of_the_original_text(small_model):
    text = "  ba\u3000ｋｏ ☃☃ da\u0308"
    tokenizer = load(small_model)
    ids, starts, ends = tokenizer.encode_with_offsets(["ß", text])
    spans = [text[a:b] for a, b in zip(starts.to_list()[1], ends.to_list()[1], strict=True)]
    assert starts.dtype == ends.dtype == tf.int32
    assert "".join(spans) == "baｋｏ☃☃da\u0308"
    pieces = [piece.lstrip("▁") for piece in as_text(tokenizer.tokenize([text]))[0]]
    assert [unicodedata.normalize("NFKC", span) for span in spans] == pieces


def test_offsets_follow_the_ids_where_kernels_break_ties_differently(download):
    tokenizer = load(download("google-t5/t5-small", "spiece.model"))
    lines = [f"a{'b' * n} {each * n} {each * (n + 3)}" for each in ".-0oe!" for n in range(1, 30)]
    _, starts, ends = tokenizer.encode_with_offsets(lines)
    rows = zip(lines, starts.to_list(), ends.to_list(), strict=True)
    spans = [[line[a:b] for a, b in zip(*pair, strict=True)] for line, *pair in rows]
    assert spans == [[p.lstrip("▁") for p in row] for row in as_text(tokenizer.tokenize(lines))]


@pytest.mark.slow
def test_text_full_of_ties_never_differs_in_score(download):
    model = download("google-t5/t5-small", "spiece.model")
    reference = sentencepiece.SentencePieceProcessor(model)
    lines = [f"a{'b' * n} {each * n} {each * (n + 3)}" for each in ".-0oe!" for n in range(1, 30)]
    wrong = differing(load(model).encode(lines).to_list(), reference.encode(lines))
    assert len(wrong) < len(lines) / 2
    for found, expected in wrong:
        assert reference.decode(found) == reference.decode(expected)
        scores = (sum(map(reference.get_score, each)) for each in (found, expected))
        assert next(scores) == pytest.approx(next(scores), abs=1e-4)


def test_a_model_without_padding_keeps_its_unknown_id(small_model):
    tokenizer = load(small_model)
    assert (tokenizer.pad_id, tokenizer.unk_id) == (0, 0)
    assert tokenizer.decode(tokenizer.encode(["ba ☃"]))[0].numpy().decode().count("⁇") == 1
    dense = tokenizer.encode(["☃ ba", "ba ko ba ko ba ko"]).to_tensor()
    assert tokenizer.decode(dense)[0].numpy().decode().split() == ["⁇", "ba"]


def test_t5_works_without_bos(download, awkward_lines):
    model = download("google-t5/t5-small", "spiece.model")
    tokenizer = load(model)
    assert (tokenizer.pad_id, tokenizer.bos_id, tokenizer.eos_id, tokenizer.unk_id) == (
        0,
        None,
        1,
        2,
    )
    expected = sentencepiece.SentencePieceProcessor(model).encode(awkward_lines)
    assert not untied(differing(tokenizer.encode(awkward_lines).to_list(), expected))


@pytest.mark.parametrize("model_type", ["unigram", "bpe"])
@pytest.mark.slow
def test_real_text_equals_sentencepiece_and_restricted_pyonmttok(
    corpora, news, tmp_path, model_type
):
    pyonmttok = pytest.importorskip("pyonmttok")
    model, listed = str(tmp_path / "sp.model"), str(tmp_path / "de.txt")
    joint = {"type": "sentencepiece", "model": model}
    config = {
        "features": {
            "de": {"tokenizer": joint | {"vocabulary": listed}},
            "en": {"tokenizer": joint},
        },
        "data": {"train": {"files": {s: corpora / f"news/news.{s}" for s in ("de", "en")}}},
    }
    build_vocabularies(
        config,
        size=4000,
        model_type=model_type,
        sample_characters=400_000,
        normalization="nmt_nfkc",
    )
    lines = news[::5]
    expected = sentencepiece.SentencePieceProcessor(model).encode(lines)
    wrong = differing(load(model).encode(lines).to_list(), expected)
    assert not untied(wrong) and len(wrong) <= 0.0005 * len(lines)

    restricted = load(model, vocabulary=listed, vocabulary_threshold=50)
    reference = pyonmttok.Tokenizer(
        "none", sp_model_path=model, vocabulary_path=listed, vocabulary_threshold=50
    )
    assert len(differing(restricted.encode(lines).to_list(), expected)) > len(lines) / 4
    wrong = differing(as_text(restricted.tokenize(lines)), list(map(reference, lines)))
    assert not wrong


@pytest.mark.parametrize(
    ("content", "threshold", "message"),
    [
        ("▁ba\n▁ko\n", 2, ":1: '▁ba' has no count"),
        ("▁ba 3\n▁ko 1\n", 4, "Lower vocabulary_threshold"),
        ("the 9\ncat 5\n▁ba 4\n", 0, "only 1 of its 3 entries"),
        ("▁ba 3\n▁ba 1\n", 0, ":2: '▁ba' is a duplicate of line 1"),
    ],
)
def test_a_list_that_would_shatter_words_is_refused(
    small_model, tmp_path, content, threshold, message
):
    (tmp_path / "list").write_text(content, encoding="utf-8")
    with pytest.raises(tfseq.VocabularyError, match=re.escape(message)):
        load(small_model, vocabulary=tmp_path / "list", vocabulary_threshold=threshold)


def test_a_list_without_counts_serves_without_a_threshold(small_model, tmp_path):
    tokenizer = load(small_model, vocabulary=support.write_lines(tmp_path / "list", ["▁ba"]))
    assert as_text(tokenizer.tokenize(["ba ko"])) == [["▁ba", "▁", "k", "o"]]


def test_a_threshold_without_a_list_is_refused(small_model):
    with pytest.raises(tfseq.ConfigError, match="vocabulary_threshold needs a vocabulary"):
        load(small_model, vocabulary_threshold=50)


def test_wrong_files_are_named(small_model, tmp_path):
    scores = pathlib.Path(small_model).with_suffix(".vocab")
    with pytest.raises(tfseq.VocabularyError, match=r"sp.vocab:4: found '-\d.*scores"):
        load(small_model, vocabulary=scores)
    (tmp_path / "empty").touch()
    for path in (scores, tmp_path / "empty"):
        with pytest.raises(tfseq.VocabularyError, match="not a SentencePiece model"):
            load(path)
    with pytest.raises(tfseq.VocabularyError, match="does not exist.*tfseq vocab"):
        load(tmp_path / "missing")
    with pytest.raises(tfseq.VocabularyError, match="Cannot read"):
        load(tmp_path)


@pytest.mark.parametrize("options", [{}, {"symbols": ["ab", "<2de>"]}, {"model_type": "bpe"}])
def test_a_model_that_vocab_builds_goes_by_word_to_the_same_ids(options, awkward_lines, tmp_path):
    text = support.write_lines(tmp_path / "a", support.sentences(900) + ["    ba  ko\tö"] * 50)
    settings = {"type": "sentencepiece", "model": str(tmp_path / "sp.model")}
    config = {
        "features": {"text": {"tokenizer": settings}},
        "data": {"train": {"files": {"text": text}}},
    }
    build_vocabularies(config, size=600, **options)
    reference, tokenizer = (
        sentencepiece.SentencePieceProcessor(settings["model"]),
        load(settings["model"]),
    )
    lines = [
        *support.sentences(300, 1),
        "     ba ko ",
        "ba<2de> <2de>",
        "<s> <0x41>",
        *awkward_lines,
    ]
    lines = [line for line in lines if line.strip()]
    assert tokenizer._goes_by_word and tokenizer.encode([" ", "\t\xa0", ""]).to_list() == [[]] * 3
    assert not differing(tokenizer.encode(lines).to_list(), reference.encode(lines))
    assert not differing(as_text(tokenizer.tokenize(lines)), reference.encode(lines, out_type=str))

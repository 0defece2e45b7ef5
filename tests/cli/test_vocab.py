import collections
import json

import pytest
import sentencepiece

import tfseq
from tests import support
from tfseq import cli
from tfseq.tokenizers.sentencepiece.learning import sample

MODEL = {"type": "sentencepiece", "model": "sp.model"}
WORDS = {"type": "whitespace", "vocabulary": "v.txt"}
SOURCE = support.sentences(300)
TARGET = [line.upper() for line in support.sentences(300, seed=1)]


@pytest.fixture
def vocab(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(source, target, *flags, lines=(SOURCE, TARGET)):
        files = dict(zip(("source", "target"), map(support.write_lines, "ab", lines), strict=True))
        features = {"source": {"tokenizer": source}, "target": {"tokenizer": target}}
        config = {"features": features, "data": {"train": {"files": files}}}
        (tmp_path / "c.yaml").write_text(json.dumps(config))
        return cli.run(["vocab", "--config=c.yaml", *flags])

    return run


def test_a_joint_model_with_a_list_for_each_language(vocab):
    source, target = MODEL | {"vocabulary": "a.txt"}, MODEL | {"vocabulary": "b.txt"}
    assert vocab(source, target, "--size=150", "--min_frequency=2") == 0
    model = sentencepiece.SentencePieceProcessor("sp.model")
    assert model.vocab_size() == 150
    for path, lines in (("a.txt", SOURCE), ("b.txt", TARGET)):
        counts = collections.Counter(sum(model.encode(lines, out_type=str), []))
        listed = {piece: int(n) for piece, n in map(str.split, support.read_lines(path))}
        assert listed == {piece: n for piece, n in counts.items() if n >= 2}
    assert {len(piece) for piece in tfseq.load_tokenizer(source).tokenize(["BAKO"])[0].numpy()} == {
        1,
        3,
    }


@pytest.mark.parametrize("model_type", ["unigram", "bpe"])
def test_the_same_text_gives_the_same_model_with_or_without_a_config(vocab, tmp_path, model_type):
    flags = ["--size=200", f"--model_type={model_type}"]
    assert vocab(MODEL, WORDS, *flags) == 0
    assert cli.run(["vocab", "--input=a", "--output=new/other.model", *flags]) == 0
    assert (tmp_path / "sp.model").read_bytes() == (tmp_path / "new/other.model").read_bytes()


def test_merges_on_pretokenized_text_give_it_back_unchanged(vocab):
    odd = ["ba &apos;s ½ ﬁ a\u0308 1.5 x\xa0y"] * 300
    assert vocab(MODEL, MODEL, "--merges=50", "--pretokenized", lines=(SOURCE, odd)) == 0
    tokenizer = tfseq.load_tokenizer(MODEL)
    assert tokenizer.vocab_size == 4 + len(set("".join(SOURCE + odd))) + 50
    decoded = tokenizer.decode(tokenizer.encode(SOURCE + odd)).numpy()
    assert list(map(bytes.decode, decoded)) == SOURCE + odd
    assert "▁&apos;s".encode() in tokenizer.tokenize(odd[:1])[0].numpy()


def test_byte_fallback_leaves_nothing_unknown(vocab):
    assert vocab(MODEL, MODEL, "--merges=20", "--byte_fallback") == 0
    tokenizer = tfseq.load_tokenizer(MODEL)
    assert tokenizer.decode(tokenizer.encode(["ba ☃"]))[0] == "ba ☃".encode()


def test_a_small_corpus_gives_a_smaller_model_and_says_so(vocab, capsys):
    assert vocab(MODEL, MODEL, "--size=9000", lines=(["a cat", ""], ["ein Tier " * 900, "b"])) == 0
    assert "of the 9,000 tokens" in capsys.readouterr().err
    tokenizer = tfseq.load_tokenizer(MODEL)
    assert tokenizer.unk_id not in tokenizer.encode(["ein Tier"])[0].numpy()


def test_words_are_listed_by_frequency_with_each_features_own_rules(vocab):
    opennmt = WORDS | {"type": "opennmt", "joiner_annotate": True}
    lines = (["b, b, a a a", "<s> <unk> <unk> z"], ["a, b,", "c c"])
    assert vocab(WORDS, opennmt, "--min_frequency=2", lines=lines) == 0
    assert support.read_lines("v.txt") == ["<blank>", "<s>", "</s>", "a", "b,", "c", "￭,"]
    assert vocab(WORDS, opennmt, "--size=4", "--overwrite", lines=lines) == 0
    assert support.read_lines("v.txt") == ["<blank>", "<s>", "</s>", "a"]


def test_a_wordpiece_vocabulary_covers_its_text_in_few_pieces(vocab):
    settings = {"type": "wordpiece", "vocabulary": "v.txt", "lowercase": True}
    assert vocab(settings, settings, "--size=200") == 0
    tokenizer = tfseq.load_tokenizer(settings)
    ids = tokenizer.encode(TARGET).values.numpy()
    assert (tokenizer.vocab_size, tokenizer.pad_id, tokenizer.eos_id) == (200, 0, 3)
    assert tokenizer.unk_id not in ids
    assert len(ids) < 0.55 * len("".join(TARGET).replace(" ", ""))


def test_existing_files_are_kept_without_overwrite(vocab, tmp_path, capsys):
    (tmp_path / "v.txt").write_text("mine\n")
    assert vocab(WORDS, WORDS) == 1
    assert "--overwrite" in capsys.readouterr().err
    assert vocab(WORDS, WORDS | {"vocabulary": "new.txt"}) == 0
    assert vocab(MODEL | {"vocabulary": "v.txt"}, MODEL) == 1
    assert vocab(WORDS, MODEL, "--overwrite", "--size=5") == 1
    assert (tmp_path / "v.txt").read_text() == "mine\n"
    assert {path.name for path in tmp_path.iterdir()} == {"a", "b", "c.yaml", "v.txt", "new.txt"}


@pytest.mark.parametrize(
    ("source", "flags", "lines", "message"),
    [
        (MODEL, ["--size=6"], ["abc"], "special pieces alone need 8"),
        (MODEL, [], [" "], "holds no text for source"),
        (MODEL, ["--normalization=nmt_nfkc"], ["\x01"], "Check the training data"),
        (WORDS, [], [""], "holds no text for source"),
        (WORDS, ["--size=3"], ["a"], "Raise --size"),
        (WORDS, ["--min_frequency=3"], ["a a"], "occurs 2 times"),
        (WORDS | {"type": "wordpiece"}, ["--size=6"], ["ab"], "alone need 8"),
        (WORDS | {"type": "wordpiece", "vocabulary": "w"}, [], ["a"], "in another format"),
        (WORDS | {"vocabulary": "a/v.txt"}, [], ["a"], "Cannot write"),
        (MODEL, ["--merges=5", "--size=9"], ["a"], "Remove --size"),
        (MODEL, ["--input=a"], ["a"], "Give either --config"),
    ],
)
def test_what_cannot_be_built_is_explained(vocab, capsys, source, flags, lines, message):
    assert vocab(source, WORDS | {"vocabulary": "w"}, *flags, lines=(lines, ["x"])) == 1
    assert message in capsys.readouterr().err


def test_the_sample_is_bounded_and_spread_over_the_corpus():
    lines = [f"{number:010}" for number in range(20_000)]
    drawn = sample([lines[:7], lines[7:]], 10_000)
    assert len(drawn) == 1000 and drawn == sorted(drawn) == sample([lines], 10_000)
    assert 450 < sum(int(line) < 10_000 for line in drawn) < 550
    long = "ab " * 999 + "c" * 2500
    assert "".join(sample([[long]], 10_000)) == long


AS_WRITTEN = ["你好，世界！", "def f(x):\n\tif x:\n        return ½\r\n", "  ﬁn  …\u3000ａ "]


@pytest.mark.parametrize("flags", [[], ["--size=120"], ["--model_type=bpe"]])
def test_by_default_a_text_comes_back_as_it_was_written(tmp_path, flags):
    text = {"tokenizer": MODEL | {"model": str(tmp_path / "sp.model")}}
    records = [{"text": each} for each in SOURCE + AS_WRITTEN]
    path = support.write_lines(tmp_path / "a.jsonl", map(json.dumps, records))
    config = {"features": {"text": text}, "data": {"train": {"path": path}}}
    (tmp_path / "c.yaml").write_text(json.dumps(config))
    assert cli.run(["vocab", f"--config={tmp_path / 'c.yaml'}", *flags]) == 0
    tokenizer = tfseq.load_tokenizer(text["tokenizer"])
    texts = AS_WRITTEN + ["never seen: ☃"] * (flags != ["--size=120"])
    assert [each.decode() for each in tokenizer.decode(tokenizer.encode(texts)).numpy()] == texts


def test_normalization_and_symbols_can_be_asked_for(vocab):
    assert vocab(MODEL, WORDS, "--normalization=nmt_nfkc", "--symbols=<mask>,<br>") == 0
    pieces = sentencepiece.SentencePieceProcessor("sp.model").encode("ｂａ<br>", out_type=str)
    assert pieces == ["▁ba", "<br>"]
    assert support.read_lines("v.txt")[3:5] == ["<mask>", "<br>"]


def test_the_constants_that_are_tags_become_single_tokens(vocab):
    flags = [
        "--set=features.source.template='<2{language}> {tag} {style} {source}'",
        "--set=data.train.constants={language: de, tag: '>>deu<<', style: ko}",
    ]
    assert vocab(MODEL, MODEL, *flags) == 0
    model = sentencepiece.SentencePieceProcessor("sp.model")
    assert model.id_to_piece([4, 5]) == ["<2de>", ">>deu<<"]
    assert model.encode("ko", out_type=str) == ["▁ko"]

"""BPE codes, against subword-nmt and pyonmttok; and the vocabularies of Marian and fairseq."""

import collections
import io
import json
import random

import pyonmttok
import pytest
import tensorflow as tf
import yaml
from subword_nmt import apply_bpe, learn_bpe

import tfseq
from tests import support
from tfseq.pipeline.vocabularies import build_vocabularies

RNG = random.Random(0)
# So few letters give many overlapping and competing merges.
WORDS = ["".join(RNG.choices("aaabbc@é", k=RNG.randint(1, 9))) for _ in range(3000)]
LINES = [" ".join(WORDS[at : at + 5]) for at in range(0, len(WORDS), 5)]
LONG = ["a" * 700, "".join(RNG.choices("aaabbc☃", k=900)), "ab" * 300 + "</w>a</w> </w>"]


def learned(lines, count, version):
    """The lines of a file of codes. Those of version 0.1 come from a plain learner."""
    if version == "0.2":
        learn_bpe.learn_bpe(io.StringIO("\n".join(lines)), output := io.StringIO(), count)
        return output.getvalue().removesuffix("\n").split("\n")
    words, codes = [f" {'  '.join(x)}  </w> " for line in lines for x in line.split()], []
    for _ in range(count):
        pairs = (pair for x in map(str.split, words) for pair in zip(x, x[1:], strict=False))
        ((left, right), _), *_ = collections.Counter(pairs).most_common(1)
        words = [each.replace(f" {left}  {right} ", f" {left}{right} ") for each in words]
        codes.append(f"{left} {right}")
    return codes


def codes_of(kind):
    if kind != "shuffled":
        return learned(LINES, 120, kind)
    # As when files are joined: pairs come twice, and before the pairs that they are made of.
    header, *codes = learned(LINES, 120, "0.2") + learned(LINES[::7], 80, "0.2")[1:]
    return [header, *random.Random(1).sample(codes, len(codes))]


def pieces(tokenizer, lines):
    return [[each.decode() for each in row] for row in tokenizer.tokenize(lines).to_list()]


def write_counts(path, rows):
    counts = collections.Counter(each for row in rows for each in row if each.split() == [each])
    return support.write_lines(path, [f"{x} {count}" for x, count in counts.most_common()])


def assert_like_subword_nmt(folder, codes, lines, threshold):
    path = support.write_lines(folder / "codes", codes)

    def reference(allowed):
        bpe = apply_bpe.BPE(io.StringIO("\n".join(codes)), vocab=allowed)
        return [[each for each in bpe.segment(line).split(" ") if each] for line in lines]

    counts = write_counts(folder / "dict.txt", expected := reference(None))
    if threshold:
        expected = reference(apply_bpe.read_vocabulary(support.read_lines(counts), threshold))
    settings = {"codes": path, "vocabulary": counts, "vocabulary_threshold": threshold}
    tokenizer = tfseq.load_tokenizer({"type": "subword_nmt", **settings})
    assert [x for x in zip(pieces(tokenizer, lines), expected, strict=True) if x[0] != x[1]] == []
    return tokenizer


def assert_like_pyonmttok(folder, codes, lines, threshold, **options):
    options["bpe_model_path"] = support.write_lines(folder / "codes", codes)
    counts = write_counts(folder / "counts", map(pyonmttok.Tokenizer(**options), lines))
    if threshold:
        options |= {"vocabulary_path": counts, "vocabulary_threshold": threshold}
    tokenizer = tfseq.load_tokenizer({"type": "opennmt", "vocabulary": counts, **options})
    pairs = zip(pieces(tokenizer, lines), map(pyonmttok.Tokenizer(**options), lines), strict=True)
    assert [each for each in pairs if each[0] != each[1]] == []


@pytest.mark.parametrize("threshold", [None, 40])
@pytest.mark.parametrize("kind", ["0.1", "0.2", "shuffled"])
def test_the_pieces_are_those_of_both_tools(tmp_path, awkward_lines, kind, threshold):
    codes, others = codes_of(kind), awkward_lines[:1500]
    plain = [each for each in others if "\r" not in each and each.strip()]
    assert_like_subword_nmt(tmp_path, codes, LINES + LONG + plain, threshold)
    options = {"mode": "aggressive", "joiner_annotate": kind != "shuffled"}
    assert_like_pyonmttok(tmp_path, codes, LINES + LONG + others, threshold, **options)


@pytest.mark.slow
@pytest.mark.parametrize("threshold", [None, 30])
def test_no_real_line_differs(corpora, news, tmp_path, threshold):
    others = [line for path in sorted(corpora.glob("ntrex/*")) for line in support.read_lines(path)]
    lines = news[::16] + others[::3]
    codes = learned(lines[::8], 800, "0.2")
    assert_like_subword_nmt(tmp_path, codes, lines, threshold)
    assert_like_pyonmttok(
        tmp_path, codes, lines, threshold, mode="conservative", joiner_annotate=True
    )


def test_subword_nmt_s_own_example_also_as_fast_bpe_writes_it(corpora, tmp_path):
    names = "bpe.ref", "corpus.en", "corpus.bpe.ref.en"
    codes, lines, expected = (support.read_lines(corpora / "subword-nmt" / x) for x in names)
    for written in (codes, [f"{each} 7" for each in codes[1:]]):
        settings = {
            "codes": support.write_lines(tmp_path / "codes", written),
            "vocabulary": write_counts(tmp_path / "dict.txt", map(str.split, expected)),
        }
        tokenizer = tfseq.load_tokenizer({"type": "subword_nmt", **settings})
        assert list(map(" ".join, pieces(tokenizer, lines))) == expected
        assert [x.decode() for x in tokenizer.decode(tokenizer.encode(lines)).numpy()] == lines


@pytest.mark.parametrize("kind", ["subword_nmt", "opennmt"])
def test_dropout_draws_as_the_tool_does_and_keeps_the_text(tmp_path, kind):
    codes, word, count = codes_of("0.2"), "abaaabca", 6000
    path = support.write_lines(tmp_path / "codes", codes)
    if kind == "opennmt":
        settings = {"mode": "aggressive", "joiner_annotate": True, "bpe_model_path": path}
        pyonmttok.set_random_seed(0)
        expected = list(map(pyonmttok.Tokenizer(**settings, bpe_dropout=0.3), [word] * count))
    else:
        settings, bpe = {"codes": path}, apply_bpe.BPE(io.StringIO("\n".join(codes)))
        random.seed(0)
        expected = [bpe.segment(word, 0.3).split() for _ in range(count)]
    settings |= {"type": kind, "vocabulary": write_counts(tmp_path / "dict.txt", expected)}
    records = [{"text": word}] * count + [{"text": f"{word} a☃b {word}"}]
    feature = {"tokenizer": settings, "sampling": {"dropout": 0.3}, "max_length": 40}
    input_fn = tfseq.make_input_fn(support.config_of({"text": feature}, records))
    tokenizer, rows = input_fn.encoders["text"].tokenizer, support.rows_of(input_fn)["text_ids"]
    assert set(tokenizer.decode(rows[:-1]).numpy()) == {word.encode()}
    assert tokenizer.decode(rows[-1:]) == tokenizer.decode(tokenizer.encode([records[-1]["text"]]))

    names = [*"____", *(line.split()[0] for line in support.read_lines(settings["vocabulary"]))]
    ours = collections.Counter(tuple(names[each] for each in row) for row in rows[:-1].to_list())
    theirs = collections.Counter(map(tuple, expected))
    assert len(ours) > 20 and (ours - theirs).total() < 0.06 * count


@pytest.mark.parametrize("tag", ["<2de>", ">>de<<", "__de__"])
def test_vocab_lists_the_pieces_and_a_tag_stays_whole_in_an_export(tmp_path, tag):
    codes = support.write_lines(tmp_path / "codes", codes_of("0.2"))
    tokenizer = {"type": "subword_nmt", "codes": codes, "vocabulary": str(tmp_path / "list")}
    corpus = {"records": [{"text": x} for x in [*LINES, "a\tb"]], "constants": {"tag": tag}}
    features = {"text": {"tokenizer": tokenizer, "template": "{tag} {text}"}}
    config = {"features": features, "data": {"train": corpus}}
    build_vocabularies(config)
    tfseq.export_preprocessing(config, tmp_path / "export")
    ids = tf.saved_model.load(str(tmp_path / "export"))(text=LINES[:1])["text_ids"][0]
    expected = pieces(tfseq.load_tokenizer(tokenizer), LINES[:1])[0]
    assert [support.read_lines(tmp_path / "list")[x] for x in ids] == [tag, *expected]


MARIAN = {"</s>": 0, "<unk>": 1, "no": 3, ",": 2, "1.0": 4, "~": 5, "😀": 6}


@pytest.mark.parametrize(
    ("text", "specials", "ids"),
    [
        (
            '</s>: 0\r\n<unk>: 1\r\n",": 2\r\nno: 3\r\n1.0: 4\r\n"~": 5\r\n😀: 6',
            (0, None, 0, 1),
            [3, 4, 6, 1],
        ),
        (yaml.safe_dump(MARIAN), (0, None, 0, 1), [3, 4, 6, 1]),
        (json.dumps(MARIAN), (0, None, 0, 1), [3, 4, 6, 1]),
        ("\ufeffno 9\n😀 5\n1.0 2\n😀 1 #fairseq:overwrite\n\n", (1, 0, 2, 3), [4, 6, 7, 3]),
    ],
)
def test_marian_s_and_fairseq_s_vocabularies_keep_their_ids(tmp_path, text, specials, ids):
    (tmp_path / "list").write_bytes(text.encode())
    found = tfseq.load_tokenizer({"type": "whitespace", "vocabulary": tmp_path / "list"})
    assert (found.pad_id, found.bos_id, found.eos_id, found.unk_id) == specials
    assert found.encode(["no 1.0 😀 yes"]).to_list() == [ids] and not found.remarks
    assert found.vocab_size == max(ids) + 1 and found.decode([ids]) == "no 1.0 😀 <unk>"


@pytest.mark.parametrize(
    ("key", "text", "message"),
    [
        ("codes", "#version: 0.3\na b\n", "bad:1: .* versions 0.1 and 0.2"),
        ("codes", "#version: 0.2\na b\nab\n", "bad:3: found 'ab'"),
        ("codes", "a b 5\na c d\n", "bad:2: .* and a count"),
        ("codes", "", "holds no codes"),
        ("counts", "a 1\nb c\n", "bad:2: found 'b c'"),
        ("counts", "a\nb\n", "fall apart into letters"),
        ("vocabulary", "</s>: 0\n<unk>: 1\na: 1\n", "bad:3: found 'a' with the id '1'"),
        ("vocabulary", "</s>: 0\n<unk>: 2\n", "no token with the id 1"),
        ("vocabulary", '</s>: 0\n"a: 1\n', "cannot be read"),
        ("vocabulary", "a 5\nb\n", "bad:2: found 'b'"),
        ("vocabulary", "a 5\n</s> 1\n", "bad:2: '</s>' is a duplicate"),
    ],
)
def test_a_bad_file_is_refused(tmp_path, key, text, message):
    settings = {"type": "subword_nmt", "vocabulary_threshold": 2}
    for name, content in (("codes", "a b\n"), ("vocabulary", "ab 5\n"), ("bad", text)):
        (tmp_path / name).write_text(content)
        settings[key if name == "bad" else name] = tmp_path / name
    with pytest.raises(tfseq.VocabularyError, match=message):
        tfseq.load_tokenizer(settings)

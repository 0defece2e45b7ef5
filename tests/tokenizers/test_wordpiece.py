import json

import pytest

import tfseq
from tests import support

pytestmark = pytest.mark.filterwarnings("ignore:Deprecated in 0.9.0")


def load(vocabulary, lowercase):
    return tfseq.load_tokenizer(
        {"type": "wordpiece", "vocabulary": vocabulary, "lowercase": lowercase}
    )


def assert_equals_reference(vocabulary, lowercase, texts):
    tokenizers = pytest.importorskip("tokenizers")
    reference = tokenizers.BertWordPieceTokenizer(vocabulary, lowercase=lowercase)
    tokenizer = load(vocabulary, lowercase)
    ids, starts, ends = (each.to_list() for each in tokenizer.encode_with_offsets(texts))
    assert tokenizer.encode(texts).to_list() == ids
    for text, found, *offsets in zip(texts, ids, starts, ends, strict=True):
        expected = reference.encode(text, add_special_tokens=False)
        assert (found, list(zip(*offsets, strict=True))) == (expected.ids, expected.offsets), text


@pytest.mark.parametrize("lowercase", [False, True])
def test_random_unicode_equals_the_reference(awkward_lines, tmp_path, lowercase):
    known = [each for each in dict.fromkeys("".join(awkward_lines[:2000]) + "한σz") if each.strip()]
    tokens = ["[UNK]", "[CLS]", "[SEP]", "ab", "##ba", *known, *(f"##{each}" for each in known)]
    at_the_limit = ["д" * 100, "д" * 101, "한" * 33, "한" * 34, "a\x01" * 100]
    vocabulary = support.write_lines(tmp_path / "vocab.txt", tokens)
    assert_equals_reference(vocabulary, lowercase, awkward_lines + at_the_limit)


@pytest.mark.parametrize("name", ["uncased", "cased", "multilingual-cased"])
def test_real_contexts_equal_bert(corpora, download, name):
    contexts = [
        paragraph["context"]
        for path in [*corpora.glob("xquad/*.json"), *corpora.glob("squad2/*.json")]
        for article in json.loads(path.read_bytes())["data"]
        for paragraph in article["paragraphs"]
    ]
    assert len(contexts) > 1000
    vocabulary = download(f"google-bert/bert-base-{name}", "vocab.txt")
    assert_equals_reference(vocabulary, name == "uncased", contexts)


def test_special_tokens_have_their_lines_and_cannot_be_spelled(tmp_path):
    tokens = ["[", "]", "SE", "##P", "[PAD]", "[UNK]", "[CLS]", "[SEP]"]
    tokenizer = load(support.write_lines(tmp_path / "v", tokens), False)
    assert (tokenizer.pad_id, tokenizer.unk_id, tokenizer.bos_id, tokenizer.eos_id) == (4, 5, 6, 7)
    assert tokenizer.vocab_size == 8
    assert tokenizer.encode(["[SEP] x"]).to_list() == [[0, 2, 3, 1, 5]]
    assert tokenizer.decode([[6, 0, 2, 3, 5, 7, 4]])[0] == b"[ SEP [UNK]"


def test_a_vocabulary_needs_its_unknown_token(tmp_path):
    with pytest.raises(tfseq.VocabularyError, match=r"has no \[UNK\]"):
        load(support.write_lines(tmp_path / "v", ["a"]), False)

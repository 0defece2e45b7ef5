"""Pairs and tags of whole public corpora, against `tokenizers` with published vocabularies."""

import pytest
import tokenizers

import tfseq
from tests import support
from tests.rows.templates.reference import rows_of

pytestmark = pytest.mark.slow


def test_pairs_of_news_equal_bert_s(corpora, download):
    path = download("google-bert/bert-base-cased", "tokenizer.json")
    files = {"first": corpora / "news/news.de", "second": corpora / "news/news.en"}
    feature = {
        "tokenizer": {"type": "huggingface", "model": path},
        "template": "[CLS]{first}[SEP]{second}[SEP]",
        "max_length": 64,
        "overflow": "truncate",
    }
    config = {"features": {"input": feature}, "data": {"eval": {"files": files}}}
    batches = tfseq.make_input_fn(config, "eval")().as_numpy_iterator()
    found = rows_of(batches, "input_ids", "input_type_ids")

    reference = tokenizers.Tokenizer.from_file(path)
    reference.enable_truncation(64, strategy="longest_first")
    pairs = list(zip(*map(support.read_lines, files.values()), strict=True))
    expected = [(each.ids, each.type_ids) for each in reference.encode_batch_fast(pairs)]
    assert [number for number, row in enumerate(expected) if found[number] != row] == []
    assert sum(len(ids) == 64 for ids, _ in expected) > len(pairs) / 2


@pytest.mark.parametrize("model", ["google-bert/bert-base-cased", "FacebookAI/roberta-base"])
def test_tags_of_wnut_equal_those_aligned_by_word_ids(model, corpora, download):
    path, (corpus,) = download(model, "tokenizer.json"), corpora.glob("wnut17/*train*")
    text = {"tokenizer": {"type": "huggingface", "model": path}, "bos": True, "eos": True}
    split = {"path": corpus, "format": "conll", "columns": {"text": 0, "tags": 1}}
    features = {"text": text, "tags": {"type": "tags", "of": "text", "names": "auto"}}
    config = tfseq.load_config({"features": features, "data": {"train": split, "eval": split}})
    batches = tfseq.make_input_fn(config, "eval")().as_numpy_iterator()
    found = rows_of(batches, "text_ids", "text_word_ids", "tags", "tags_loss_mask", feature="text")

    reference, names = tokenizers.Tokenizer.from_file(path), config.features["tags"].names
    if "roberta" in model:
        reference.pre_tokenizer.add_prefix_space = True
    lines = "\n".join(line.strip() for line in support.read_lines(corpus)).strip()
    sentences = [[line.split("\t") for line in each.split("\n")] for each in lines.split("\n\n")]
    assert len(found) == len(sentences) == 3394
    for row, sentence in zip(found.values(), sentences, strict=True):
        encoded = reference.encode([word for word, _ in sentence], is_pretokenized=True)
        words = [-1 if word is None else word for word in encoded.word_ids]
        opens = [word not in (-1, words[at - 1]) for at, word in enumerate(words)]
        tags = [names.index(sentence[w][1]) * first for w, first in zip(words, opens, strict=True)]
        assert row == (encoded.ids, words, tags, opens), sentence

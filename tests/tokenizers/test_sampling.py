"""Holds the frequencies of segmentations against each library's own sampler."""

import collections
import math

import numpy as np
import pytest
import sentencepiece
import tensorflow as tf
import tokenizers

import tfseq
from tests import support
from tests.tokenizers.huggingface import families
from tfseq.tokenizers.sampling.settings import Sampling
from tfseq.tokenizers.sentencepiece import model as models

DRAWS = 4000
LINES = support.sentences(1000)
TEXTS = ["bamako", "su sula ße", "babababa", " ri☃☃ta ", "ko"]


def sampled(tokenizer, texts, seeds=None, **settings):
    texts = tf.constant(texts, tf.string)
    seeds = tf.constant(np.arange(len(texts)) if seeds is None else seeds, tf.int64)
    return tokenizer.sampler(Sampling(**settings))(texts, tokenizer.encode(texts), seeds)


def counted(tokenizer, texts, **settings):
    rows = sampled(tokenizer, np.repeat(texts, DRAWS).tolist(), **settings).to_list()
    return [
        collections.Counter(map(tuple, rows[start : start + DRAWS]))
        for start in range(0, len(rows), DRAWS)
    ]


def distance(ours, theirs):
    """Chi-squared of pairs of equally large samples, in standard deviations above chance."""
    total = freedom = 0
    for one, other in zip(ours, theirs, strict=True):
        cells = collections.defaultdict(lambda: np.zeros(2))
        for key in one | other:
            cells[key if one[key] + other[key] >= 20 else "rare"] += one[key], other[key]
        total += sum((a - b) ** 2 / (a + b) for a, b in cells.values())
        freedom += len(cells) - 1
    # The cube root is close to normal, by Wilson and Hilferty.
    spread = 2 / (9 * freedom)
    return ((total / freedom) ** (1 / 3) - 1 + spread) / math.sqrt(spread)


def assert_alike(ours, draw, value):
    """The libraries cannot all be seeded, but chance passes 6 once in a billion times."""
    right, wrong = (
        distance(ours, [collections.Counter(map(tuple, rows)) for rows in draw(each)])
        for each in (value, 1.3 * value)
    )
    assert right < 6 < wrong


@pytest.mark.parametrize(
    ("options", "settings", "is_restricted"),
    [
        ({}, {"alpha": 0.2}, False),
        ({"byte_fallback": True, "split_by_whitespace": False}, {"alpha": 0.3}, True),
        ({}, {"alpha": 0.3, "nbest_size": 5}, False),
        ({"model_type": "bpe", "user_defined_symbols": ["ri"]}, {"dropout": 0.2}, False),
        ({"model_type": "bpe"}, {"dropout": 0.2}, True),
    ],
)
@pytest.mark.slow
def test_sentencepiece_samples_as_the_library_does(tmp_path, options, settings, is_restricted):
    size = 300 + 256 * ("byte_fallback" in options)
    path = support.train_sentencepiece(tmp_path / "sp", LINES, vocab_size=size, **options)
    config, model = {"type": "sentencepiece", "model": path}, models.read_model(path)
    if is_restricted:
        normal = [each for each in model.pieces if each.type == each.NORMAL]
        for each in normal[::3]:
            each.type = each.UNUSED if len(each.piece) > 1 else each.NORMAL
        allowed = [each.piece for each in normal if each.type == each.NORMAL]
        config["vocabulary"] = support.write_lines(tmp_path / "allowed", allowed)
    reference = sentencepiece.SentencePieceProcessor(model_proto=model.SerializeToString())
    sentencepiece.set_random_generator_seed(1)

    def draw(alpha):
        how = {"enable_sampling": True, "nbest_size": settings.get("nbest_size", -1)}
        return [reference.encode([t] * DRAWS, alpha=alpha, num_threads=1, **how) for t in TEXTS]

    ours = counted(tfseq.load_tokenizer(config), TEXTS, **settings)
    assert_alike(ours, draw, settings.get("alpha") or settings["dropout"])
    assert not any(reference.is_unused(id_) for each in ours for row in each for id_ in row)


@pytest.mark.parametrize("family", ["modernbert", "llama3"])
def test_bpe_dropout_is_that_of_tokenizers(tmp_path, family):
    settings = families.saved(families.FAMILIES[family](), tmp_path)
    reference = tokenizers.Tokenizer.from_file(settings["model"])
    texts = ["bamako", "su's   ße", "aaaaba", "ko123123[x]"]

    def draw(dropout):
        reference.model.dropout = dropout
        batches = (reference.encode_batch([t] * DRAWS, add_special_tokens=False) for t in texts)
        return [[each.ids for each in batch] for batch in batches]

    assert_alike(counted(tfseq.load_tokenizer(settings), texts, dropout=0.4), draw, 0.4)


@pytest.mark.parametrize("nbest_size", [None, 6])
def test_a_unigram_json_samples_by_the_definition(tmp_path, nbest_size):
    """`tokenizers` has no sampler for it, so this lists every segmentation."""
    rng = np.random.default_rng(0)
    pieces = ["a", "b", ".", "ab", "ba", "aba", "bab", "b.", ".a", "aa"]
    scores = {piece: -rng.uniform(1, 5) for piece in pieces}
    reference = tokenizers.Tokenizer(tokenizers.models.Unigram([("?", 0.0), *scores.items()], 0))
    reference.pre_tokenizer = tokenizers.pre_tokenizers.Punctuation()

    def paths(text):
        # The pre-tokenizer cuts around the full stop.
        fits = [each for each in pieces if text.startswith(each) and each not in ("b.", ".a")]
        return [(each, *rest) for each in fits for rest in paths(text[len(each) :])] or [()]

    def draw(alpha):
        ranked = sorted(paths("abab.aab"), key=lambda path: -sum(map(scores.get, path)))
        weights = np.exp([alpha * sum(map(scores.get, path)) for path in ranked[:nbest_size]])
        chosen = rng.choice(len(weights), 5 * DRAWS, p=weights / weights.sum())
        rows = [[pieces.index(each) + 1 for each in ranked[number]] for number in chosen]
        return [rows[start::5] for start in range(5)]

    tokenizer = tfseq.load_tokenizer(families.saved(reference, tmp_path))
    assert_alike(counted(tokenizer, ["abab.aab"] * 5, alpha=1, nbest_size=nbest_size), draw, 1)


@pytest.mark.parametrize(
    ("family", "settings"),
    [("llama2", {"dropout": 0.5}), ("t5", {"alpha": 0.1}), ("t5", {"alpha": 0, "nbest_size": 3})],
)
def test_the_text_stays_and_a_row_depends_on_no_other(tmp_path, family, settings):
    tokenizer = tfseq.load_tokenizer(families.saved(families.FAMILIES[family](), tmp_path))
    texts = ["", *families.random_texts(300), "ba" * 700, *LINES[:50], ""]
    sampler, seeds = tokenizer.sampler(Sampling(**settings)), np.arange(len(texts))
    texts = tf.constant(texts)

    def run(part):
        return sampler(texts[part], tokenizer.encode(texts[part]), tf.constant(seeds[part]))

    ids, usual = run(slice(None)), tokenizer.encode(texts)
    assert ids.to_list() != usual.to_list()
    assert tokenizer.decode(ids).numpy().tolist() == tokenizer.decode(usual).numpy().tolist()
    for part in (slice(None, None, -2), slice(0, 1), slice(0, 0)):
        assert run(part).to_list() == ids.to_list()[part]


def test_the_extremes_give_the_usual_ids_or_single_characters(tmp_path):
    path = support.train_sentencepiece(tmp_path / "sp", LINES, vocab_size=300, model_type="bpe")
    tokenizer = tfseq.load_tokenizer({"type": "sentencepiece", "model": path})
    assert sampled(tokenizer, LINES, dropout=0).to_list() == tokenizer.encode(LINES).to_list()
    lengths = sampled(tokenizer, LINES, dropout=1).row_lengths().numpy().tolist()
    assert lengths == [len(line) + 1 for line in LINES]

"""Whole tokenizers, trained here in the style of each family, against `tokenizers`."""

import random

import numpy as np
import pytest
import tokenizers

from tests import support
from tests.tokenizers.huggingface import families

TEXTS = families.random_texts(2500) + families.long_texts() + support.sentences(100, seed=1)


@pytest.fixture(scope="module", params=families.FAMILIES)
def pair(request, tmp_path_factory):
    reference = families.FAMILIES[request.param]()
    return families.Pair(families.saved(reference, tmp_path_factory.mktemp(request.param)))


def test_ids_offsets_and_decoding_equal_the_reference(pair):
    assert pair.differences(TEXTS) == {}
    assert pair.tokenizer.vocab_size == pair.reference.get_vocab_size()


def test_any_ids_decode_as_in_the_reference(pair):
    rng, size = random.Random(0), pair.tokenizer.vocab_size
    rows = [rng.choices(range(size), k=rng.randrange(8)) for _ in range(1000)]
    decoded = pair.tokenizer.from_ids(families.as_ragged(rows)).numpy()
    assert list(map(bytes.decode, decoded)) == pair.reference.decode_batch(rows, False)


def test_pieces_are_the_tokens_of_the_ids(pair):
    tokenizer, texts = pair.tokenizer, TEXTS[:200]
    ids, pieces = tokenizer.encode(texts), tokenizer.tokenize(texts)
    assert ids.to_list() == [each.ids for each in pair.expected(texts)]
    assert [each.decode() for each in pieces.values.numpy()] == [
        pair.reference.id_to_token(id_) for id_ in ids.values.numpy()
    ]
    assert list(tokenizer.detokenize(pieces).numpy()) == list(tokenizer.decode(ids).numpy())


def test_no_text_yields_a_special_token(pair):
    tokenizer = pair.tokenizer
    assert tokenizer.special_tokens.items() >= {("<s>", 0), ("<pad>", 1), ("</s>", 2)}
    texts = [form.format(each) for each in tokenizer.special_tokens for form in ("{}", "a{}a")]
    specials = {*tokenizer.special_tokens.values()} - {tokenizer.unk_id}
    assert specials.isdisjoint(tokenizer.encode(texts).values.numpy())


def test_empty_batches_and_broken_utf8_give_rows(pair):
    for texts in ([], [""], ["", ""]):
        ids = pair.tokenizer.encode(texts)
        assert ids.to_list() == [[]] * len(texts)
        assert pair.tokenizer.decode(ids).numpy().tolist() == [b""] * len(texts)
    broken = [b"ba\xff ko", b"\xe2\x82", b"\x82 a", b"\xfe\xff\xf0 \xf0\x9f\x98 a"]
    mended = [each.decode(errors="replace") for each in broken]
    assert pair.tokenizer.encode(broken).to_list() == [each.ids for each in pair.expected(mended)]


def test_a_stretch_between_special_tokens_is_cut_as_within_the_whole_string(pair):
    rng, specials = random.Random(0), pair.tokenizer.special_tokens
    texts = [text for text in TEXTS[:1500] if not any(each in text for each in specials)]
    sides = [rng.choices(["", "", *specials], k=2) for _ in texts]
    before, after = ([specials.get(each[side], -1) for each in sides] for side in (0, 1))
    found = pair.tokenizer.encode_between(texts, before, after)

    wholes = [left + text + right for text, (left, right) in zip(texts, sides, strict=True)]
    untrimmed = families.edited(pair.reference, lambda spec: spec.update(post_processor=None))
    for text, (left, right), whole, ids, starts, ends in zip(
        texts, sides, wholes, *(each.to_list() for each in found), strict=True
    ):
        expected = untrimmed.encode(whole)
        inner = slice(bool(left), -1 if right else None)
        assert ids == expected.ids[inner], ascii(whole)
        spans = [(a + len(left), b + len(left)) for a, b in zip(starts, ends, strict=True)]
        assert spans == expected.offsets[inner] or not pair.aligns(text), ascii(whole)


def test_unigram_breaks_ties_by_the_last_bit_as_the_reference_does(tmp_path):
    """The pieces of a run can stand in any order, so only rounding tells the orders apart."""
    rng, marks = np.random.default_rng(0), "-=*#.0_~"
    pieces = ["<unk>", *(mark * n for mark in marks for n in (1, 2, 3, 5, 8))]
    scores = rng.uniform(-14, -9, len(pieces)).astype(np.float32).tolist()
    model = tokenizers.models.Unigram([*zip(pieces, scores, strict=True)], unk_id=0)
    pair = families.Pair(families.saved(tokenizers.Tokenizer(model), tmp_path))
    assert pair.differences([mark * n for mark in marks for n in range(80)]) == {}

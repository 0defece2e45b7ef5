"""Rows for pre-training: `method: concatenated`, `corrupt_spans` and `fill_in_middle`."""

import collections
import itertools
import math
import random

import numpy as np
import pytest
import tensorflow as tf
import tokenizers

import tfseq
from tests import support
from tfseq.transforms import corrupt_spans

RNG = random.Random(0)
TEXTS = ["語 ".join(support.sentences(RNG.randint(1, 12), seed)) for seed in range(60)] + ["b"]
FIM = ["<fim_prefix>", "<fim_suffix>", "<fim_middle>"]
SENTINELS = [f"<extra_id_{number}>" for number in range(30)]
EOS, PRE, SUF, MID = range(4)
FIRST_SENTINEL = 4


@pytest.fixture(scope="module")
def bpe(tmp_path_factory):
    """A byte-level tokenizer, which keeps every text whole, and its settings."""
    tokenizer = tokenizers.ByteLevelBPETokenizer()
    specials = ["<eos>", *FIM, *SENTINELS]
    tokenizer.train_from_iterator(
        support.sentences(500), 420, special_tokens=specials, show_progress=False
    )
    path = str(tmp_path_factory.mktemp("bpe") / "tokenizer.json")
    tokenizer.save(path)
    return tokenizer, {"type": "huggingface", "model": path, "eos_token": "<eos>"}


@pytest.fixture
def config_of(bpe):
    def make(transforms=(), texts=TEXTS, method="sorted", **feature):
        feature = {
            "tokenizer": bpe[1],
            "eos": True,
            "max_length": 64,
            "overflow": "split",
        } | feature
        batching = {"method": method, "max_tokens": 1024, "pool_size": 40}
        config = support.config_of(
            {"text": feature}, [{"text": x} for x in texts], batching=batching
        )
        for mode in ("train", "eval"):
            config["data"][mode]["transforms"] = list(transforms)
        return config

    return make


def pieces(batches, *features):
    """By (index, piece), each feature's ids."""
    return {
        (batch["index"][row], batch["piece"][row]): [
            batch[f"{name}_ids"][row, : batch[f"{name}_length"][row]].tolist() for name in features
        ]
        for batch in batches
        for row in np.flatnonzero(batch["index"] >= 0)
    }


@pytest.mark.parametrize(("mode", "overflow"), [("train", "drop"), ("eval", "split")])
def test_concatenated_rows_are_full_and_hold_every_token_once(config_of, bpe, mode, overflow):
    input_fn = tfseq.make_input_fn(
        config_of(method="concatenated", overflow=overflow), mode, epochs=1
    )
    batches, found, short = support.as_numpy(input_fn()), collections.defaultdict(list), 0
    for batch in batches:
        assert batch["text_ids"].shape[1] == 64 and batch["text_ids"].size <= 1024
        assert batch["text_update_tokens"] == np.count_nonzero(batch["text_segment_ids"])
        for ids, segments, index in zip(
            batch["text_ids"], batch["text_segment_ids"], batch["index"], strict=True
        ):
            short += segments[-1] == 0
            for segment in range(segments.max()):
                own = ids[segments == segment + 1].tolist()
                # Only a row's end cuts a text.
                assert own[-1] == EOS or segments[-1] == segment + 1
                found[index[segment]].append(own)
    assert short <= 2 and len(found) == len(TEXTS)
    for index, parts in found.items():
        rest = [*bpe[0].encode(TEXTS[index]).ids, EOS]
        while parts:
            part = max((each for each in parts if rest[: len(each)] == each), key=len)
            parts.remove(part)
            rest = rest[len(part) :]
        assert not rest


def segments_of(config):
    """For each row of an epoch, the ids of each of its segments."""
    batches = support.as_numpy(tfseq.make_input_fn(config, epochs=1)())
    rows = (zip(x["text_ids"], x["text_segment_ids"], strict=True) for x in batches)
    return [
        [ids[segments == number + 1].tolist() for number in range(segments.max())]
        for ids, segments in itertools.chain(*rows)
    ]


def test_concatenating_keeps_a_long_template_and_parts_no_answer_from_its_prompt(config_of, bpe):
    lengths = [len(bpe[0].encode(f"ba {text}").ids) + 1 for text in TEXTS]
    settings = {"method": "concatenated", "template": "ba {text}", "overflow": "drop"}
    assert sum(map(len, itertools.chain(*segments_of(config_of(**settings))))) == sum(lengths)
    whole = itertools.chain(*segments_of(config_of(**settings, train_on="text")))
    assert sorted(map(len, whole)) == sorted(each for each in lengths if each <= 64)


def test_concatenating_parts_no_middle_from_its_prefix_in_a_later_phase(config_of):
    config = config_of(method="concatenated", overflow="drop")
    middle = {"transforms": [{"type": "fill_in_middle", "feature": "text"}]}
    config["data"]["train"]["phases"] = [{"until": {"examples": 1}}, middle]
    rows = segments_of(config)
    rewritten = [x for x in itertools.chain(*rows) if {PRE, SUF, MID} & {*x}]
    assert len(rewritten) > 30 and all({PRE, SUF, MID, EOS} <= {*x} for x in rewritten)
    assert all(each[-1] == EOS for row in rows for each in row[:-1])


@pytest.mark.parametrize("method", ["packed", "concatenated"])
def test_the_lines_behind_an_update_of_joined_rows_are_found(config_of, method):
    input_fn = tfseq.make_input_fn(config_of(method=method))
    batch = support.as_numpy(input_fn().take(2))[-1]
    found = [each.text["text"] for each in input_fn.examples_at(batch["position"])]
    assert found == [TEXTS[at] for at in np.unique(batch["index"]) if at >= 0]


def test_keras_hub_s_inputs_take_concatenated_rows_but_not_packed_ones(config_of):
    def arranged(method):
        dataset = tfseq.make_input_fn(config_of(method=method))()
        return next(
            tfseq.for_keras(dataset, inputs=["token_ids", "padding_mask"]).as_numpy_iterator()
        )

    x, y, weights = arranged("concatenated")
    assert np.array_equal(y[:, :-1], x["token_ids"][:, 1:])
    assert np.array_equal(weights[:, :-1], x["padding_mask"][:, 1:]) and not weights[:, -1].any()
    with pytest.raises(tfseq.ConfigError, match="to concatenated"):
        arranged("packed")


def test_corrupted_spans_put_together_give_each_text(config_of, bpe):
    config = config_of([{"type": "corrupt_spans", "feature": "text"}])
    batches = support.as_numpy(tfseq.make_input_fn(config, epochs=1)())
    restored = collections.defaultdict(list)
    for (index, _), (given, target) in sorted(pieces(batches, "text", "target").items()):
        assert given.pop() == target.pop() == EOS and len(given) < 64
        places = [at for at, id_ in enumerate(target) if id_ < FIRST_SENTINEL + 30]
        spans = {target[a]: target[a + 1 : b] for a, b in itertools.pairwise([*places, None])}
        assert [x for x in given if x in spans] == list(
            range(FIRST_SENTINEL, FIRST_SENTINEL + len(spans))
        )
        piece = [each for id_ in given for each in spans.get(id_, [id_])]
        masked = min(max(round(0.15 * len(piece)), 1), len(piece) - 1)
        assert sum(map(len, spans.values())) == masked and all(spans.values())
        assert len(spans) == min(max(round(masked / 3), 1), masked)
        assert given[0] not in spans and (given[-1] in spans or not masked)
        assert not any(a in spans and b in spans for a, b in itertools.pairwise(given))
        restored[index] += piece
    assert restored == {index: bpe[0].encode(text).ids for index, text in enumerate(TEXTS)}
    x, y, _ = tfseq.for_keras(tfseq.make_input_fn(config)()).element_spec
    assert x.keys() >= {"text_ids", "target_inputs"}


def test_t5_s_lengths_and_a_lack_of_sentinels(config_of):
    transforms = [{"type": "corrupt_spans", "feature": "text"}]
    rows = support.rows_of(tfseq.make_input_fn(config_of(transforms, ["語" * 400], max_length=512)))
    assert (rows["text_length"][0], rows["target_length"][0], rows["piece_count"][0]) == (
        512,
        114,
        3,
    )
    with pytest.raises(tfseq.ConfigError, match="needs 57 sentinels .* has 30"):
        tfseq.make_input_fn(config_of(transforms, max_length=1024))


def test_all_ways_to_cut_spans_are_equally_likely():
    count = 20_000
    edges = corrupt_spans._edges(tf.fill([count], 7), tf.fill([count], 3), 4, tf.range(count), 0)
    found = collections.Counter(map(tuple, edges.numpy().tolist()))
    assert found.keys() == {(0, *cuts, 7, 7) for cuts in itertools.combinations(range(1, 7), 2)}
    np.testing.assert_allclose(list(found.values()), count / math.comb(6, 2), rtol=0.1)


def parts_of(row):
    """The order of a row that was filled in the middle, and its ids in the text's own order."""
    assert row[0] == PRE and row[-1] == EOS
    before, suffix, after = (
        row[1 : row.index(SUF)],
        row[row.index(SUF) + 1 : row.index(MID)],
        row[row.index(MID) + 1 : -1],
    )
    return before, after, suffix


def test_filled_in_pieces_put_together_give_each_text(config_of, bpe):
    config = config_of([{"type": "fill_in_middle", "feature": "text"}])
    found = pieces(support.as_numpy(tfseq.make_input_fn(config, epochs=1)()), "text")
    restored, kinds = collections.defaultdict(list), collections.Counter()
    for (index, piece), (row,) in sorted(found.items()):
        assert len(row) <= 64
        if row[0] == PRE:
            ids = sum(parts_of(row), [])
            kinds["suffix first" if row[1] == SUF else "prefix first"] += 1
            kinds["inside a token"] += ids != bpe[0].encode(bpe[0].decode(ids)).ids
        else:
            assert (row[-1] == EOS) == ((index, piece + 1) not in found)
            ids = row[: -1 if row[-1] == EOS else None]
        restored[index] += ids
    assert [bpe[0].decode(restored[index]) for index in range(len(TEXTS))] == TEXTS
    assert min(kinds.values()) > 0.15 * len(found) and kinds["prefix first"] < 0.35 * len(found)


def test_only_the_corpus_that_asks_is_filled_in_and_no_space_is_added(tmp_path):
    model = support.train_sentencepiece(
        tmp_path / "sp", support.sentences(900), vocab_size=200, user_defined_symbols=FIM
    )
    lines = support.sentences(80, seed=3)
    fill = {"type": "fill_in_middle", "feature": "text", "rate": 1, "suffix_first": 0}
    corpora = [{"records": [{"text": x} for x in lines], "transforms": own} for own in ([], [fill])]
    feature = {
        "tokenizer": {"type": "sentencepiece", "model": model},
        "eos": True,
        "max_length": 99,
    }
    input_fn = tfseq.make_input_fn({"features": {"text": feature}, "data": {"train": corpora}})
    rows, decode = (
        support.rows_of(input_fn)["text_ids"].to_list(),
        input_fn.encoders["text"].tokenizer.decode,
    )
    assert [row[0] == 3 for row in rows] == [False] * 80 + [True] * 80
    restored = [
        x[1 : x.index(4)] + x[x.index(5) + 1 : -1] + x[x.index(4) + 1 : x.index(5)]
        for x in rows[80:]
    ]
    assert [each.decode() for each in decode(restored).numpy()] == lines


@pytest.mark.parametrize(
    ("transform", "method"), [("corrupt_spans", "packed"), ("fill_in_middle", "concatenated")]
)
@pytest.mark.slow
def test_they_resume_exactly_prepared_or_not_and_differ_in_each_epoch(
    config_of, tmp_path, transform, method
):
    config = config_of([{"type": transform, "feature": "text"}], method=method)
    config["cache_dir"] = str(tmp_path)
    batches = support.as_numpy(tfseq.make_input_fn(config, epochs=2)())
    tfseq.prepare(config, "train")
    resumed = tfseq.make_input_fn(config, epochs=2, start=batches[2]["position"])
    assert resumed.prepared and support.same_batches(support.as_numpy(resumed()), batches[3:])
    first, second = (
        {tuple(row) for x in batches if x["position"][0] == epoch for row in x["text_ids"]}
        for epoch in (0, 1)
    )
    # `fill_in_middle` leaves a quarter of the pieces as they are in both.
    assert len(first & second) < (0.3 if transform == "fill_in_middle" else 0.05) * len(first)


@pytest.mark.parametrize(
    ("transform", "changes", "message"),
    [
        (None, {"method": "concatenated", "eos": False}, "needs an EOS between"),
        ("corrupt_spans", {"method": "concatenated"}, "two sequences"),
        ("corrupt_spans", {"max_length": None}, "needs the length of a row"),
        ("fill_in_middle", {"eos": False}, "ends each middle with EOS"),
        ("fill_in_middle", {"template": "a {text}"}, "needs a plain text"),
    ],
)
def test_what_cannot_work_is_refused(config_of, transform, changes, message):
    transforms = [{"type": transform, "feature": "text"}] * bool(transform)
    with pytest.raises(tfseq.ConfigError, match=message):
        tfseq.make_input_fn(config_of(transforms, **changes))

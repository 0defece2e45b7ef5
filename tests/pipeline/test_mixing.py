import collections
import json
import logging
import os

import numpy as np
import pytest
import tensorflow as tf

import tfseq
from tests import support
from tests.stored import epochs
from tfseq.support import order


@pytest.fixture
def text(tmp_path):
    vocabulary = support.write_lines(tmp_path / "words", ["<blank>", "<s>", "</s>", *epochs.WORDS])
    return {"tokenizer": {"type": "whitespace", "vocabulary": vocabulary}}


def corpus(path, lines, **keys):
    return {"files": {"text": support.write_lines(path, lines)}, **keys}


def updates(input_fn, workers=1):
    """By position, the sorted indices of all workers."""
    found = collections.defaultdict(list)
    for batch in support.batches_of_all(input_fn, workers):
        found[tuple(batch["position"].tolist())] += support.indices([batch])
    return [(position, sorted(index)) for position, index in found.items()]


@pytest.mark.parametrize("method", ["sorted", "buckets", "packed"])
@pytest.mark.slow
def test_an_upsampled_corpus_hardly_repeats_inside_an_update(method, tmp_path, text):
    rng = np.random.default_rng(0)
    lengths = np.clip(
        rng.lognormal(3.1, 0.55, (2, 44_000)).mean(0) + rng.normal(0, 2, (2, 44_000)), 1, 128
    )
    pairs = [f"{'ba ' * int(left)}\t{'ko ' * int(right)}" for left, right in lengths.T]
    corpora = [
        {"path": support.write_lines(tmp_path / f"{len(each)}.tsv", each)}
        for each in (pairs[:2000], pairs[2000:])
    ]
    config = {
        "features": dict.fromkeys(["source", "target"], {**text, "max_length": 128}),
        "data": {"train": {"corpora": corpora, "temperature": 5}},
        "batching": {"method": method},
    }
    batches = support.as_numpy(tfseq.make_input_fn(config, epochs=1)())
    small = [
        np.bincount(index[(index >= 0) & (index < 2000)]) for index in (b["index"] for b in batches)
    ]
    rows = sum(each.sum() for each in small)
    assert rows == 15_502 and sum(each[each > 1].sum() for each in small) < 0.01 * rows
    assert max(batch[key].size for batch in batches for key in ("source_ids", "target_ids")) <= 4096
    real = sum(batch["source_length"].sum() for batch in batches)
    assert real > 0.8 * sum(batch["source_ids"].size for batch in batches)


@pytest.mark.slow
def test_a_mix_has_true_shares_and_resumes_on_any_workers(tmp_path, text, caplog):
    weighed = [json.dumps({"text": line, "weight": 2}) for line in epochs.lines(40, 3, 9, 1)]
    corpora = [
        corpus(tmp_path / "a", epochs.lines(900, 1, 9, 1), weight=2, name="large"),
        corpus(tmp_path / "b", ["ba", ""] * 30, weight=1, name="half blank"),
        {"path": support.write_lines(tmp_path / "c.jsonl", weighed), "weight": 1},
    ]
    config = {
        "features": {"text": text, "weight": {"type": "number"}},
        "data": {"train": corpora},
        "batching": {
            "max_sentences": 20,
            "max_sentences_per_device": 4,
            "pool_size": 300,
            "boundaries": [5],
        },
    }
    with caplog.at_level(logging.INFO, "tfseq"):
        input_fn = tfseq.make_input_fn(config, epochs=2)
    assert "large 57.1%, half blank 14.3%, 2 28.6%" in caplog.text
    found = updates(input_fn)
    assert updates(input_fn, workers=3) == found
    assert updates(tfseq.make_input_fn(config, epochs=2, start=found[37][0])) == found[38:]
    counts = np.bincount([index for _, held in found for index in held], minlength=1000)
    assert (
        set(counts[:900]) == {1, 2}
        and set(counts[900:960:2]) == {8, 9}
        and set(counts[960:]) == {12, 13}
    )

    first = np.bincount(
        np.searchsorted([900, 960], [i for p, held in found if p[0] == 0 for i in held], "right")
    )
    stats = input_fn.stats()["corpora"]
    assert {name: (x["examples"], x["kept"], x["share"]) for name, x in stats.items()} == {
        name: (drawn, kept, kept / first.sum())
        for name, drawn, kept in zip(
            ["large", "half blank", "2"], [500, 250, 250], first, strict=True
        )
    }
    for batch in input_fn().take(40).as_numpy_iterator():
        assert (
            batch["corpus"].tolist()
            == np.searchsorted([900, 960], batch["index"], "right").tolist()
        )
        assert batch["weight"].tolist() == np.where(batch["corpus"] == 2, 2, 1).tolist()
        assert len(set(batch["text_length"] >= 5)) == 1
    assert tfseq.for_keras(input_fn().take(1), start_id=1).element_spec[0].keys() == {
        "text_inputs",
        "text_length",
    }


@pytest.mark.parametrize("name", ["corpus", "update_examples"])
def test_a_feature_cannot_have_the_name_of_a_batch_key(text, name):
    features = {"text": text, name: {"type": "label"}}
    with pytest.raises(tfseq.ConfigError, match=f"Batches already use the name {name}"):
        tfseq.make_input_fn(support.config_of(features, [{"text": "ba", name: 7}]))


def test_the_graph_the_sample_and_the_open_files_do_not_grow_with_the_corpora(tmp_path, text):
    def sizes(count):
        corpora = [corpus(tmp_path / str(number), ["ba"] * 6000) for number in range(count)]
        files_before = len(os.listdir("/proc/self/fd"))
        input_fn = tfseq.make_input_fn(
            {
                "features": {"text": text},
                "data": {"train": corpora},
                "batching": {"method": "sorted"},
            }
        )
        assert len(os.listdir("/proc/self/fd")) < files_before + 5
        graph = tf.compat.v1.GraphDef.FromString(input_fn()._as_serialized_graph().numpy())
        return sum(
            len(each.node_def) for each in graph.library.function
        ), input_fn.split.sample_counts["examples"]

    (few_nodes, _), (nodes, sampled) = sizes(9), sizes(20)
    assert nodes == few_nodes and sampled < 1.1 * order.SAMPLE_EXAMPLES


@pytest.mark.parametrize("case", ["books", "heavy", "curriculum", "eval"])
@pytest.mark.slow
def test_a_pool_keeps_to_its_bytes(case, tmp_path, text, monkeypatch):
    for constant, value in (
        ("POOL_BYTES", 2**15),
        ("POOL_BYTE_LIMIT", 2**16),
        ("BAND_BYTES", 2**12),
    ):
        monkeypatch.setattr(order, constant, value)
    monkeypatch.setattr(order, "POOL_BYTES_PER_EXAMPLE", 1)
    books, lines = ["ba " * 1000] * 100, ["ko"] * 20_000
    mixed = [corpus(tmp_path / "a", lines, weight=50), corpus(tmp_path / "b", books, weight=1)]
    split = (
        mixed
        if case == "heavy"
        else corpus(tmp_path / "c", books if case == "books" else lines + books)
    )
    mode, texts = "eval" if case == "eval" else "train", books if case == "books" else lines + books
    config = {
        "cache_dir": str(tmp_path),
        "features": {"text": {**text, "max_length": 8, "overflow": "truncate"}},
        "data": {mode: split},
        "batching": {
            "method": "sorted",
            # A pool has at least four updates.
            "max_sentences": {"books": 4, "heavy": 128}.get(case, 512),
            "order": "ascending" if case == "curriculum" else "shuffled",
        },
    }
    found, pools = updates(tfseq.make_input_fn(config, mode, epochs=1)), collections.Counter()
    for position, held in found:
        pools[position[1]] += sum(len(texts[index]) for index in held)
    assert max(pools.values()) <= 2**16 + 2**12 + 3000
    drawn = sorted(index for _, held in found for index in held)
    assert len(drawn) == len(texts) and (case == "heavy" or drawn == list(range(len(texts))))
    if case == "curriculum":
        assert (
            updates(tfseq.make_input_fn(config, mode, epochs=1, start=found[-4][0])) == found[-3:]
        )


def test_endless_training_says_so(tmp_path, text):
    config = {
        "features": {"text": text},
        "data": {"train": corpus(tmp_path / "a", ["ba"])},
        "batching": {"method": "sorted"},
    }
    assert tfseq.make_input_fn(config)().cardinality() == tf.data.INFINITE_CARDINALITY


def test_scan_shows_the_raw_examples_of_all_corpora_and_their_fates(tmp_path, text):
    corpora = [corpus(tmp_path / "a", ["ba", ""]), corpus(tmp_path / "b", ["ko"])]
    input_fn = tfseq.make_input_fn({"features": {"text": text}, "data": {"train": corpora}})
    for sampled in (False, True):
        ((texts, empty),) = input_fn.scan(
            lambda raw, fates: (raw["text"], fates.dropped["empty"]), "Reading", sampled
        )
        assert (texts.tolist(), empty.tolist()) == ([b"ba", b"", b"ko"], [False, True, False])

"""Prepared ids change no batch: every kind of row and of plan, against the online pipeline."""

import json
import os

import numpy as np
import pytest
import tensorflow as tf

import tfseq
from tests import questions, support
from tfseq.rows.tokenizing import TokenizeText

SOURCES = support.sentences(700)
TARGETS = support.sentences(700, seed=1)
for _place in range(0, 700, 50):
    SOURCES[_place], TARGETS[_place + 1] = "", SOURCES[_place + 1]
    SOURCES[_place + 2], TARGETS[_place + 2] = SOURCES[3], TARGETS[3]
BOTH = ("source", "target")


def shorten(examples, random):
    return {"source": tf.strings.substr(examples["source"], 0, 30, unit="UTF8_CHAR")}


def follow_source(examples, random):
    return {
        "target": tf.where(tf.strings.length(examples["source"]) < 20, "ba", examples["target"])
    }


def drop_some(examples, random):
    return {"keep": random.uniform(examples["source"]) < 0.7}


def first_letter(examples, random):
    """It fails on an empty text."""
    tf.debugging.assert_positive(tf.strings.length(examples["source"]))
    return {"source": tf.strings.substr(examples["source"], 0, 1, unit="UTF8_CHAR")}


def draw_for_each(examples, random):
    texts = (name for name in examples if name in examples.tokenizers)
    return {f"{name}_noise": random.uniform(examples[name]) for name in texts}


def by_prompt(examples, random):
    return {"keep": tf.strings.length(examples["prompt"]) % 3 > 0}


@pytest.fixture
def pairs(tmp_path, small_model):
    def make(transforms=(), **batching):
        batching = {"max_tokens": 400, "pool_size": 300, **batching}
        feature = {"max_length": 40}
        config = support.pair_config(tmp_path, small_model, SOURCES, TARGETS, feature, **batching)
        config["data"]["train"] = {**config["data"]["train"], "transforms": list(transforms)}
        return config

    return make


@pytest.fixture
def records(tmp_path, small_model):
    def make(features, rows, train=None, **others):
        path = support.write_lines(tmp_path / "rows.jsonl", map(json.dumps, rows))
        tokenizer = {"type": "sentencepiece", "model": small_model}
        features = {
            name: each if "type" in each else {"tokenizer": tokenizer, **each}
            for name, each in features.items()
        }
        data = {"train": {"path": path, **(train or {})}, "infer": {"path": path}}
        batching = {"max_tokens": 600, "pool_size": 300}
        return {"features": features, "data": data, "batching": batching, **others}

    return make


@pytest.fixture
def compare(tmp_path):
    def run(config, expected, mode="train", context=None):
        config = {**config, "cache_dir": str(tmp_path / "cache")}
        online = tfseq.make_input_fn(config, mode, epochs=2)
        result = tfseq.prepare(config, [mode])[mode]
        prepared = tfseq.make_input_fn(config, mode, epochs=2)
        assert (online.prepared, prepared.prepared) == ((), expected)
        assert (tuple(result["features"]), result["complete"]) == (expected, True)
        first, second = online(context), prepared(context)
        assert first.element_spec == second.element_spec
        batches = support.as_numpy(first)
        assert len(batches) > 3
        np.testing.assert_equal(support.as_numpy(second), batches)
        return config, online, prepared, batches, result["left_out"]

    return run


@pytest.mark.slow
def test_a_worker_gets_the_same_batches_and_resumes_the_others_position(pairs, compare):
    context = tf.distribute.InputContext(2, 1, 4)
    config, *_, batches, _ = compare(pairs(), BOTH, context=context)
    # Both have the same positions, so this is a resume in either direction.
    start = batches[len(batches) // 4 * 2 - 1]["position"]
    resumed = tfseq.make_input_fn(config, epochs=2, start=start)
    assert resumed.prepared == BOTH
    np.testing.assert_equal(support.as_numpy(resumed(context)), batches[len(batches) // 4 * 2 :])


def test_nothing_is_tokenized_and_no_text_is_read(pairs, compare, monkeypatch):
    transforms = [{"type": name} for name in ("duplicates", "copies", shorten)]
    transforms.append({"type": "mask_tokens", "feature": "target", "mask_token": "<unk>"})
    config, online, _, batches, _ = compare(pairs(transforms), BOTH)
    expected, input_fn = online.stats(), tfseq.make_input_fn(config, epochs=2)
    assert {"duplicates", "copies", "empty"} <= expected["dropped"].keys()
    monkeypatch.setattr(TokenizeText, "tokenize", None)
    os.unlink(input_fn.split.stores[0].shards[0].path)
    np.testing.assert_equal(support.as_numpy(input_fn()), batches)
    assert input_fn.stats() == expected


@pytest.mark.slow
def test_a_random_transform_leaves_out_only_what_it_reaches(pairs, compare):
    noise = {"type": "word_noise", "feature": "source", "drop": 0.2}
    *_, left_out = compare(pairs([follow_source, noise, {"type": "copies"}]), ("target",))
    assert left_out == {"source": "the transform word_noise is random"}


def test_what_reads_a_random_text_is_left_out_too(pairs, tmp_path):
    noise = {"type": "word_noise", "feature": "source", "drop": 0.2}
    config = pairs([noise, follow_source]) | {"cache_dir": str(tmp_path / "cache")}
    result = tfseq.prepare(config, ["train"])["train"]
    assert result["left_out"] == dict.fromkeys(BOTH, "the transform word_noise is random")
    assert result["features"] == []


@pytest.mark.slow
def test_a_random_filter_still_draws_in_each_epoch(pairs, compare):
    compare(pairs([shorten, drop_some, {"type": "min_words", "min": 2}]), BOTH)


def test_a_step_never_meets_what_a_filter_before_it_drops(pairs, compare):
    config = pairs([lambda examples, random: {"keep": examples["source"] != ""}, first_letter])
    assert "<lambda>" in compare(config, ("target",))[-1]["source"]


@pytest.mark.slow
def test_a_transform_of_ids_meets_its_columns_in_the_same_order(records, compare):
    rows = [
        {"text": each, "tags": ["O"] * len(each), "z": "ba"} for each in map(str.split, SOURCES)
    ]
    features = {"text": {}, "tags": {"type": "tags", "of": "text", "names": ["O", "B"]}, "z": {}}
    train = {"transforms": [{"type": draw_for_each, "stage": "ids"}]}
    compare(records(features, rows, train), ("text", "z"))


@pytest.mark.slow
def test_code_without_a_file_is_never_cached(pairs, compare):
    config = pairs([lambda examples, random: {"source": tf.strings.upper(examples["source"])}])
    assert "edit would go unnoticed" in compare(config, ("target",))[-1]["source"]


@pytest.mark.slow
def test_a_weighted_mix_with_its_own_filters_and_bad_lines(pairs, compare, tmp_path):
    config = pairs(fixed_shapes=3)
    (tmp_path / "b.tsv").write_bytes(
        "".join(f"{a}\t{b}\n" for a, b in zip(TARGETS, SOURCES[:90], strict=False)).encode()
        + b"one column\n\xff\tba\n"
    )
    small = {"path": str(tmp_path / "b.tsv"), "on_error": "skip", "transforms": [shorten]}
    small["columns"] = {"source": 0, "target": 1}
    corpora = [{"files": config["data"]["train"]["files"], "weight": 1}, {**small, "weight": 1}]
    config["data"] = {"train": {"corpora": corpora}}
    _, online, prepared, *_ = compare(config, BOTH)
    assert prepared.stats() == online.stats()
    assert online.stats()["dropped"]["malformed"]


@pytest.mark.slow
def test_a_length_curriculum(pairs, compare):
    config, *_ = compare(pairs(method="sorted", order="descending"), BOTH)
    config["batching"]["order"] = "ascending"
    assert tfseq.make_input_fn(config).prepared == ()


@pytest.mark.slow
def test_a_template_with_labels_and_weights(records, compare, mode="train"):
    template = {"template": "{prompt} ba {answer}", "train_on": "answer", "eos": True}
    features = {
        "input": {**template, "max_length": 50, "overflow": "truncate", "infer_padding": "left"},
        "label": {"type": "label", "names": ["x", "y"]},
        "weight": {"type": "number"},
    }
    rows = [
        {"prompt": prompt, "answer": answer, "label": "xy"[len(prompt) % 2], "weight": len(answer)}
        for prompt, answer in zip(SOURCES, TARGETS, strict=True)
    ]
    compare(records(features, rows), ("input",), mode)


@pytest.mark.slow
def test_a_transform_of_ids_that_reads_a_text(records, compare):
    rows, train = [{"prompt": each} for each in SOURCES], {}
    train["transforms"] = [{"type": by_prompt, "stage": "ids"}]
    compare(records({"input": {"template": "ba {prompt}"}}, rows, train), ("input",))


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["train", "eval"])
def test_questions(tmp_path, compare, mode):
    config = questions.config(tmp_path, questions.synthetic(300))
    compare(config, ("question", "context"), mode)


def test_ids_beyond_two_bytes(tmp_path, records, compare):
    words = [f"w{number}" for number in range(70_000)]
    tokenizer = {"type": "whitespace", "vocabulary": support.write_lines(tmp_path / "v", words)}
    rows = [{"text": " ".join(words[-count:])} for count in range(1, 60)]
    *_, batches, _ = compare(records({"text": {"tokenizer": tokenizer}}, rows), ("text",))
    assert batches[0]["text_ids"].max() >= 69_999


@pytest.mark.parametrize(("method", "bos"), [("packed", True), ("concatenated", False)])
@pytest.mark.slow
def test_one_of_many_workers_reads_only_the_documents_of_its_rows(
    small_model, tmp_path, method, bos
):
    texts = [" ".join(support.sentences(10 + 7 * (seed % 9), seed)) for seed in range(40)]
    corpora = [{"records": [{"text": x} for x in own]} for own in (texts[:25], ["", *texts[25:]])]
    tokenizer = {"type": "sentencepiece", "model": small_model}
    config = {
        "cache_dir": str(tmp_path),
        "features": {
            "text": {
                "tokenizer": tokenizer,
                "bos": bos,
                "eos": True,
                "max_length": 256,
                "overflow": "split",
            }
        },
        "data": {"train": {"corpora": corpora, "transforms": ["duplicates"]}},
        "batching": {"method": method, "max_tokens": 256 * 6, "pool_size": 15},
    }
    last = tf.distribute.InputContext(5, 4, 5)
    online = support.as_numpy(tfseq.make_input_fn(config, epochs=2)(last))
    tfseq.prepare(config)
    input_fn = tfseq.make_input_fn(config, epochs=2)
    assert input_fn.phase.reader.sparing and len(online) > 30
    assert support.same_batches(support.as_numpy(input_fn(last)), online)

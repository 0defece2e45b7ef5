"""A class is one class however it is spelt, and a missing label is none."""

import json
import unicodedata

import pytest
import tensorflow as tf

import tfseq
from tests import support


@pytest.fixture
def config_of(tmp_path):
    vocabulary = support.write_lines(tmp_path / "words.txt", ["<blank>", "a"])
    text = {"tokenizer": {"type": "whitespace", "vocabulary": vocabulary}}

    def config_of(labels, **feature):
        is_tags = feature.get("type") == "tags"
        records = [
            {"text": ["a"] * len(each or "a") if is_tags else "a", "label": each} for each in labels
        ]
        path = support.write_lines(tmp_path / "a.jsonl", map(json.dumps, records))
        label = {"type": "label", "names": "auto", **feature}
        return support.config_of({"text": text, "label": label}, {"path": path})

    return config_of


def fields_of(config, mode, *keys):
    fields = support.rows_of(tfseq.make_input_fn(config, mode))
    return [
        fields[key].numpy().tolist()
        if tf.is_tensor(fields[key]) and fields[key].shape.rank == 1
        else fields[key].to_list()
        for key in keys
    ]


@pytest.mark.parametrize(
    ("labels", "names", "ids"),
    [
        ([0, 1, 1.0, "0.0"], ("0", "1"), [0, 1, 1, 0]),
        ([1.0, 0.0], ("0.0", "1.0"), [1, 0]),
        (["é", unicodedata.normalize("NFD", "é"), "e"], ("e", "é"), [1, 1, 0]),
        (["1.1", "1.10", "007", "7"], ("007", "7", "1.1", "1.10"), [2, 3, 0, 1]),
    ],
)
def test_auto_finds_each_class_once(config_of, labels, names, ids):
    input_fn = tfseq.make_input_fn(config_of(labels))
    assert input_fn.config.features["label"].names == names
    assert list(input_fn.values("label")) == ids


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ([0, -1], r"a.jsonl:2: label: found -1.*`ignore: \[-1\]`.*list all classes"),
        ([0, None], r"a.jsonl:2: label: found null.*`ignore: \[null\]`"),
        (["Spam", "spam"], "'Spam' and 'spam', which differ only in case"),
    ],
)
def test_auto_refuses_what_may_be_no_class(config_of, labels, message):
    with pytest.raises(tfseq.DataError, match=message):
        tfseq.load_config(config_of(labels))


def test_a_negative_class_can_be_listed(config_of):
    assert fields_of(config_of([1, -1.0], names=[-1, 1]), "infer", "label") == [[1, 0]]


def test_an_example_without_a_label_is_neither_trained_on_nor_scored(config_of):
    config = config_of([1, -1, 0, None, -1.0], ignore=[-1, None])
    assert tfseq.make_input_fn(config).split.sample_counts["dropped"] == {"no_label": 3}
    assert fields_of(config, "train", "label") == [[1, 0]]
    assert fields_of(config, "eval", "label", "weight") == [[1, 0, 0, 0, 0], [1, 0, 1, 0, 0]]
    examples = tf.data.Dataset.from_tensor_slices({"text": ["a"] * 3, "label": [1, -1, 0]})
    assert sorted(support.indices(support.as_numpy(tfseq.batches(examples, config)))) == [0, 2]


def test_an_ignored_tag_is_left_out_of_the_loss(config_of):
    config = config_of([[1, -100, 0], [-100]], type="tags", of="text", ignore=-100)
    assert fields_of(config, "train", "label", "label_loss_mask") == [[[1, 0, 0]], [[1, 0, 1]]]


def test_inference_needs_no_labels(config_of):
    config = config_of([-1, None, "", "yes"], names=["no", "yes"])
    assert fields_of(config, "infer", "label", "weight") == [[-1, -1, -1, 1], [1] * 4]
    with pytest.raises(tfseq.DataError, match="a.jsonl:1: label: found -1"):
        tfseq.make_input_fn(config, "eval")
    config = config_of([None, [-1, "O"]], type="tags", of="text", names=["O"])
    assert fields_of(config, "infer", "label_loss_mask") == [[[0], [0, 1]]]


def test_yaml_keeps_names_as_they_are_written(tmp_path):
    lines = [
        "features:",
        "  text: {tokenizer: {type: whitespace, vocabulary: w}, template: '{language} {text}'}",
        "  label: {type: label, names: [007, 1.10, no, 1_0], ignore: [-01, null]}",
        "data: {train: {path: a.csv, constants: {language: no}}}",
    ]
    config = tfseq.load_config(support.write_lines(tmp_path / "config.yaml", lines))
    label = config.features["label"]
    assert (label.names, label.ignore) == (("007", "1.10", "no", "1_0"), ("-01", ""))
    assert config.split("train").all_constants == [{"language": "no"}]


def test_the_case_of_a_key_does_not_matter(store_of, write):
    path = write("a.jsonl", '{"Text": "a", "Weight": 2}\n{"text": "b", "weight": 3}\n')
    store = store_of({"path": path}, {"text": None, "weight": {"type": "number"}})
    assert list(store.values("weight")) == [2, 3]

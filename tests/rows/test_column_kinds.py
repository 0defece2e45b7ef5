"""Frames, lists of texts and of classes, factors and defaults, from each place that data is in."""

import json

import keras
import numpy as np
import pytest
import tensorflow as tf
import yaml

import tfseq
from tests import support
from tfseq import cli

FRAMES = [[[0.5, 1], [2, 3], [4, 5]], [[6, 7]]]
OF_FRAMES = {"audio": {"type": "frames", "width": 2}}


@pytest.fixture
def text(tmp_path):
    words = support.write_lines(tmp_path / "words.txt", ["<blank>", "<s>", "</s>", *"abc"])
    return {"tokenizer": {"type": "whitespace", "vocabulary": words}}


def rows(features, corpus, mode="eval", **options):
    found = support.rows_of(
        tfseq.make_input_fn(support.config_of(features, corpus, **options), mode)
    )
    return {
        k: x.to_list() if hasattr(x, "to_list") else x.numpy().tolist() for k, x in found.items()
    }


def floats(values):
    return tf.train.Feature(float_list=tf.train.FloatList(value=np.ravel(values)))


def test_frames_are_the_same_from_every_kind_of_file(tmp_path):
    for number, each in enumerate(FRAMES):
        np.save(tmp_path / f"{number}.npy", np.array(each))
    steps = [{"audio": tf.train.FeatureList(feature=map(floats, each))} for each in FRAMES]
    records = {
        "flat": [tf.train.Example(features={"feature": {"audio": floats(x)}}) for x in FRAMES],
        "steps": [tf.train.SequenceExample(feature_lists={"feature_list": x}) for x in steps],
    }
    for name, examples in records.items():
        with tf.io.TFRecordWriter(str(tmp_path / f"{name}.tfrecord")) as file:
            for each in examples:
                file.write(each.SerializeToString())
    support.write_lines(tmp_path / "lists.jsonl", (json.dumps({"audio": x}) for x in FRAMES))
    support.write_lines(tmp_path / "paths.csv", ["audio", "0.npy", "1.npy"])
    for name in ("flat.tfrecord", "steps.tfrecord", "lists.jsonl", "paths.csv"):
        found = rows(OF_FRAMES, {"path": str(tmp_path / name)})
        assert (found["audio"], found["audio_length"]) == (FRAMES, [3, 1]), name

    np.save(tmp_path / "1.npy", np.zeros((2, 2)))
    assert rows(OF_FRAMES, {"path": str(tmp_path / "paths.csv")})["audio"][1] == [[0, 0]] * 2


@pytest.mark.parametrize(
    ("feature", "value", "message"),
    [
        (OF_FRAMES["audio"], [[1, 2, 3]], r"shape \[1, 3\], but `width` is 2"),
        (OF_FRAMES["audio"], [[1, 2], [3]], "lists of 2 numbers each"),
        (OF_FRAMES["audio"], [[1, float("nan")]], "no finite float32"),
        (OF_FRAMES["audio"], "gone.npy", "gone.npy"),
        ({"type": "label", "rank": 1, "names": ["0", "1"]}, [0, 1, 0], "not a 0 or 1 for every"),
        ({"type": "label", "rank": 1, "names": "auto"}, "x|y", "with commas"),
        ({"rank": 1}, "a b", "a list of texts is needed"),
    ],
)
def test_a_bad_value_is_named_with_its_line(text, feature, value, message):
    features = {"text": text, "x": feature if "type" in feature else text | feature}
    with pytest.raises(tfseq.DataError, match=f":1: x: .*{message}"):
        rows(features, [{"text": "a", "x": value}])


def test_classes_may_be_a_list_or_stand_between_commas(text, tmp_path):
    lines = ["text,topics", 'a,"x, z"', "a,y", "a,", 'a,"[""z""]"']
    features = {"text": text, "topics": {"type": "label", "rank": 1, "names": "auto"}}
    found = rows(features, {"path": support.write_lines(tmp_path / "a.csv", lines)})
    assert found["topics"] == [[1, 0, 1], [0, 1, 0], [0, 0, 0], [0, 0, 1]]


def test_a_default_fills_what_a_record_or_a_corpus_lacks(text, tmp_path):
    features = {
        "x": text | {"template": "{first} {second}", "default": {"second": "c"}},
        "score": {"type": "number", "default": 0.5},
    }
    corpora = [
        {"records": [{"first": "a", "second": "b", "score": 1}, {"first": "a", "score": None}]},
        {"files": {"first": support.write_lines(tmp_path / "a.txt", ["b"])}},
        {"path": support.write_lines(tmp_path / "a.csv", ["first,score", "c,", "c,0.25"])},
    ]
    found = rows(features, {"corpora": corpora})
    assert found["x_ids"] == [[3, 4], [3, 5], [4, 5], [5, 5], [5, 5]]
    assert found["score"] == [1, 0.5, 0.5, 0.5, 0.25]
    kept = rows(
        features,
        {"corpora": corpora},
        "train",
        transforms=[{"type": "threshold", "feature": "score", "min": 0.5, "max": 0.9}],
    )
    assert kept["index"] == [1, 2, 3]
    in_order = {"first": text, "score": features["score"], "second": text}
    found = rows(in_order, {"path": support.write_lines(tmp_path / "a.tsv", ["a\tb"])})
    assert (found["score"], found["second_ids"]) == ([0.5], [[4]])
    with pytest.raises(tfseq.ConfigError, match="a finite float32 number is needed"):
        rows({"x": text, "score": {"type": "number", "default": "high"}}, [])


def all_kinds(text):
    return OF_FRAMES | {
        "words": text,
        "factor": {"type": "tags", "of": "words", "pieces": "all", "names": ["n", "v"]},
        "others": text | {"rank": 1, "eos": True},
        "label": {"type": "label", "rank": 1, "names": ["x", "y"]},
        "score": {"type": "number", "default": 2},
    }


RECORDS = [
    {
        "audio": FRAMES[0],
        "words": ["a", "b"],
        "factor": ["v", "n"],
        "others": ["a b", "c"],
        "label": ["y"],
    },
    {"audio": FRAMES[1], "words": ["c"], "factor": ["v"], "others": ["b"], "label": ["x", "y"]},
]
BATCH = {
    "audio": [FRAMES[0], [[6, 7], [0, 0], [0, 0]]],
    "factor": [[1, 0], [1, 0]],
    "others_ids": [[[3, 4, 2], [5, 2, 0]], [[4, 2, 0], [0, 0, 0]]],
    "others_length": [2, 1],
    "others_counts": [[3, 2], [2, 0]],
}


def values_in(batch, keys):
    return {key: batch[key].numpy()[np.argsort(batch["index"])].tolist() for key in keys}


@pytest.mark.slow
def test_a_dataset_and_an_export_give_the_batch_of_a_corpus(text, tmp_path):
    config = support.config_of(all_kinds(text), RECORDS)
    expected = BATCH | {"label": [[0, 1], [1, 1]], "score": [2, 2]}
    (batch,) = tfseq.make_input_fn(config, "eval")()
    assert values_in(batch, expected) == expected

    spec = dict.fromkeys(RECORDS[0], tf.TensorSpec([None], tf.string))
    spec["audio"] = tf.TensorSpec([None, 2])
    dataset = tf.data.Dataset.from_generator(lambda: RECORDS, output_signature=spec)
    (batch,) = tfseq.batches(dataset, config, "eval")
    assert values_in(batch, expected) == expected

    tfseq.export_preprocessing({"features": all_kinds(text)}, tmp_path / "export")
    batch = tf.saved_model.load(tmp_path / "export")(
        audio=[[[0.5, 1], [2, 3], [4, 5]], [[6, 7], *[[np.nan] * 2] * 2]],
        words=["a b", "c"],
        factor=["v n", "v"],
        others=[["a b", "c"], ["b", ""]],
    )
    assert values_in(batch, BATCH) == BATCH


@pytest.mark.slow
def test_check_and_fit_take_every_kind(text, tmp_path, capsys):
    corpus = {"path": support.write_lines(tmp_path / "a.jsonl", map(json.dumps, RECORDS))}
    config = support.config_of(all_kinds(text), corpus, ["train"])
    (tmp_path / "config.yaml").write_text(yaml.safe_dump(config))
    assert cli.run(["check", f"--config={tmp_path}/config.yaml", "--json=-"]) == 0
    features = json.loads(capsys.readouterr().out)["splits"]["train"]["features"]
    assert [features[name]["lengths"]["longest"] for name in ("audio", "others")] == [3, 3]

    audio = keras.Input([None, 2], name="audio")
    layer = keras.layers.Dense(2, "sigmoid", kernel_initializer="zeros")
    model = keras.Model(audio, layer(audio[:, 0]))
    model.compile(keras.optimizers.SGD(1.0), "binary_crossentropy")
    assert tfseq.fit(model, config, verbose=0).history["loss"] == [pytest.approx(np.log(2))]
    # Half of the examples have the first class, and all the second.
    assert layer.bias.numpy().tolist() == pytest.approx([0, 0.25])


def test_inference_needs_a_factor_but_no_tags(text):
    features = {name: all_kinds(text)[name] for name in ("words", "factor")}
    with pytest.raises(tfseq.DataError, match="a list is needed"):
        rows(features, [{"words": "a", "factor": None}], "infer")
    features["factor"]["pieces"] = "first"
    assert rows(features, [{"words": "a", "factor": None}], "infer")["factor_loss_mask"] == [[0]]


def test_a_score_for_a_filter_is_not_taken_for_the_target(text):
    features = {"text": text, "score": {"type": "number"}}
    threshold = {"type": "threshold", "feature": "score", "min": 0}
    config = support.config_of(features, [{"text": "a", "score": 1}], transforms=[threshold])
    with pytest.raises(tfseq.ConfigError, match="Which feature is predicted"):
        tfseq.for_keras(tfseq.make_input_fn(config)())


def test_a_pretrained_tokenizer_samples_the_fields_of_a_template_alone(tmp_path):
    tokenizers = pytest.importorskip("tokenizers")
    reference = tokenizers.ByteLevelBPETokenizer()
    reference.train_from_iterator(support.sentences(300), 400, show_progress=False)
    reference.save(path := str(tmp_path / "tokenizer.json"))
    records = [{"a": line, "b": line[::-1]} for line in support.sentences(20, seed=3)]
    feature = {"tokenizer": {"type": "huggingface", "model": path}}
    feature |= {"template": "{a} bade kilo {b}", "train_on": "b"}
    usual, unchanged, sampled = (
        rows({"x": feature | {"sampling": each}}, records, "train")
        for each in (None, {"dropout": 0.0}, {"dropout": 0.5})
    )
    assert unchanged == usual and sum(sampled["x_length"]) > sum(usual["x_length"])
    for record, ids, mask in zip(records, sampled["x_ids"], sampled["x_loss_mask"], strict=True):
        assert reference.decode(ids) == "{a} bade kilo {b}".format(**record)
        assert reference.decode(np.compress(mask, ids).tolist()).strip() == record["b"]
        assert str(reference.encode(" bade kilo").ids)[1:-1] in str(ids)

"""Exports of configs without a task: raw columns in, the rows of `infer` out."""

import json

import keras
import numpy as np
import pytest
import sentencepiece
import tensorflow as tf
import yaml

import tfseq
from tests import support
from tests.rows.templates.conftest import PIECES
from tests.rows.templates.test_chats import CHAT
from tests.rows.templates.test_fields import ids
from tfseq import cli
from tfseq.tokenizers.sentencepiece import fast_kernel

pytestmark = pytest.mark.slow


@pytest.fixture
def text(tmp_path):
    vocabulary = support.write_lines(tmp_path / "vocab.txt", PIECES)
    return {"tokenizer": {"type": "wordpiece", "vocabulary": vocabulary}}


def test_every_kind_of_column_gives_the_rows_of_infer(text, tmp_path):
    chats = [[["user", "a b"], ["assistant", ""], ["human", "c"]], [["user", "q"]]]
    columns = {
        "chat": [[dict(zip(("role", "content"), turn, strict=True)) for turn in c] for c in chats],
        "tag": ["[CLS]", "[CLS]"],
        "pair.first": ["a b c a b", ""],
        "words": [["ab", "c"], []],
        "nested": [[[1, 2], [], [0]], [[3]]],
        "kind": ["y", "x"],
        "age": [0.5, 2.0],
    }
    records = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    path = support.write_lines(tmp_path / "a.jsonl", map(json.dumps, records))
    prompt = {"template": "{tag}{pair.first}: {answer}", "train_on": "answer", "max_length": 5}
    config = {
        "features": {
            "chat": {**text, **CHAT, "infer_padding": "left"},
            "prompt": {**text, **prompt, "eos": True},
            "words": {**text, "bos": True, "pad_to": 6},
            "tags": {"type": "tags", "of": "words"},
            "nested": {"type": "ids", "rank": 2},
            "kind": {"type": "label", "names": ["x", "y"]},
            "age": {"type": "number"},
        },
        "data": {"infer": {"path": path, "constants": {"tag": "[CLS]"}}},
        "batching": {"method": "sorted"},
    }
    features = [name for name in config["features"] if name != "tags"]
    tfseq.export_preprocessing(config, tmp_path / "export", features=features)
    loaded = tf.saved_model.load(tmp_path / "export")
    request = {
        "chat": [chats[0], [*chats[1], ["", ""], ["", ""]]],
        "pair_first": columns["pair.first"],
        "words": ["ab c", ""],
        "nested": [[[1, 2], [-1, -1], [0, -1]], [[3, -1], [-1, -1], [-1, -1]]],
        **{name: columns[name] for name in ("kind", "age")},
    }
    found = loaded(**request)

    (batch,) = support.as_numpy(tfseq.make_input_fn(config, "infer")())
    of_update = {key for key in batch if "update" in key} | {"position", "corpus"}
    assert found.keys() == batch.keys() - of_update
    for key, value in found.items():
        np.testing.assert_array_equal(value.numpy()[batch["index"]], batch[key], key, strict=True)
    alone = loaded.signatures["prompt"](pair_first=tf.constant(["b"]))
    assert alone["prompt_ids"].numpy().tolist() == [ids("[CLS] b :")]


def test_the_command_leaves_a_choice_of_constants_to_the_request(text, tmp_path):
    corpora = [{"path": "absent.jsonl", "constants": {"tag": tag}} for tag in ("[CLS]", "[MASK]")]
    features = {"input": {**text, "template": "{tag} {text}"}, "label": {"type": "label"}}
    path = tmp_path / "config.yaml"
    path.write_text(yaml.safe_dump({"features": features, "data": {"train": corpora}}))
    flags = [f"--config={path}", f"--output={tmp_path / 'export'}"]
    assert cli.run(["export", "--preprocessing_only", *flags]) == 0

    loaded = tf.saved_model.load(tmp_path / "export")
    found = loaded(text=["a", "b"], tag=["[MASK]", "[CLS]"])["input_ids"]
    assert found.numpy().tolist() == [ids("[MASK] a"), ids("[CLS] b")]
    assert loaded(text=tf.zeros([0], tf.string), tag=tf.zeros([0], tf.string))["index"].shape == [0]
    with pytest.raises(tf.errors.InvalidArgumentError, match="SEP.* for tag, which no corpus"):
        loaded(text=["a"], tag=["[SEP]"])


def test_a_model_is_joined_to_stacked_windows_and_loads_as_servers_do(text, tmp_path):
    windows = {"length": 4, "overlap": 1, "layout": "stacked"}
    model = keras.Sequential([keras.layers.Embedding(len(PIECES), 2), keras.layers.Dropout(0.5)])
    expected = model(np.array([[ids("a b c q"), ids("q u z [PAD]")]]))
    tfseq.export_preprocessing(
        {"features": {"text": text}, "windows": windows},
        tmp_path / "export",
        then=lambda batch: {"states": model(batch["text_ids"])},
    )
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        graph = tf.compat.v1.saved_model.load(session, ["serve"], str(tmp_path / "export"))
        signature = graph.signature_def["serving_default"]
        feed = {signature.inputs["text"].name: ["a b c q u z"]}
        np.testing.assert_array_equal(session.run(signature.outputs["states"].name, feed), expected)


def test_faults_are_named_and_write_nothing(text, tmp_path):
    config, folder = {"features": {"text": text}}, tmp_path / "export"
    with pytest.raises(tfseq.ConfigError, match="Did you mean 'text'"):
        tfseq.export_preprocessing(config, folder, features=["txt"])
    with pytest.raises(tfseq.ConfigError, match="Return a dict of tensors"):
        tfseq.export_preprocessing(config, folder, then=lambda batch: batch["text_ids"])
    with pytest.raises(tfseq.ConfigError, match="calls Python, which an export cannot hold"):
        tfseq.export_preprocessing(
            config, folder, then=lambda x: {"a": tf.numpy_function(abs, [x["text_ids"]], tf.int32)}
        )
    assert not folder.exists()


def test_an_export_never_gives_the_fast_kernel_more_than_old_servers_count(small_model, tmp_path):
    text = {"tokenizer": {"type": "sentencepiece", "model": small_model}}
    tfseq.export_preprocessing({"features": {"text": text}}, tmp_path / "export")
    assert fast_kernel._STAND_IN.encode() in (tmp_path / "export" / "saved_model.pb").read_bytes()
    long = support.sentences(3000)
    batch = tf.saved_model.load(tmp_path / "export")(long)
    found = tf.RaggedTensor.from_tensor(batch["text_ids"], batch["text_length"]).to_list()
    assert found == sentencepiece.SentencePieceProcessor(small_model).encode(long)


def test_a_translator_takes_language_tags_from_training_to_export(settings, corpus, tmp_path):
    config = settings(training={"updates": 2}, decoding={"beam_size": 1})
    config["features"]["source"]["template"] = "{tag} {line}"
    files = {"line": corpus["files"]["source"], "target": corpus["files"]["target"]}
    config["data"] = {"train": [{"files": files, "constants": {"tag": t}} for t in ("<s>", "ba")]}
    tfseq.Trainer(config, tmp_path / "model").run()
    lines, model = ["ko ba", "mu"], f"--model_dir={tmp_path / 'model'}"
    predict = ["predict", model, f"--input={support.write_lines(tmp_path / 'in', lines)}"]
    assert cli.run(predict) == 1
    chosen = "--set=data.infer.constants.tag=<s>"
    assert cli.run([*predict, chosen, f"--output={tmp_path / 'out'}"]) == 0

    assert cli.run(["export", model, f"--output={tmp_path / 'export'}"]) == 0
    found = tf.saved_model.load(tmp_path / "export")(text=lines, tag=["<s>"] * 2)["translation"]
    assert [line.decode() for line in found.numpy()] == support.read_lines(tmp_path / "out")

    tfseq.export_preprocessing(config, tmp_path / "ids")
    tokenizer = tfseq.load_tokenizer(config["features"]["source"]["tokenizer"])
    found = tf.saved_model.load(tmp_path / "ids")(text=["ko"], tag=["ba"])["ids"]
    assert found.numpy().tolist() == tokenizer.encode(["ba ko"]).to_list()

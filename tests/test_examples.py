"""The tasks in examples/, on the configs that are shipped for them."""

import contextlib
import csv
import io
import itertools
import json
import pathlib
import runpy
import shutil
import subprocess
import sys

import pytest

import tfseq
from examples.language_model import LanguageModel
from tests import support
from tfseq import cli

pytestmark = pytest.mark.slow

ROOT = pathlib.Path(__file__).parents[1]
IN_A_FRESH_PROCESS = """
import json, sys
sys.modules["tfseq"] = None
import tensorflow as tf, tensorflow_text

with tf.Graph().as_default(), tf.compat.v1.Session() as session:
    graph = tf.compat.v1.saved_model.load(session, ["serve"], "export")
    signature = graph.signature_def["serving_default"]
    outputs = {key: each.name for key, each in signature.outputs.items()}
    found = session.run(outputs, {signature.inputs["text"].name: sys.argv[1:]})
print(json.dumps(found, default=lambda x: x.decode() if isinstance(x, bytes) else x.tolist()))
"""


@pytest.fixture
def checkout(tmp_path, small_model):
    for name in ("reviews", "documents"):
        (tmp_path / "data" / name).mkdir(parents=True)
        shutil.copy(small_model, tmp_path / "data" / name / "sp.model")
    shutil.copytree(ROOT / "configs", tmp_path / "configs")
    return tmp_path


@pytest.mark.parametrize("path", sorted(ROOT.glob("configs/*.yaml")), ids=lambda path: path.stem)
def test_a_shipped_config_loads_before_its_files_exist(path):
    if path.stem == "tagger":
        pytest.importorskip("keras_hub")
    assert tfseq.load_config(path).split("train").corpora


def through_the_commands(name, folder, texts, *settings):
    """Trains, scores, predicts and exports. Returns the scores and the predictions."""

    def run(command, *flags):
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            assert cli.run([command, f"--model_dir={folder / name}", *flags]) == 0
        return printed.getvalue()

    config = f"--config={folder / 'configs' / name}.yaml"
    run("train", config, *(f"--set={each}" for each in settings))
    lines, found = support.write_lines(folder / "lines", texts), folder / "found"
    run("predict", f"--input={lines}", f"--output={found}")
    run("export", f"--output={folder / 'export'}")
    return json.loads(run("evaluate")), list(map(json.loads, support.read_lines(found)))


def served(folder, texts):
    """By the loader that servers use, in a process that cannot import tfseq."""
    program = [sys.executable, "-c", IN_A_FRESH_PROCESS, *texts]
    return json.loads(subprocess.check_output(program, cwd=folder))


def test_the_classifier_learns_a_telling_word(checkout):
    for seed, name in enumerate(("train", "dev")):
        with (checkout / "data" / "reviews" / f"{name}.csv").open("w", newline="") as file:
            rows = [
                (f'{line}, "{word} {word}"', label)
                for line in support.sentences(200, seed, longest=4)
                for word, label in (("ba", "negative"), ("ko", "positive"))
            ]
            csv.writer(file).writerows([("sentence", "sentiment"), *rows])
    texts = ["mu ko ko", "ba ba", ""]
    scores, found = through_the_commands("classifier", checkout, texts, "training.epochs=5")
    assert scores["accuracy"] > 0.9
    assert [each["label"] for each in found[:2]] == ["positive", "negative"]
    exported = served(checkout, texts)
    assert exported["label"] == [each["label"] for each in found]
    assert exported["probability"] == pytest.approx([each["probability"] for each in found])


def test_the_language_model_learns_and_scores_alike_packed_or_not(checkout):
    lines = [*support.sentences(400), "ba " * 600]
    for name, texts in {"train-0": lines[::2], "train-1": lines[1::2], "dev": lines[-9:]}.items():
        records = [json.dumps({"text": line}) for line in texts]
        support.write_lines(checkout / "data" / "documents" / f"{name}.jsonl", records)
    texts = lines[-9:]
    scores, found = through_the_commands("language_model", checkout, texts, "training.updates=20")
    assert scores["perplexity"] < 100 and len(found) == 9
    logs, tokens = (sum((x[key] for x in found), []) for key in ("log_probability", "tokens"))
    assert -sum(logs) / sum(tokens) == pytest.approx(scores["loss"], abs=1e-3)
    exported = served(checkout, texts)
    assert exported["log_probability"] == pytest.approx(logs, rel=1e-4)
    assert exported["index"] == [*range(8), 8, 8, 8]


def test_the_tagger_fine_tunes_an_encoder_and_tags_each_word(checkout):
    keras_hub = pytest.importorskip("keras_hub")
    keras_hub.models.DistilBertBackbone(9, 1, 2, 16, 16).save_to_preset(str(checkout / "encoder"))
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "an", "##na", "lee", "sees", "rome"]
    vocabulary = support.write_lines(checkout / "vocab.txt", pieces)
    phrases = ["anna\tB-person\nlee\tI-person", "sees\tO", "rome\tB-location"]
    sentences = ["\n".join([*each, ""]) for each in itertools.product(phrases, repeat=3)]
    (checkout / "data" / "wnut17").mkdir()
    for name in ("wnut17train", "emerging.dev"):
        support.write_lines(checkout / "data" / "wnut17" / f"{name}.conll", sentences)
    texts = ["anna lee \u200b sees rome", "", "rome"]
    scores, found = through_the_commands(
        "tagger",
        checkout,
        texts,
        f"features.text.tokenizer={{type: wordpiece, vocabulary: '{vocabulary}'}}",
        f"model.encoder={checkout / 'encoder'}",
        "training={updates: 60, learning_rate: 0.02, warmup_updates: 0, schedule: constant}",
    )
    expected = [["B-person", "I-person", "O", "O", "B-location"], [], ["B-location"]]
    assert scores["f1"] == 100 and [each["tags"] for each in found] == expected
    exported = served(checkout, texts)
    # The third word has no piece.
    assert exported["words"][0] == [0, 1, 3, 4]
    assert exported["tags"][0] == [expected[0][each] for each in exported["words"][0]]


def example_with_stand_in(name, backbone, folder):
    """An example's `main`, with a tiny model and a tokenizer of a few words in place of its own."""
    tokenizers = pytest.importorskip("tokenizers")
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "question", "answer", ":", "card", "cash", "?"]
    tokenizer = tokenizers.BertWordPieceTokenizer({word: at for at, word in enumerate(words)})
    backbone.save_to_preset(str(folder))
    tokenizer.save(str(folder / "tokenizer.json"))
    main = runpy.run_path(ROOT / "examples" / name)["main"]
    main.__globals__["MODEL"] = str(folder)
    return main


def test_the_classifier_of_keras_hub_learns_a_telling_word(tmp_path):
    backbone = pytest.importorskip("keras_hub").models.DistilBertBackbone(10, 1, 2, 64, 16, 0.0)
    main = example_with_stand_in("distilbert.py", backbone, tmp_path)
    rows = ["text,category", *["card ?,card", "cash ?,cash", "answer ?,other"] * 1000]
    path = support.write_lines(tmp_path / "a.csv", rows)
    assert main(path, path) == 1


def test_gpt2_learns_an_answer(tmp_path):
    backbone = pytest.importorskip("keras_hub").models.GPT2Backbone(10, 1, 2, 64, 16, 0.0)
    main = example_with_stand_in("fine_tune_gpt2.py", backbone, tmp_path)
    records = [json.dumps({"question": "card ?", "answer": "cash"})] * 2000
    before, after = main(support.write_lines(tmp_path / "a.jsonl", records), updates=30, held_out=1)
    assert after < before - 0.3


def test_the_jax_loop_goes_on_from_its_checkpoint(tmp_path, small_model):
    pytest.importorskip("jax")
    main = runpy.run_path(ROOT / "examples" / "jax_loop.py")["main"]
    text = support.write_lines(tmp_path / "text", support.sentences(300))
    whole = main(text, small_model, tmp_path / "whole", updates=6)
    parts = [main(text, small_model, tmp_path / "parts", updates=3) for _ in range(2)]
    assert whole == parts[0] + parts[1] and whole[-1] < whole[0]


def test_the_language_model_trains_on_the_answers_of_a_chat_alone(small_model):
    roles = {"user": "ba {content}</s>", "assistant": "bo {content}</s>"}
    text = {"tokenizer": {"type": "sentencepiece", "model": small_model}, "max_length": 64}
    chat = [{"role": role, "content": "ko mi"} for role in roles]
    features = {"text": text | {"template": roles, "train_on": "assistant"}}
    config = support.config_of(features, [{"text": chat}] * 2, batching={"method": "packed"})
    batch = next(iter(tfseq.make_input_fn(config)()))
    task = LanguageModel(tfseq.load_config(config))
    task.model = task.build_model()
    total, count = task.loss(batch, training=False)
    inputs = (batch[f"text_{key}"] for key in ("ids", "segment_ids", "positions"))
    trained = task.token_losses(*inputs)[batch["text_loss_mask"] > 0].numpy()
    assert count.numpy() == len(trained) < batch["text_update_tokens"]
    assert total.numpy() == pytest.approx(trained.sum(), 1e-5)

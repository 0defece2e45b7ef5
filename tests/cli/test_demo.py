"""One short demo run, and evaluate, predict and export on the model that it leaves."""

import io
import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
import sacrebleu
import sentencepiece
import yaml

from tests import support
from tests.training import runs
from tfseq import cli
from tfseq.cli.demo import starter
from tfseq.training import checkpoints, model_dir, weights

pytestmark = pytest.mark.slow

LINES = [
    "Heute hat die kleine Maus hinter dem Turm zwei Bücher gefunden.",
    "",
    "Der Hund sieht die Katze.",
    " \t",
    "Das Kind\x85 malt ☃ <s> ein\u2028Bild.",
    "Die Frauen können den Brief holen, weil ein Koch die Lampe trägt.",
    "Hund " * 200,
]
IN_A_FRESH_PROCESS = """
import json, sys
sys.modules["tfseq"] = None
import tensorflow as tf, tensorflow_text

def both_loaders(folder, signature, lines):
    eager = tf.saved_model.load(folder).signatures[signature](text=tf.constant(lines, tf.string))
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        found = tf.compat.v1.saved_model.load(session, ["serve"], folder).signature_def[signature]
        outputs = {key: each.name for key, each in found.outputs.items()}
        served = session.run(outputs, {found.inputs["text"].name: lines})
    return [{key: each.numpy() for key, each in eager.items()}, served]

lines = json.load(sys.stdin)
model = tf.saved_model.load("export")
results = {
    "translations": both_loaders("export", "serving_default", lines),
    "alone": [model([line])["translation"][0].numpy() for line in lines],
    "none": model(tf.constant([], tf.string))["translation"].numpy(),
    "source": both_loaders("preprocessing", "serving_default", lines),
    "target": both_loaders("preprocessing", "target", lines),
}
print(json.dumps(results, default=lambda x: x.decode() if isinstance(x, bytes) else x.tolist()))
"""


def tfseq(*arguments):
    return cli.run([str(each) for each in arguments])


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(starter, "_LINES", {"test": 20, "dev": 5, "train": 3000})
        patch.setattr(starter, "_CONFIG", starter._CONFIG.replace("layers: 2", "layers: 1"))
        assert tfseq("demo", "--directory", folder, "--updates", 200) == 0
    return folder


@pytest.fixture(scope="module")
def moved(demo, tmp_path_factory):
    """The model alone, in another place, with its corpus and vocabulary gone."""
    model = shutil.copytree(demo / "model", tmp_path_factory.mktemp("moved") / "model")
    config = model / "resolved_config.yaml"
    config.write_text(config.read_text().replace(str(demo), str(demo / "gone")))
    return model


@pytest.fixture(scope="module")
def predictions(moved):
    source, output = support.write_lines(moved.parent / "in", LINES), moved.parent / "out"
    assert tfseq("predict", "--model_dir", moved, "--input", source, "--output", output) == 0
    return support.read_lines(output)


def test_predict_writes_a_line_for_each_line_and_blank_for_blank(predictions):
    assert [bool(line) for line in predictions] == [bool(line.strip()) for line in LINES]
    assert len(set(predictions)) == 6


@pytest.mark.parametrize("lines", [LINES[2::-1], []])
def test_predict_reads_a_pipe_as_windows_writes_it(moved, predictions, monkeypatch, capfd, lines):
    content = "\r\n".join(lines).encode("utf-8-sig")
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
    assert tfseq("predict", "--model_dir", moved, "--input", "-") == 0
    assert capfd.readouterr().out == "".join(f"{predictions[LINES.index(x)]}\n" for x in lines)


def test_bad_input_leaves_the_output_as_it_was(moved, tmp_path, capfd):
    source, output = tmp_path / "in", tmp_path / "out"
    source.write_bytes(b"gut\nsch\xf6n\n")
    output.write_text("precious")
    assert tfseq("predict", "--model_dir", moved, "--input", source, "--output", output) == 1
    assert f"{source}:2" in capfd.readouterr().err
    assert output.read_text() == "precious" and sorted(os.listdir(tmp_path)) == ["in", "out"]


@pytest.mark.core
def test_evaluate_gives_sacrebleus_score_of_what_predict_writes(demo, tmp_path, capfd):
    model, output = ["--model_dir", demo / "model"], tmp_path / "out"
    files = ["--input", demo / "test.de", "--reference", demo / "test.en", "--output", output]
    assert tfseq("evaluate", *model, *files, "--bleu_tokenize", "none") == 0
    bleu, lines = json.loads(capfd.readouterr().out)["bleu"], support.read_lines(output)
    expected = sacrebleu.corpus_bleu(lines, [support.read_lines(demo / "test.en")], tokenize="none")
    assert bleu == pytest.approx(expected.score, abs=1e-3) and bleu > 2
    assert tfseq("predict", *model) == 0
    assert capfd.readouterr().out == output.read_text()


@pytest.mark.core
def test_exports_work_alone_in_both_loaders_and_agree_with_predict(demo, predictions, tmp_path):
    copy = tmp_path / "sources"
    copy.mkdir()
    for name in ("config.yaml", "sp.model"):
        shutil.copy(demo / name, copy)
    flags = ["--config", copy / "config.yaml", "--output", copy / "preprocessing"]
    assert tfseq("export", "--preprocessing_only", *flags) == 0
    shutil.move(copy / "preprocessing", tmp_path)
    shutil.rmtree(copy)
    shutil.copytree(demo / "export", tmp_path / "export")
    hidden = demo.rename(demo.with_name("hidden"))
    try:
        process = subprocess.run(
            [sys.executable, "-c", IN_A_FRESH_PROCESS],
            input=json.dumps(LINES),
            cwd=tmp_path,
            capture_output=True,
            text=True,
        )
    finally:
        hidden.rename(demo)
    assert process.returncode == 0 and "custom gradients" not in process.stderr, process.stderr
    found = json.loads(process.stdout)
    assert found["translations"] == [{"translation": predictions}] * 2
    assert found["alone"] == predictions and found["none"] == []
    reference = sentencepiece.SentencePieceProcessor(str(demo / "sp.model"))
    for name, ending in (("source", []), ("target", [reference.eos_id()])):
        lines = [line if line.strip() else "" for line in LINES]
        expected = [(ids + ending)[:128] for ids in reference.encode(lines)]
        for each in found[name]:
            assert [ids[:n] for ids, n in zip(each["ids"], each["length"], strict=True)] == expected


def test_a_second_run_keeps_edits_and_can_be_averaged(demo, tmp_path, capfd, monkeypatch):
    for command in ("evaluate", "export"):  # The first run has done these.
        monkeypatch.setattr(f"tfseq.cli.{command}.run", lambda flags: 0)
    folder = shutil.copytree(demo, tmp_path / "demo")
    edited = yaml.safe_dump(yaml.safe_load((folder / "config.yaml").read_text()) | {"decoding": {}})
    (folder / "config.yaml").write_text(edited)
    assert tfseq("demo", "--directory", folder, "--updates", 201) == 0
    assert (folder / "config.yaml").read_text() == edited
    printed = capfd.readouterr()
    assert "resuming after update 200" in printed.err and printed.out.count("  model:") == 5

    model = str(folder / "model")
    task = model_dir.load_trained(model, model_dir.read_config(model), average=2)
    first, second = map(runs.tensors, checkpoints.complete(model))
    for name, variable in weights.model_variables(task).items():
        np.testing.assert_allclose(variable, (first[name] + second[name]) / 2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("demo --directory {}/model", "is not empty, and is no demo's"),
        ("export --model_dir {0}/model --output {0}", "something other than a SavedModel"),
        ("export --output {}/new", "Give --model_dir"),
        ("predict --model_dir {}", "holds no model"),
        ("predict --model_dir {0} --config {0}/config.yaml", "has no checkpoint"),
        ("predict --model_dir {0}/model --output {0}", "it is a folder"),
        ("predict --model_dir {0}/model --output {0}/test.de/out", "Cannot write"),
        ("evaluate --model_dir {}/model --average 3", "Cannot average 3 checkpoints"),
        ("evaluate --model_dir {0}/model --input {0}/test.de", "--input needs --reference"),
    ],
)
def test_mistakes_are_explained(demo, capfd, arguments, message):
    assert tfseq(*(each.format(demo) for each in arguments.split())) == 1
    assert message in capfd.readouterr().err

"""What users stored with format version 1 must go on working. Never regenerate stored/v1."""

import json
import pathlib
import shutil

import numpy as np
import pytest
import tensorflow as tf
import yaml

import tfseq
from tests import support
from tests.training import runs
from tfseq import cli
from tfseq.training.loop import Trainer

STORED = pathlib.Path(__file__).parent / "v1"


@pytest.mark.parametrize("method", ["buckets", "sorted", "packed"])
def test_a_position_still_leads_to_the_same_update(method, monkeypatch):
    monkeypatch.chdir(STORED)
    stored = json.loads((STORED / "positions.json").read_text())[method]
    config = yaml.safe_load((STORED / "config.yaml").read_text())
    config["batching"]["method"] = method
    dataset = tfseq.make_input_fn(config, start=stored["position"])()
    assert support.indices(support.as_numpy(dataset.take(1))) == stored["next"]


def test_a_checkpoint_still_resumes_whole(tmp_path):
    folder = shutil.copytree(STORED, tmp_path / "model")
    run = Trainer(tfseq.load_config(folder / "config.yaml"), str(folder))
    saved = runs.tensors(folder / "checkpoints" / "update-00000002")
    assert saved.keys() == run.updater.variables.keys()
    for name, variable in run.updater.variables.items():
        np.testing.assert_array_equal(variable, saved[name])
    assert next(iter(run.input_fn()))["position"][:3].numpy().tolist() == [0, 0, 3]


@pytest.mark.slow
def test_a_checkpoint_goes_on_to_the_weights_that_the_release_reached(tmp_path):
    folder = shutil.copytree(STORED, tmp_path / "run")
    arguments = [f"--config={folder / 'config.yaml'}", f"--model_dir={folder}", "--updates=30"]
    assert cli.run(["train", *arguments]) == 0
    # Other processors round otherwise. The weights themselves have moved by 4e-4.
    assert runs.largest_difference(folder, STORED / "model") < 2e-6


def test_a_model_folder_and_its_export_still_translate_alike(tmp_path):
    expected = json.loads((STORED / "translations.json").read_text())
    exported = tf.saved_model.load(str(STORED / "export"))
    assert [each.decode() for each in exported(list(expected))["translation"].numpy()] == [
        *expected.values()
    ]
    lines, output = support.write_lines(tmp_path / "lines", expected), tmp_path / "found"
    arguments = [f"--model_dir={STORED / 'model'}", f"--input={lines}", f"--output={output}"]
    assert cli.run(["predict", *arguments, "--beam_size=2"]) == 0
    assert support.read_lines(output) == [*expected.values()]

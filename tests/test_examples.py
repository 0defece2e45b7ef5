"""The programs in examples/, on the configs that are shipped for them."""

import csv
import json
import pathlib
import runpy
import shutil

import numpy as np
import pytest

import tfseq
from tests import support

pytestmark = pytest.mark.slow

ROOT = pathlib.Path(__file__).parents[1]


@pytest.fixture
def checkout(tmp_path, small_model):
    for name in ("reviews", "documents"):
        (tmp_path / "data" / name).mkdir(parents=True)
        shutil.copy(small_model, tmp_path / "data" / name / "sp.model")
    shutil.copytree(ROOT / "configs", tmp_path / "configs")
    return tmp_path


@pytest.mark.parametrize("path", sorted(ROOT.glob("configs/*.yaml")), ids=lambda path: path.stem)
def test_a_shipped_config_loads_before_its_files_exist(path):
    assert tfseq.load_config(path).split("train").corpora


def test_the_classifier_learns_a_telling_word(checkout):
    for seed, name in enumerate(("train", "dev")):
        with (checkout / "data" / "reviews" / f"{name}.csv").open("w", newline="") as file:
            rows = [
                (f'{line}, "{word} {word}"', label)
                for line in support.sentences(200, seed, longest=4)
                for word, label in (("ba", "negative"), ("ko", "positive"))
            ]
            csv.writer(file).writerows([("sentence", "sentiment"), *rows])
    example = runpy.run_path(ROOT / "examples" / "classifier.py")
    assert example["main"](checkout / "configs" / "classifier.yaml") > 0.9


def test_the_language_model_learns_and_never_looks_across_documents(checkout):
    lines = [*support.sentences(400), "ba " * 600]
    for shard in (0, 1):
        records = [json.dumps({"text": line}) for line in lines[shard::2]]
        support.write_lines(checkout / "data" / "documents" / f"{shard}.jsonl", records)
    example = runpy.run_path(ROOT / "examples" / "language_model.py")
    model, losses = example["main"](checkout / "configs" / "language_model.yaml", updates=15)
    assert losses[-1] < losses[0] - 0.2

    packed = model(*np.int32([[[5, 6, 7, 8, 9]], [[1, 1, 2, 2, 2]], [[0, 1, 0, 1, 2]]]))
    alone = model(*np.int32([[[7, 8, 4]], [[1, 1, 1]], [[0, 1, 2]]]))
    np.testing.assert_allclose(packed[:, 2:], alone, atol=1e-5)


def test_distilbert_takes_a_few_steps(tmp_path):
    pytest.importorskip("keras_hub")
    example = runpy.run_path(ROOT / "examples" / "distilbert.py")
    try:
        tfseq.load_tokenizer({"type": "huggingface", "model": example["MODEL"]})
    except tfseq.VocabularyError as error:
        pytest.skip(str(error))
    rows = ["text,category", "Where is my card?,card", "Where is my card?,cash"]
    path = support.write_lines(tmp_path / "a.csv", rows)
    # One text with both labels: whatever the model has learned, it gets exactly one right.
    assert example["main"](path, path, steps=2) == 0.5

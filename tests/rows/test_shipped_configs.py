import json
import pathlib
import shutil

import pytest

import tfseq
from tests import questions, support

CONFIGS = pathlib.Path(__file__).parents[2] / "configs"
RECORDS = [
    questions.record("short", "ba ke?", "Bake di lo", "di"),
    questions.record("long", "ba ke?", "ba " * 500 + "ke", "ke"),
]


@pytest.fixture
def configs(tmp_path):
    data = tmp_path / "data" / "squad"
    data.mkdir(parents=True)
    support.write_lines(data / "vocab.txt", questions.TOKENS)
    (data / "train.json").write_text(json.dumps(questions.as_squad(RECORDS)))
    concept = {"question": [[], [4, 8], []], "context": [{"start": 0, "end": 4, "value": [9] * 25}]}
    side = [{"id": each["id"], "concept": concept} for each in RECORDS]
    questions.write_jsonl(data / "train.concepts.jsonl", side)
    return shutil.copytree(CONFIGS, tmp_path / "configs")


def test_plain_squad(configs):
    (batch,) = tfseq.make_input_fn(configs / "squad.yaml", epochs=1)().as_numpy_iterator()
    assert batch["input_ids"].shape == (3, 384)
    assert batch["start_positions"].tolist() == [7, 5 + 500 - (378 - 128), 0]


def test_concept_ids(configs, caplog):
    (batch,) = tfseq.make_input_fn(configs / "squad_concepts.yaml", epochs=1)().as_numpy_iterator()
    assert batch["input_ids"].shape == batch["concept_counts"].shape == (2, 2, 384)
    assert batch["concept_ids"].shape == (2, 2, 384, 20)
    assert batch["window_mask"].tolist() == [[True, False], [True, True]]
    assert batch["concept_counts"][0, 0, :8].tolist() == [0, 0, 2, 0, 0, 20, 20, 0]
    assert "2 concept capped" in caplog.text

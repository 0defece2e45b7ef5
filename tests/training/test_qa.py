import json

import numpy as np
import pytest
import tensorflow as tf

import tfseq
import tfseq.cli
from tests import questions
from tfseq.training import model_dir
from tfseq.training.tasks import make_task

pytestmark = pytest.mark.slow

RECORDS = questions.synthetic(24, longest=20, answer_words=2)
TEXTS = {side: [each[side] for each in RECORDS] for side in ("question", "context")}
MODEL = {"layers": 1, "width": 32, "feed_forward": 64, "heads": 2, "dropout": 0}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Holds a model that was trained on stacked windows, its predictions and its export."""
    folder = tmp_path_factory.mktemp("qa")
    config = questions.config(folder, RECORDS, windows={"layout": "stacked"}, max_tokens=2048)
    config["training"] = {"updates": 100, "learning_rate": 0.02, "warmup_updates": 20}
    config |= {"model": MODEL, "data": {"train": config["data"]["train"]}}
    (folder / "config.yaml").write_text(json.dumps(config))
    run(folder, "train", f"--config={folder}/config.yaml")
    run(folder, "predict", f"--input={folder}/questions.jsonl", f"--output={folder}/found.json")
    run(folder, "export", f"--output={folder}/export")
    return folder


def run(folder, command, *flags):
    tfseq.cli.run([command, f"--model_dir={folder}/model", *flags])


def predictions(folder):
    return json.loads((folder / "found.json").read_bytes())


def test_the_model_fits_its_questions(folder, capsys):
    (folder / "dev.json").write_text(json.dumps(questions.as_squad(RECORDS)))
    run(folder, "evaluate", f"--input={folder}/dev.json")
    scores = json.loads(capsys.readouterr().out)
    assert scores["f1"] > 90 and scores["no_answer_f1"] > 70
    found = predictions(folder)
    assert list(found) == [each["id"] for each in RECORDS]
    assert sum([found[each["id"]]] == (each["answers"]["text"] or [""]) for each in RECORDS) > 20


def test_a_misplaced_answer_is_scored_but_adds_nothing_to_the_loss(folder, capsys):
    wrong = RECORDS[0] | {"answers": RECORDS[0]["answers"] | {"answer_start": [999]}}
    scores = []
    for records in (RECORDS, RECORDS[1:], [wrong, *RECORDS[1:]]):
        run(folder, "evaluate", f"--input={questions.write_jsonl(folder / 'some.json', records)}")
        scores.append(json.loads(capsys.readouterr().out))
    assert scores[2] == scores[0] | {"loss": pytest.approx(scores[1]["loss"], abs=2e-4)}


def test_the_export_answers_as_predict_does(folder):
    answer = tf.saved_model.load(str(folder / "export"))
    found = answer(**TEXTS)
    assert [each.decode() for each in found["answer"].numpy()] == list(predictions(folder).values())
    odd = answer(question=["", "ba?", "ba?"], context=["ba", "", b"\x80\x80\x80 \xff ba"])
    assert odd["answer"][1] == ""
    assert answer(*[tf.zeros([0], tf.string)] * 2)["answer"].shape == [0]


def test_the_export_loads_as_a_server_loads_it(folder):
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        graph = tf.compat.v1.saved_model.load(session, ["serve"], str(folder / "export"))
        signature = graph.signature_def["serving_default"]
        feeds = {signature.inputs[side].name: texts for side, texts in TEXTS.items()}
        found = session.run(signature.outputs["answer"].name, feeds)
    assert [each.decode() for each in found] == list(predictions(folder).values())


def test_padding_and_fillers_add_nothing_to_the_loss(folder):
    task = make_task(model_dir.read_config(f"{folder}/model"))
    ids = np.random.default_rng(0).integers(5, 99, (2, 2, 6), dtype=np.int32)
    mask = np.int32(np.arange(6) < [[[4], [0]], [[0], [0]]])
    padded = {"input_ids": ids, "token_type_ids": ids % 2, "attention_mask": mask}
    labels = dict.fromkeys(["start_positions", "end_positions"], np.int32([[2, 0], [0, 0]]))
    stacked = {**padded, **labels, "window_mask": mask.any(2), "weight": np.float32([1, 0])}
    alone = {key: value[0, :1, :4] for key, value in padded.items()}
    alone |= {key: value[0, :1] for key, value in labels.items()} | {"weight": np.float32([1])}
    found, expected = (
        task.loss(tf.nest.map_structure(tf.constant, batch), training=True)
        for batch in (stacked, alone)
    )
    np.testing.assert_allclose(found, expected, rtol=1e-5)
    assert found[1] == 1


@pytest.mark.parametrize(
    ("records", "message"),
    [
        ([{"id": "q", "question": "ba?", "context": "ba"}], "'q': it has no \"answers\""),
        (RECORDS[:1] * 2, "'q0': 2 questions have this id"),
        ([], "no questions"),
    ],
)
def test_data_that_cannot_be_scored_is_refused(tmp_path, records, message):
    config = tfseq.load_config({**questions.config(tmp_path, records), "model": MODEL})
    with pytest.raises(tfseq.DataError, match=message):
        make_task(config).evaluate(tfseq.make_input_fn(config, "eval"))

"""What users stored with commit d7cd784 must go on working. Never regenerate stored/v2."""

import json
import shutil

import numpy as np
import pytest
import tensorflow as tf

import tfseq
from tests import support
from tests.stored import epochs, epochs_v2
from tests.stored.epochs_v2 import STORED

PINNED = json.loads(epochs_v2.DIGESTS.read_text())
# Their rows have other ids now, but the same lengths, so their updates hold the same examples.
SAME_PLAN = ["truncated_target", "truncated_answer"]
OTHER_PLAN = [
    "split_with_ends",
    "split_answer",
    "truncated_chat",
    "doubled_marks",
    "words_of_chats",
    "duplicates_by_language",
    "nested_ids",
    "packed_fixed_shapes",
]
SAME_ROWS = [name for name in PINNED if name not in SAME_PLAN + OTHER_PLAN]


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    folder = tmp_path_factory.mktemp("epochs")
    epochs_v2.write_corpora(folder)
    return epochs_v2.cases(folder)


def is_as_released(name, config, workers):
    pinned = PINNED[name]
    found = epochs.digest(config, workers, pinned["start"], pinned["keys"])
    return found == {key: pinned[key] for key in ("batches", "sha256")}


def test_every_case_is_pinned(cases):
    assert cases.keys() == PINNED.keys()


@pytest.mark.parametrize("name", SAME_ROWS)
def test_a_released_position_leads_to_the_released_batches(name, cases):
    assert is_as_released(name, *cases[name])


@pytest.mark.parametrize("name", ["split_with_ends", "truncated_target"])
def test_the_released_rows_can_be_asked_for(name, cases):
    config, workers = cases[name]
    feature = list(config["features"])[-1]
    asked = tfseq.load_config(config, {f"features.{feature}.eos_after_cut": True})
    assert is_as_released(name, asked, workers)


@pytest.mark.parametrize("name", SAME_PLAN + OTHER_PLAN)
@pytest.mark.slow
def test_a_position_of_other_rows_skips_nothing(name, cases, caplog):
    epoch, pool, update, *_ = start = PINNED[name]["start"]
    (batch,) = tfseq.make_input_fn(cases[name][0], start=start)().take(1)
    own = batch["position"].numpy().tolist()
    assert own[:3] == [epoch, pool, update + 1 if name in SAME_PLAN else 1]
    assert ("start of its pool" in caplog.text) == (name in OTHER_PLAN)
    caplog.clear()
    tfseq.make_input_fn(cases[name][0], start=own)
    assert "goes on from" not in caplog.text


def test_a_chat_s_position_outlives_the_parts_that_were_ignored(cases, tmp_path, caplog):
    records = [{**each, "system": "ba"} for each in epochs_v2.chats(700)]
    for record in records:
        record["system"] *= record["messages"][0]["role"] != "system"
        record["messages"][-1]["weight"] = int(len(record["messages"]) < 4)
    path = support.write_lines(tmp_path / "chats.jsonl", map(json.dumps, records))
    config = tfseq.load_config(cases["chat"][0], {"data.train.path": path})
    (batch,) = tfseq.make_input_fn(config, start=PINNED["chat"]["start"])().take(1)
    assert batch["position"].numpy().tolist()[:3] == [0, 0, 1]
    assert "start of its epoch" in caplog.text


def logits_of(task, texts):
    encoder = task.encoders["text"]
    marks = [[each] * (each is not None) for each in (encoder.bos_id, encoder.eos_id)]
    ids = tf.ragged.constant(
        [marks[0] + x + marks[1] for x in encoder.tokenizer.encode(texts).to_list()]
    )
    return task.logits({"text_ids": ids.to_tensor(), "text_length": ids.row_lengths()})


def test_a_user_s_model_and_its_export_still_give_the_same_outputs():
    stored = json.loads((STORED / "logits.json").read_text())
    found = logits_of(tfseq.load_trained(STORED / "model"), stored["texts"])
    exported = tf.saved_model.load(str(STORED / "export"))(tf.constant(stored["texts"]))["logits"]
    np.testing.assert_allclose([found, exported], [stored["after_7_updates"]] * 2, atol=1e-5)


def test_a_user_s_model_goes_on_to_the_weights_that_the_release_reached(tmp_path):
    stored = json.loads((STORED / "logits.json").read_text())
    folder = shutil.copytree(STORED / "model", tmp_path / "model")
    config = tfseq.load_config(STORED / "config.yaml", {"training.updates": 20})
    tfseq.Trainer(config, str(folder)).run()
    found = logits_of(tfseq.load_trained(folder), stored["texts"])
    np.testing.assert_allclose(found, stored["after_20_updates"], atol=1e-4)
    records = support.read_lines(folder / "evaluations.jsonl")
    assert [json.loads(each)["update"] for each in records][:4] == [3, 6, 7, 9]

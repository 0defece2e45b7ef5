"""What every run may need: epochs, the best checkpoint, early stopping and a start elsewhere."""

import json
import logging

import keras
import numpy as np
import pytest

import tfseq
from tests import support
from tests.training import own_tasks, runs
from tests.training.own_tasks import Bag
from tfseq.training import checkpoints, initial
from tfseq.training.tasks import make_task

pytestmark = pytest.mark.slow


def updates_kept(folder):
    return [checkpoints.read_state(each).update for each in checkpoints.complete(str(folder))]


def test_epochs_end_a_run_and_its_cooldown_and_can_be_raised(own, tmp_path):
    config = own(epochs=1, cooldown=1.0)
    del config["training"]["updates"]
    trainer, rates = tfseq.Trainer(config, tmp_path), []
    apply = trainer.updater.apply
    trainer.updater.apply = lambda *given: rates.append(given[1]) or apply(*given)
    trainer.run()
    trainer.run()
    assert rates == pytest.approx([0.05 * (1 - done / 5) / (done + 1) ** 0.5 for done in range(5)])
    config["training"] |= {"epochs": 3, "cooldown": 0}
    tfseq.Trainer(config, tmp_path).run()
    assert updates_kept(tmp_path) == [5, 15]


def test_epochs_lift_only_a_limit_that_was_not_given(own):
    config = own(epochs=2, updates=10_000)
    assert tfseq.load_config(tfseq.load_config(config), {"seed": 2}).training.updates == 10_000
    del config["training"]["updates"]
    assert tfseq.load_config(config).training.updates > 10**9


def test_the_best_and_the_patience_survive_a_crash(own, tmp_path):
    values = {2: 1.0, 4: 3.0, 6: 3.05, 8: np.nan, 10: 2.0, 12: 9.0}
    crashes, weights = {4}, {}

    class Scripted(Bag):
        def evaluate(self, input_fn):
            update = trainer.state.update
            weights[update] = self.model.get_weights()[0]
            if update in crashes:
                crashes.clear()
                raise KeyboardInterrupt
            return {"quality": values[update]}

    best = {"best_metric": "quality", "patience": 3, "min_improvement": 0.1}
    config = own_tasks.scored(own(Scripted, updates=99, eval_every=2, keep_checkpoints=1, **best))
    trainer = tfseq.Trainer(config, tmp_path)
    with pytest.raises(KeyboardInterrupt):
        trainer.run()
    assert updates_kept(tmp_path) == [2, 4]
    for _ in range(2):
        trainer = tfseq.Trainer(config, tmp_path)
        trainer.run()
        assert updates_kept(tmp_path) == [4, 10]
    found = tfseq.load_trained(tmp_path, task=Scripted, best=True).model.get_weights()[0]
    np.testing.assert_array_equal(found, weights[4])
    lines = map(json.loads, support.read_lines(tmp_path / "evaluations.jsonl"))
    expected = [(2, 1), (4, 3), (6, 3.05), (8, None), (10, 2)]
    assert [(each["update"], each["quality"]) for each in lines] == expected


def test_named_sets_are_scored_apart_and_the_lowest_loss_is_best(own, tmp_path):
    config = own(own_tasks.Scored, eval_every=4, best_metric="first/loss")
    header, *rows = support.read_lines(config["data"]["train"]["path"])

    def corpus(file, lines, **name):
        path = support.write_lines(tmp_path / file, [header, *lines])
        return config["data"]["train"] | {"path": path, **name}

    parts = [corpus("a.csv", rows[:3]), corpus("b.csv", rows[:10], name="first")]
    config["data"]["eval"] = [*parts, corpus("c.csv", rows[3:10])]
    trainer = tfseq.Trainer(config, tmp_path / "model")
    trainer.run()
    early, late = map(json.loads, support.read_lines(tmp_path / "model" / "evaluations.jsonl"))
    assert late["loss"] == pytest.approx(late["first/loss"]) and "first/accuracy" in late
    assert late["loss"] < early["loss"] and trainer.state.best.update == 8

    config["training"]["best_metric"], config["data"]["eval"] = "accuracy", parts[1:]
    with pytest.raises(tfseq.ConfigError, match="Did you mean 'first/accuracy'"):
        tfseq.Trainer(config, tmp_path / "other")


def test_what_has_no_best_says_so(own, own_unbroken):
    with pytest.raises(tfseq.CheckpointError, match="no best checkpoint"):
        tfseq.load_trained(own_unbroken, best=True)
    for keys, message in (({}, "needs best_metric"), ({"best_metric": "loss"}, "Set eval_every")):
        with pytest.raises(tfseq.ConfigError, match=message):
            tfseq.load_config(own(patience=2, **keys))


def test_init_from_takes_the_weights_alone_and_only_once(settings, unbroken, tmp_path, caplog):
    saved = runs.tensors(checkpoints.latest(str(unbroken)))
    data = {"train": runs.write_corpus(tmp_path, seed=1)}
    config = settings(data=data, training={"init_from": unbroken, "updates": 1})
    with caplog.at_level(logging.INFO, "tfseq"):
        trainer = tfseq.Trainer(config, tmp_path / "tuned")
    for name, variable in trainer.updater.variables.items():
        np.testing.assert_array_equal(variable, saved[name] * name.startswith("model/"))
    assert "Loaded 24 of the model's 24" in caplog.text and trainer.state.update == 0
    trainer.run()
    config["training"]["init_from"] = tmp_path / "gone"
    assert tfseq.Trainer(config, tmp_path / "tuned").state.update == 1

    trainer.task.model.save_weights(tmp_path / "a.weights.h5")
    fresh = make_task(tfseq.load_config(settings()))
    initial.load_weights(fresh, str(tmp_path / "a.weights.h5"))
    np.testing.assert_equal(fresh.model.get_weights(), trainer.task.model.get_weights())
    with pytest.raises(tfseq.CheckpointError, match="model.heads is 4"):
        initial.load_weights(
            make_task(tfseq.load_config(settings(model={"heads": 4}))), str(unbroken)
        )


def test_init_from_says_what_it_left_out_and_refuses_a_mismatch(
    own, own_unbroken, tmp_path, caplog
):
    def built(*layers):
        task = make_task(tfseq.load_config(own()))
        task.model = keras.Sequential([keras.Input([None], dtype="int32"), *layers])
        return task

    task = built(keras.layers.Embedding(24, 8), keras.layers.Dense(5, name="new"))
    initial.load_weights(task, checkpoints.latest(str(own_unbroken)))
    saved = runs.tensors(checkpoints.latest(str(own_unbroken)))["model/embedding/embeddings"]
    np.testing.assert_array_equal(task.model.get_weights()[0], saved)
    assert "left as built: new/kernel, new/bias" in caplog.text
    assert "not loaded: dense/bias, dense/kernel" in caplog.text

    file = tmp_path / "a.weights.h5"
    task.model.save_weights(file)
    (tmp_path / "b.weights.h5").write_text("text")
    for layer, path, message in (
        (keras.layers.Embedding(24, 4), own_unbroken, "has the shape"),
        (keras.layers.Embedding(24, 8, name="other"), own_unbroken, "none of this model's"),
        (keras.layers.Embedding(24, 8), file, "it has 3 weight tensors"),
        (keras.layers.Embedding(24, 8), tmp_path / "b.weights.h5", "does not fit"),
        (keras.layers.Embedding(24, 8), tmp_path, "holds no checkpoint"),
        (keras.layers.Embedding(24, 8), own()["data"]["train"]["path"], "holds no checkpoint"),
        (keras.layers.Embedding(24, 8), tmp_path / "gone", "does not exist"),
    ):
        with pytest.raises(tfseq.CheckpointError, match=message):
            initial.load_weights(built(layer), str(path))

import logging
import os
import pathlib
import shutil
import signal

import numpy as np
import pytest
import tensorflow as tf
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import tfseq
from tests import support
from tests.training import runs
from tfseq.training import checkpoints, model_dir, strategies
from tfseq.training.loop import Trainer

pytestmark = pytest.mark.slow


def trainer(config, folder, strategy=None, **options):
    return Trainer(tfseq.load_config(config), str(folder), strategy, **options)


def signal_in_update(run, update, number):
    step = run.updater.step

    def signalling_step(batch, done, scale):
        if done + 1 == update:
            run.updater.step = step
            os.kill(os.getpid(), number)
        step(batch, done, scale)

    run.updater.step = signalling_step


@pytest.fixture
def trained(unbroken, tmp_path):
    return shutil.copytree(unbroken, tmp_path / "model")


@pytest.mark.core
def test_four_devices_with_accumulation_train_as_one_does(settings, corpus, unbroken, tmp_path):
    config = settings(batching={"max_sentences_per_device": 2}, data={"eval": corpus})
    run = trainer(config, tmp_path, strategies.make_strategy("mirrored"))
    assert run.run() is None
    assert runs.largest_difference(tmp_path, unbroken) < 1e-5
    for function in (run.updater.step_function, run.updater.apply_function):
        assert function.experimental_get_tracing_count() == 1

    events = EventAccumulator(str(tmp_path / "tensorboard")).Reload()
    figures = {tag: events.Tensors(tag)[-1].tensor_proto for tag in events.Tags()["tensors"]}
    assert {"train/tokens_per_second", "train/padding", "train/input_wait"} < figures.keys()
    config = tfseq.load_config(settings(data={"eval": corpus}))
    alone = model_dir.load_trained(str(unbroken), config)
    scores = alone.evaluate(tfseq.make_input_fn(config, "eval"))
    for name in ("bleu", "chrf", "loss"):
        assert tf.make_ndarray(figures[f"eval/{name}"]) == pytest.approx(scores[name], abs=1e-4)


@pytest.mark.core
def test_signals_save_and_other_devices_resume(settings, unbroken, tmp_path):
    handler = signal.getsignal(signal.SIGINT)
    two = runs.two_devices()
    for update, number, strategy in ((3, signal.SIGTERM, two), (7, signal.SIGINT, None)):
        run = trainer(settings(batching={"max_sentences_per_device": update}), tmp_path, strategy)
        signal_in_update(run, update, number)
        assert run.run() == number
        assert checkpoints.complete(str(tmp_path))[-1].endswith(f"0{update}")
    assert signal.getsignal(signal.SIGINT) is handler
    Trainer(model_dir.read_config(str(tmp_path)), str(tmp_path), two).run()
    assert runs.largest_difference(tmp_path, unbroken) < 1e-5


def test_a_checkpoint_resumes_with_prepared_ids_and_without(settings, unbroken, tmp_path, caplog):
    caplog.set_level(logging.INFO, "tfseq")
    config, folder = settings() | {"cache_dir": str(tmp_path / "cache")}, tmp_path / "model"
    for update, is_prepared in ((3, False), (7, True), (None, False)):
        if is_prepared:
            tfseq.prepare(config)
        else:
            shutil.rmtree(tmp_path / "cache", ignore_errors=True)
        caplog.clear()
        run = trainer(config, folder)
        signal_in_update(run, update, signal.SIGTERM)
        run.run()
        assert ("reading the prepared ids" in caplog.text) == is_prepared
    assert runs.largest_difference(folder, unbroken) < 1e-5


def test_minutes_count_over_restarts(settings, trained, caplog):
    spent = checkpoints.read_state(checkpoints.complete(str(trained))[-1]).seconds
    config = settings(training={"updates": 1000, "max_minutes": (spent + 0.001) / 60})
    run = trainer(config, trained)
    run.run()
    assert run.state.update == 11
    with caplog.at_level(logging.INFO, "tfseq"):
        run.run()
    assert run.state.update == 11 and "has finished" in caplog.text


def test_new_data_needs_restart_data_which_keeps_the_weights(settings, trained, tmp_path):
    config = settings(data={"train": runs.write_corpus(tmp_path, seed=1)}, training={"updates": 11})
    with pytest.raises(tfseq.CheckpointError, match="training data changed.*--restart_data"):
        trainer(config, trained)
    saved = runs.tensors(checkpoints.complete(str(trained))[-1])
    run = trainer(config, trained, restart_data=True)
    for name, variable in run.updater.variables.items():
        np.testing.assert_array_equal(variable, saved[name])
    run.run()
    assert run.state.position[:3] == [0, 0, 1]
    # A job that is restarted with the same flags must not go back to the start again.
    resumed = trainer(config, trained, restart_data=True)
    assert next(iter(resumed.input_fn()))["position"][:3].numpy().tolist() == [0, 0, 2]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"batching": {"max_sentences": 12}}, "batching or length limits changed"),
        ({"model": {"heads": 4}}, "model.heads is 4, but .* was trained with 2"),
    ],
)
def test_a_changed_run_is_refused(settings, unbroken, changes, message):
    with pytest.raises(tfseq.CheckpointError, match=message):
        trainer(settings(**changes), unbroken)


def test_two_swapped_tokens_are_refused_by_name(settings, corpus, tmp_path):
    words = sorted(set(pathlib.Path(corpus["files"]["source"]).read_text().split()))
    tokenizer = {"type": "whitespace", "vocabulary": str(tmp_path / "words.txt")}
    config = settings(features={"source": {"tokenizer": tokenizer}}, training={"updates": 1})
    support.write_lines(tmp_path / "words.txt", ["<blank>", "<s>", "</s>", *words])
    trainer(config, tmp_path / "model").run()
    words[:2] = words[1::-1]
    support.write_lines(tmp_path / "words.txt", ["<blank>", "<s>", "</s>", *words])
    with pytest.raises(tfseq.CheckpointError, match="vocabulary or tokenizer of source is not"):
        trainer(config, tmp_path / "model", restart_data=True)


def test_bad_eval_data_stops_the_run_before_it_writes(settings, corpus, tmp_path):
    source, short = corpus["files"]["source"], support.write_lines(tmp_path / "short", ["ba"])
    empty = dict.fromkeys(("source", "target"), support.write_lines(tmp_path / "empty", []))
    faults = [({}, "has no target"), ({"target": short}, "short"), (empty, "holds no examples")]
    for files, message in faults:
        with pytest.raises(tfseq.Error, match=message):
            trainer(settings(data={"eval": {"files": {"source": source, **files}}}), tmp_path / "m")
    assert not (tmp_path / "m").exists()


def test_divergence_is_reported_and_never_saved(settings, tmp_path):
    config = settings(training={"learning_rate": 1e38, "checkpoint_every": 1, "warmup_updates": 0})
    with pytest.raises(tfseq.Error, match="diverged"):
        trainer(config, tmp_path).run()
    for folder in checkpoints.complete(str(tmp_path)):
        assert all(np.isfinite(each).all() for each in runs.tensors(folder).values())


@pytest.mark.parametrize("precision", ["bfloat16", "float16"])
def test_mixed_precision_moves_the_weights_the_same_way(settings, unbroken, tmp_path, precision):
    run = trainer(settings(), tmp_path, precision=precision)
    table = run.updater.variables["model/embedding/table"]
    initial = table.numpy()
    run.run()
    expected = runs.tensors(checkpoints.complete(str(unbroken))[-1])["model/embedding/table"]
    assert 0 < np.linalg.norm(table - expected) < 0.1 * np.linalg.norm(expected - initial)


def test_a_float16_overflow_skips_the_update_and_halves_the_scale(settings, tmp_path):
    run = trainer(settings(training={"updates": 2}), tmp_path, precision="float16")
    run.state.loss_scale = 2.0**30
    table = run.updater.variables["model/embedding/table"]
    initial = table.numpy()
    run.run()
    assert run.state.loss_scale == 2.0**28
    np.testing.assert_array_equal(table, initial)


def test_jit_compile_needs_fixed_shapes_and_changes_nothing(settings, corpus, tmp_path, caplog):
    with pytest.raises(tfseq.ConfigError, match="fixed_shapes"):
        trainer(settings(), tmp_path, jit_compile=True)
    batching = {"method": "packed", "max_sentences": None, "max_tokens": 512, "fixed_shapes": 1}
    config = settings(batching=batching, training={"updates": 3})
    for feature in config["features"].values():
        feature["max_length"] = 32
    with caplog.at_level(logging.INFO, "tfseq"):
        trainer(config | {"data": {"train": corpus, "eval": corpus}}, tmp_path / "plain").run()
    assert "on data.eval: bleu" in caplog.text, "a packed run can be scored"
    trainer(config, tmp_path / "compiled", jit_compile=True).run()
    assert runs.largest_difference(tmp_path / "plain", tmp_path / "compiled") < 1e-4


@pytest.mark.parametrize("tf_config", ["", "{nonsense"])
def test_a_bad_tf_config_is_explained(monkeypatch, tf_config):
    monkeypatch.setenv("TF_CONFIG", tf_config)
    with pytest.raises(tfseq.ConfigError, match="TF_CONFIG is"):
        strategies.make_strategy("multi_worker")

"""Real processes: two workers on localhost, and SIGKILL."""

import re
import signal
import time

import pytest

import tfseq
from tests import support
from tests.training import own_tasks, runs
from tfseq.training import checkpoints
from tfseq.training.loop import Trainer

pytestmark = pytest.mark.slow

TRAIN = ["-m", "tfseq.train"]
_DYING = """
import os, signal
from tfseq import cli
from tfseq.training import checkpoints, updater

def dying(*arguments, original={function}):
    if {condition}:
        os.kill(os.getpid(), signal.SIGKILL)
    return original(*arguments)

{function} = dying
cli.main()
"""
_TRYING = """
import sys, tfseq
from tfseq.training import loop, strategies

strategy = strategies.make_strategy()
for config in {configs}:
    try:
        loop.Trainer(tfseq.load_config(config), sys.argv[-1], strategy)
    except tfseq.ConfigError as error:
        print(error, file=sys.stderr)
"""


def dying(function, condition):
    return ["-c", _DYING.format(function=function, condition=condition), "train"]


def run_together(programs, config, folder):
    """Each program's status and log. Several are the workers of one cluster."""
    flags = ["--config", config, "--model_dir", str(folder)]
    with runs.workers([[*each, *flags] for each in programs], folder) as (processes, logs):
        return [each.wait(600) for each in processes], [log.read_text() for log in logs]


def test_two_workers_lose_one_restart_and_end_as_one_device(settings, corpus, unbroken, tmp_path):
    config = settings(batching={"max_sentences_per_device": 4}, data={"eval": corpus})
    config, folder = runs.write_config(tmp_path / "config.yaml", config), tmp_path / "model"
    victim = dying("updater.Updater.apply", "arguments[1] == 6")
    statuses, logs = run_together([TRAIN, victim], config, folder)
    assert statuses == [1, -signal.SIGKILL], logs
    assert "error: Lost touch with another worker" in logs[0]

    statuses, logs = run_together([TRAIN, TRAIN], config, folder)
    assert statuses == [0, 0], logs
    assert all("on 2 devices, resuming after update 4" in log for log in logs)
    assert runs.largest_difference(folder, unbroken) < 1e-5
    assert ["on data.eval" in log for log in logs] == [True, False]
    assert len(list((folder / "tensorboard").iterdir())) == 2, "one file for each chief"


def test_workers_that_differ_all_stop_before_training(settings, tmp_path):
    other_model = support.train_sentencepiece(tmp_path / "sp", support.sentences(99), vocab_size=60)
    same, other_corpus = settings(), runs.write_corpus(tmp_path, seed=1)
    different = {
        "training data": settings(data={"train": other_corpus}),
        "vocabularies": runs.settings(other_model, same["data"]["train"]),
        "seed, batching or length limits": settings(batching={"max_sentences_per_device": 2}),
        "model or training settings": settings(model={"width": 32}),
    }
    config = runs.write_config(tmp_path / "config.yaml", same)
    programs = [
        ["-c", _TRYING.format(configs=configs)] for configs in ([same] * 4, [*different.values()])
    ]
    statuses, logs = run_together(programs, config, tmp_path / "model")
    assert statuses == [0, 0], logs
    for log in logs:
        assert re.findall("The workers differ in their (.*): replica 1", log) == list(different)
    assert not (tmp_path / "model").exists()


def test_a_kill_during_a_checkpoint_write_loses_nothing(settings, unbroken, tmp_path):
    config = runs.write_config(tmp_path / "config.yaml", settings(model={"dropout": 0.3}))
    broken, whole = tmp_path / "broken", tmp_path / "whole"
    victim = dying("checkpoints.write_atomically", "'update-00000008' in arguments[0]")
    statuses, logs = run_together([victim], config, broken)
    assert statuses == [-signal.SIGKILL], logs
    assert (broken / "checkpoints" / "update-00000008" / "variables.index").exists()
    assert checkpoints.complete(str(broken))[-1].endswith("6")

    for folder in (broken, whole):
        Trainer(tfseq.load_config(config), str(folder)).run()
    assert runs.largest_difference(broken, whole) < 1e-5
    assert runs.largest_difference(whole, unbroken) > 1e-3, "dropout had an effect"


def test_a_users_task_on_two_workers_ends_as_on_one_device(own, tmp_path):
    Trainer(own(own_tasks.Decaying), tmp_path / "alone").run()
    config = own_tasks.scored(own(own_tasks.Decaying, eval_every=4, best_metric="loss", patience=1))
    config = runs.write_config(tmp_path / "config.yaml", own_tasks.capped(config))
    statuses, logs = run_together([TRAIN, TRAIN], config, tmp_path / "model")
    assert statuses == [0, 0], logs
    assert runs.largest_difference(tmp_path / "model", tmp_path / "alone") < 1e-5


def test_a_users_task_with_dropout_ends_exactly_the_same_after_a_kill(own, tmp_path):
    config = own_tasks.capped(own(own_tasks.Noisy, checkpoint_every=3))
    config = runs.write_config(tmp_path / "config.yaml", config)
    devices = "--cpu_devices=2"
    victim = [*dying("updater.Updater.apply", "arguments[1] == 5"), devices]
    for program, folder, status in (
        (victim, "broken", -signal.SIGKILL),
        ([*TRAIN, devices], "broken", 0),
        ([*TRAIN, devices], "whole", 0),
    ):
        statuses, logs = run_together([program], config, tmp_path / folder)
        assert statuses == [status], logs
    assert runs.largest_difference(tmp_path / "broken", tmp_path / "whole") == 0


def test_sigterm_ends_a_worker_that_waits_for_the_others(own, tmp_path):
    config = runs.write_config(tmp_path / "config.yaml", own())
    waiting = [*TRAIN, "--config", config, "--model_dir", str(tmp_path / "model")]
    with runs.workers([waiting, ["-c", "pass"]], tmp_path / "model") as (processes, logs):
        while "Waiting" not in logs[0].read_text():
            assert processes[0].poll() is None, logs[0].read_text()
            time.sleep(0.2)
        # By now TensorFlow would have put its own handler in.
        time.sleep(1)
        processes[0].terminate()
        assert processes[0].wait(30) == -signal.SIGTERM

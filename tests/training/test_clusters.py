"""What goes wrong on shared machines and shared storage."""

import contextlib
import errno
import json
import shutil

import pytest
import tensorflow as tf

import tfseq
from tfseq.support import files
from tfseq.training import checkpoints, lock, strategies
from tfseq.training.loop import Trainer

CLUSTER = {"worker": ["localhost:1"], "evaluator": ["localhost:2"], "ps": ["localhost:3"]}


def test_a_second_run_in_one_folder_is_refused(settings, unbroken, tmp_path):
    folder = shutil.copytree(unbroken, tmp_path / "model")
    saved = (folder / "resolved_config.yaml").read_text()
    second = Trainer(tfseq.load_config(settings(training={"updates": 11})), str(folder))
    with contextlib.ExitStack() as first:
        lock.hold(str(folder), first)
        with pytest.raises(tfseq.CheckpointError, match="Another run is training"):
            second.run()
    last = folder / "checkpoints" / "update-00000010"
    shutil.copytree(last, last.with_name("update-00000012"))
    with pytest.raises(tfseq.CheckpointError, match="Another run has trained"):
        second.run()
    assert (folder / "resolved_config.yaml").read_text() == saved


def test_a_folder_without_locks_draws_a_warning(tmp_path, monkeypatch, caplog):
    def unsupported(*arguments):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr("fcntl.flock", unsupported)
    with contextlib.ExitStack() as stack:
        for folder in ("memory://model", str(tmp_path)):
            lock.hold(folder, stack)
            assert f"Cannot lock {folder}" in caplog.text


@pytest.mark.parametrize("failing", ["checkpoints", "state.json"])
def test_failing_storage_is_not_an_empty_folder(unbroken, monkeypatch, failing):
    def request(path, call, original=files.request):
        if path.endswith(failing):
            raise OSError("try later")
        return original(path, call)

    monkeypatch.setattr(files, "request", request)
    with pytest.raises(tfseq.CheckpointError, match="Cannot read .*try later"):
        checkpoints.complete(str(unbroken))


@pytest.fixture
def strategy_options(monkeypatch):
    """What a cluster's strategy would be given. No server is started."""
    monkeypatch.setattr(tf.distribute, "MultiWorkerMirroredStrategy", lambda _, options: options)

    def of(task_type):
        task = {"type": task_type, "index": 0}
        monkeypatch.setenv("TF_CONFIG", json.dumps({"cluster": CLUSTER, "task": task}))
        return strategies.make_strategy()

    return of


@pytest.mark.parametrize("task_type", ["evaluator", "ps"])
def test_only_workers_train(strategy_options, task_type):
    with pytest.raises(tfseq.ConfigError, match=f"the type '{task_type}'"):
        strategy_options(task_type)


@pytest.mark.parametrize(("gpus", "way"), [([], "AUTO"), (["GPU:0"], "NCCL")])
def test_gpu_workers_ask_for_nccl(strategy_options, monkeypatch, gpus, way):
    monkeypatch.setattr(tf.config, "list_physical_devices", lambda kind: gpus)
    assert strategy_options("worker").implementation.name == way

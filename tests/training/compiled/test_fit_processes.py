"""`fit` in processes of its own: on two workers, after SIGKILL, and on JAX."""

import os
import pathlib
import signal
import subprocess
import sys

import keras
import numpy as np
import pytest

import tfseq
from tests.training import runs
from tests.training.compiled import models

pytestmark = pytest.mark.slow

_WORKER = """
import pathlib, sys
import keras, numpy as np, tensorflow as tf, tfseq
from tests.training.compiled import models

folder, strategy = pathlib.Path(sys.argv[1]), tf.distribute.MultiWorkerMirroredStrategy()
for kind, features in (("tagger", []), ("language_model", ["text"])):
    with strategy.scope():
        model = getattr(models, kind)()
    config = models.config(folder, *features, max_sentences=10, max_sentences_per_device=3)
    saving = keras.callbacks.ModelCheckpoint(folder / f"{kind}.weights.h5", save_weights_only=True)
    history = tfseq.fit(model, config, epochs=2, model_dir=folder / kind, callbacks=[saving])
    scores = history.history["val_loss"]
    np.savez(folder / f"{kind}-{strategy.cluster_resolver.task_id}", scores, *model.get_weights())
"""
_DYING = """
import os, pathlib, signal, sys
import keras, tfseq
from tests.training.compiled import models

folder, model = pathlib.Path(sys.argv[1]), models.tagger(lambda: keras.layers.Dropout(0.3))
dying = keras.callbacks.LambdaCallback(
    on_train_batch_end=lambda batch, logs: batch == 3 and os.kill(os.getpid(), signal.SIGKILL)
)
config = models.config(folder) | {"training": {"checkpoint_every": 2}}
tfseq.fit(model, config, epochs=2, model_dir=folder / "run", callbacks=[dying])
"""


def test_two_workers_reach_the_weights_and_scores_of_one_device(tmp_path):
    pytest.importorskip("keras_hub")
    expected = {}
    models.config(tmp_path)
    with runs.workers([["-c", _WORKER, str(tmp_path)]] * 2, tmp_path / "log") as (workers, logs):
        for kind, features in (("tagger", []), ("language_model", ["text"])):
            model = getattr(models, kind)()
            history = tfseq.fit(model, models.config(tmp_path, *features), epochs=2, verbose=0)
            expected[kind] = model, [history.history["val_loss"], *model.get_weights()]
        assert [each.wait(600) for each in workers] == [0, 0], [x.read_text() for x in logs]
    for kind, (model, arrays) in expected.items():
        for worker in (0, 1):
            found = np.load(tmp_path / f"{kind}-{worker}.npz").values()
            assert models.largest_difference(found, arrays) < 1e-5
        model.load_weights(tmp_path / f"{kind}.weights.h5")
        assert models.largest_difference(model.get_weights(), arrays[1:]) < 1e-5


def test_a_run_that_gets_sigkill_in_mid_epoch_ends_bit_for_bit_as_an_unbroken_one(tmp_path):
    def weights(model_dir):
        model = models.tagger(lambda: keras.layers.Dropout(0.3))
        tfseq.fit(model, models.config(tmp_path), epochs=2, model_dir=model_dir, verbose=0)
        return model.get_weights()

    assert subprocess.call([sys.executable, "-c", _DYING, tmp_path]) == -signal.SIGKILL
    assert os.listdir(tmp_path / "run" / "checkpoints") == ["update-00000002"]
    assert models.largest_difference(weights(tmp_path / "run"), weights(None)) == 0


def test_the_same_calls_work_on_jax(tmp_path):
    pytest.importorskip("jax")
    on_jax = {"KERAS_BACKEND": "jax", "XLA_FLAGS": "--xla_force_host_platform_device_count=3"}
    chosen = "real_tokens or gradient or (capped and tagger) or killed or any_devices or says_so"
    tests = pathlib.Path(__file__).with_name("test_fit.py")
    command = [sys.executable, "-m", "pytest", tests, "-k", chosen, f"--basetemp={tmp_path}/run"]
    done = subprocess.run(command, env=os.environ | on_jax, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout

"""`max_tokens_per_device: auto`, with a stand-in for a device whose memory runs out."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import tfseq
from tests.training import runs
from tfseq.training import checkpoints
from tfseq.training.tasks.translation import Translation

pytestmark = pytest.mark.slow
AUTO = {"max_tokens_per_device": "auto"}


def within(room, ids):
    """The ids, unless they take more room than that."""

    def check(count):
        if count > room:
            raise MemoryError  # TensorFlow makes a ResourceExhaustedError of it.
        return count

    with tf.control_dependencies([tf.numpy_function(check, [tf.size(ids)], tf.int32)]):
        return tf.identity(ids)


def limit_translation(room, patch=setattr, loss=Translation.loss):
    def limited(self, batch, training):
        return loss(self, batch | {"target_ids": within(room, batch["target_ids"])}, training)

    patch(Translation, "loss", limited)


def found_cap(folder):
    return checkpoints.read_state(checkpoints.latest(str(folder))).found_cap


def test_an_update_that_does_not_fit_is_redone_in_smaller_steps(
    settings, corpus, unbroken, tmp_path, monkeypatch
):
    limit_translation(70, monkeypatch.setattr)
    config = settings(batching=AUTO, data={"eval": corpus}, decoding={"beam_size": 1})
    tfseq.Trainer(config, tmp_path).run()
    assert runs.largest_difference(unbroken, tmp_path) < 1e-4 and 40 < found_cap(tmp_path) <= 80
    assert "max_tokens_per_device: auto" in (tmp_path / "resolved_config.yaml").read_text()
    loaded = tfseq.load_trained(tmp_path).config
    assert loaded.batching_for("infer").max_tokens_per_device == found_cap(tmp_path)


def test_a_row_that_cannot_fit_is_an_error(settings, tmp_path, monkeypatch):
    limit_translation(1, monkeypatch.setattr)
    config = settings(batching=AUTO | {"max_sentences": 1})
    with pytest.raises(tfseq.Error, match=r"out of memory with 1 x \d+ tokens"):
        tfseq.Trainer(config, tmp_path).run()


def test_workers_agree_on_a_cap_before_the_first_update(settings, unbroken, tmp_path):
    config = runs.write_config(tmp_path / "config.yaml", settings(batching=AUTO))
    program = (
        "import sys; from tests.training.test_device_cap import limit_translation as limit; "
        "from tfseq import cli; limit(int(sys.argv[1])); sys.exit(cli.run(sys.argv[2:]))"
    )
    train = ["train", f"--config={config}", f"--model_dir={tmp_path / 'model'}"]
    programs = [["-c", program, str(room), *train] for room in (1000, 45)]
    with runs.workers(programs, tmp_path / "log") as (processes, logs):
        assert [each.wait(200) for each in processes] == [0, 0], logs[1].read_text()
    assert runs.largest_difference(unbroken, tmp_path / "model") < 1e-4
    assert found_cap(tmp_path / "model") < 60


def test_fit_lowers_it_too(small_model, corpus):
    class Limited(keras.layers.Embedding):
        def call(self, ids):
            return super().call(within(self.room, ids))

    def weights(room, batching):
        keras.utils.set_random_seed(0)
        model = keras.Sequential([layer := Limited(200, 200)])
        layer.room = room
        model.compile("sgd", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
        text = {"tokenizer": {"type": "sentencepiece", "model": small_model}, "eos": True}
        config = {
            "features": {"text": text},
            "data": {"train": {"files": {"text": corpus["files"]["source"]}}},
            "batching": {"max_sentences": 20} | batching,
        }
        tfseq.fit(model, config, verbose=0)
        return model.get_weights()[0]

    np.testing.assert_allclose(weights(150, AUTO), weights(10**6, {}), atol=1e-6)

import keras
import numpy as np
import pytest
import tensorflow as tf

import tfseq
from tests import questions
from tests.training import runs
from tfseq.training.tasks import make_task
from tfseq.training.updater import Updater

ADAM = {"adam_beta1": 0.7, "adam_beta2": 0.8, "adam_epsilon": 1e-4}


def test_updates_equal_keras_adam_on_the_mean_loss(settings):
    config = tfseq.load_config(settings(training={"weight_decay": 0.3, **ADAM}))
    dataset, task, reference = tfseq.make_input_fn(config)(), make_task(config), make_task(config)
    updater = Updater(task, tf.distribute.get_strategy(), dataset.element_spec, False)
    adam = keras.optimizers.AdamW(0.01, 0.3, *ADAM.values(), global_clipnorm=0.5)
    weights = reference.model.trainable_weights
    adam.exclude_from_weight_decay([each for each in weights if each.ndim == 1])
    for done, batch in enumerate(dataset.take(3)):
        updater.step(batch, done, 8.0)
        outcome = updater.apply(done + 1, 0.01, 8.0, 0.0, False)
        assert outcome.loss_count == outcome.figures[0] == int(batch["target_update_tokens"])
        assert outcome.gradient_norm > 0.5
        with tf.GradientTape() as tape:
            loss = reference.loss(batch, training=True)[0] / outcome.loss_count
        adam.apply(list(map(tf.convert_to_tensor, tape.gradient(loss, weights))), weights)
    for found, expected in zip(task.model.weights, weights, strict=True):
        np.testing.assert_allclose(found.numpy(), expected.numpy(), atol=1e-4)


@pytest.mark.slow
def test_each_replica_step_and_update_draws_its_own_masks(settings):
    config = tfseq.load_config(settings(model={"dropout": 0.5}))
    strategy = runs.two_devices()
    dataset = tfseq.make_input_fn(config)()
    with strategy.scope():
        updater = Updater(make_task(config), strategy, dataset.element_spec, False)
    batch, losses = next(iter(dataset)), []
    for update in (0, 1, 0):
        for _ in range(2):
            updater.step(batch, update, 1.0)
            losses.append([each[0] for each in updater._sums.values])
        updater.apply(1, 0.0, 1.0, 0.0, False)
    by_step = np.diff(np.reshape(losses, (3, 2, 2)), axis=1, prepend=0)
    assert np.diff(np.sort(by_step[:2], axis=None)).min() > 1e-3
    assert by_step[2] == pytest.approx(by_step[0])


@pytest.mark.parametrize("kind", ["sorted", "packed", "qa"])
@pytest.mark.slow
def test_the_step_computes_no_int32_for_each_token(settings, tmp_path, kind):
    """TensorFlow would run those operations on the host, and not on the GPU."""
    config = settings(model={"dropout": 0.1})
    if kind == "qa":
        config = questions.config(tmp_path, questions.synthetic(2)) | {"model": config["model"]}
    elif kind == "packed":
        config["batching"] = {"method": kind, "max_tokens": 64}
        config["features"] = {
            key: each | {"max_length": 32} for key, each in config["features"].items()
        }
    config = tfseq.load_config(config)
    spec = tfseq.make_input_fn(config)().element_spec
    updater = Updater(make_task(config), tf.distribute.get_strategy(), spec, False)
    operations = updater.step_function.get_concrete_function().graph.get_operations()
    on_host = [
        output
        for operation in operations
        for output in operation.outputs
        if output.dtype == tf.int32 and operation.type != "Placeholder"
        if output.shape.rank and output.shape.rank > 1 and not output.shape.is_fully_defined()
    ]
    assert len(operations) > 100 and on_host == []

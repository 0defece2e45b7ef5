"""Optimizers, penalties and layers' names: the trainer treats a user's model as Keras would."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import tfseq
from tests.training import own_tasks, runs
from tests.training.own_tasks import Bag
from tfseq.training import checkpoints, initial
from tfseq.training.tasks import make_task

pytestmark = pytest.mark.slow


def trained(config, folder):
    trainer = tfseq.Trainer(config, folder)
    trainer.run()
    return trainer.task.model


def built(config):
    return make_task(
        tfseq.load_config(config), batch_spec=tfseq.make_input_fn(config)().element_spec
    )


@pytest.mark.skipif(not hasattr(keras.optimizers, "ScheduleFreeAdamW"), reason="Keras is too old")
def test_an_optimizer_that_copies_the_weights_copies_those_of_init_from(
    own, own_unbroken, tmp_path
):
    class Copying(Bag):
        def build_optimizer(self):
            return keras.optimizers.ScheduleFreeAdamW(1e-6)

    model = trained(own(Copying, updates=2, init_from=str(own_unbroken)), tmp_path)
    before = tfseq.load_trained(own_unbroken).model.get_weights()
    for found, expected in zip(model.get_weights(), before, strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-4)


def with_layers(*names):
    class Named(Bag):
        def build_model(self):
            layers = [keras.layers.Dense(2, name=name) for name in names]
            return keras.Sequential([keras.layers.Embedding(24, 2), *layers])

    return Named


def test_a_layer_keeps_the_number_that_its_author_gave_it(own, tmp_path):
    old = trained(own(with_layers("layer_0", "layer_1", "head"), updates=1), tmp_path)
    task = built(own(with_layers("layer_1", "head_2")))
    fresh = task.model.get_layer("head_2").kernel.numpy()
    initial.load_weights(task, str(tmp_path))
    for name, expected in (("layer_1", old.get_layer("layer_1").kernel), ("head_2", fresh)):
        np.testing.assert_array_equal(task.model.get_layer(name).kernel, expected)


def test_a_head_that_learned_other_classes_is_not_loaded(own, own_unbroken):
    config = own()
    config["features"]["label"]["names"] = ["yes", "no"]
    with pytest.raises(tfseq.CheckpointError, match="would predict the old classes"):
        initial.load_weights(built(config), str(own_unbroken))


class Extras(keras.layers.Layer):
    """It adds its weight to the loss, and sets `scale` to 7 as a float8 layer would."""

    def build(self, shape):
        self.penalized = self.add_weight((), "ones", name="penalized")
        self.scale = self.add_weight((), "ones", name="scale")
        self.scale.overwrite_with_gradient = True

    def call(self, states):
        @tf.custom_gradient
        def scaled(states, scale):
            return states, lambda gradient: (gradient, tf.constant(7.0))

        self.add_loss(self.penalized * 1)
        return scaled(states, tf.convert_to_tensor(self.scale))


def test_each_call_adds_its_loss_and_a_gradient_may_overwrite(own, tmp_path):
    class TwoCalls(Bag):
        def middle(self):
            return [Extras()]

        def logits(self, batch, training=False):
            return super().logits(batch, training) + super().logits(batch, training)

        def build_optimizer(self):
            return keras.optimizers.SGD(0.1)

    class OneCall(TwoCalls):
        logits = Bag.logits

    config = own(TwoCalls, updates=1, clip_norm=None)
    assert trained(config, tmp_path / "two").layers[1].penalized.numpy() == pytest.approx(0.8)
    trainer = tfseq.Trainer(
        own_tasks.capped(own(OneCall, updates=1)), tmp_path / "one", runs.two_devices()
    )
    trainer.run()
    assert trainer.task.model.layers[1].scale.numpy() == 7


@pytest.mark.skipif(not hasattr(keras.optimizers, "MultiOptimizer"), reason="Keras is too old")
def test_each_part_of_a_multi_optimizer_trains_its_own_weights(own, tmp_path):
    class Several(Bag):
        def build_optimizer(self):
            still = {".*embeddings": keras.optimizers.SGD(0.0)}
            return keras.optimizers.MultiOptimizer(
                keras.optimizers.OptimizerMap(keras.optimizers.Adam(0.1), still)
            )

    trainer = tfseq.Trainer(own(Several, updates=2), tmp_path)
    before = trainer.task.model.get_weights()
    trainer.run()
    moved = [(a != b).any() for a, b in zip(before, trainer.task.model.get_weights(), strict=True)]
    assert moved == [False, True, True]


def test_a_tasks_rate_replaces_the_schedule_of_its_optimizer(own, tmp_path):
    class Waiting(own_tasks.Decaying):
        def learning_rate(self, updates):
            return 0.1 * updates

    trainer = tfseq.Trainer(own(Waiting, updates=2, checkpoint_every=1), tmp_path)
    bias = trainer.task.model.get_weights()[-1]
    trainer.run()
    first, second = map(runs.tensors, checkpoints.complete(str(tmp_path)))
    assert (first["model/dense/bias"] == bias).all() and (second["model/dense/bias"] != bias).all()


def test_an_option_may_differ_after_training_only_if_it_is_free(own, tmp_path):
    class Scaled(Bag):
        defaults = {"width": 8, "scale": 1, "top_k": 1}
        free_options = ("top_k",)

    config = own(Scaled, updates=1)
    trained(config, tmp_path)
    freely = tfseq.load_trained(tmp_path, tfseq.load_config(config, {"model.top_k": 5}))
    assert freely.options["top_k"] == 5
    with pytest.raises(tfseq.CheckpointError, match="model.scale is 2, but .* trained with 1"):
        tfseq.load_trained(tmp_path, tfseq.load_config(config, {"model.scale": 2}))


def test_restart_data_keeps_the_count_of_epochs(own, tmp_path):
    config = own(epochs=1, updates=100)
    trained(config, tmp_path)
    for epochs, update in ((1, 5), (2, 10)):
        config["training"]["epochs"] = epochs
        tfseq.Trainer(config | {"seed": 9}, tmp_path, restart_data=True).run()
        state = checkpoints.read_state(checkpoints.latest(str(tmp_path)))
        assert (state.epochs, state.update) == (epochs, update)

"""A user's Keras model under the trainer."""

import json

import keras
import numpy as np
import pytest
import tensorflow as tf

import tfseq
from tests import support
from tests.training import own_tasks, runs
from tests.training.own_tasks import Bag, Scored
from tfseq import cli
from tfseq.training import checkpoints, export, strategies
from tfseq.training.tasks import make_task

pytestmark = pytest.mark.slow


@pytest.mark.core
def test_four_devices_with_accumulation_train_as_one_does(own, own_unbroken, tmp_path):
    config = own_tasks.capped(own()) | {"model": {}}
    trainer = tfseq.Trainer(config, tmp_path, strategies.make_strategy("mirrored"), task=Bag)
    trainer.run()
    assert runs.largest_difference(tmp_path, own_unbroken) < 1e-5
    loaded = tfseq.load_trained(tmp_path).model.get_weights()
    for found, expected in zip(loaded, trainer.task.model.get_weights(), strict=True):
        np.testing.assert_array_equal(found, expected)


class Regular(Bag):
    def middle(self):
        return [keras.layers.Dense(4, kernel_regularizer="l2", kernel_constraint="unit_norm")]

    def build_optimizer(self):
        return keras.optimizers.SGD(momentum=0.9)

    def learning_rate(self, updates):
        return 0.1 / (updates + 1)


def test_an_optimizer_a_schedule_and_a_regularizer_act_as_in_keras(own, tmp_path):
    config = own(Regular, clip_norm=None, updates=4)
    trainer = tfseq.Trainer(own_tasks.capped(config), tmp_path, runs.two_devices())
    trainer.run()
    dataset = tfseq.make_input_fn(config)()
    task = make_task(tfseq.load_config(config), batch_spec=dataset.element_spec)
    optimizer, weights = task.build_optimizer(), task.model.trainable_weights
    for done, batch in enumerate(dataset.take(4)):
        with tf.GradientTape() as tape:
            loss = tf.divide(*task.loss(batch, True)) + sum(task.model.losses)
        optimizer.learning_rate = task.learning_rate(done)
        optimizer.apply(list(map(tf.convert_to_tensor, tape.gradient(loss, weights))), weights)
    for found, expected in zip(trainer.task.model.get_weights(), weights, strict=True):
        np.testing.assert_allclose(found, expected.numpy(), atol=1e-5)


def test_stock_dropout_draws_a_mask_for_each_replica_step_and_layer(own, tmp_path):
    masks = []

    class Spy(Bag):
        def middle(self):
            return [keras.layers.Dropout(0.5), keras.layers.Dropout(0.5)]

        def loss(self, batch, training):
            for layer in self.model.layers[1:3]:
                mask = layer(tf.ones([64]), training=training)
                tf.numpy_function(lambda each: masks.append(each.tobytes()), [mask], [])
            return super().loss(batch, training)

    tfseq.Trainer(own_tasks.capped(own(Spy, updates=2)), tmp_path, runs.two_devices()).run()
    assert len(set(masks)) == len(masks) == 2 * 3 * 2 * 2


class Adapted(keras.Model):
    def __init__(self, rows):
        super().__init__()
        self.embedding = keras.layers.Embedding(rows, 8, trainable=False)
        self.norm, self.head = keras.layers.BatchNormalization(), keras.layers.Dense(2, lora_rank=1)
        self.unused = self.add_weight(shape=(2, 2), initializer="ones", name="unused")
        self.counter = self.add_weight(shape=(), initializer="ones", dtype="int64", trainable=False)

    def call(self, ids, training=False):
        return self.head(self.norm(self.embedding(ids), training=training))


def test_frozen_weights_lora_batch_norm_and_mixed_precision(own, tmp_path, caplog):
    class Partly(Bag):
        def build_model(self):
            return Adapted(self.encoders["text"].tokenizer.vocab_size)

    config = own(Partly, weight_decay=0.5, checkpoint_every=4)
    trainer = tfseq.Trainer(config, tmp_path, precision="bfloat16")
    before = {name: each.numpy() for name, each in trainer.updater.variables.items()}
    trainer.run()
    after = runs.tensors(checkpoints.latest(str(tmp_path)))
    assert {name for name in after if np.array_equal(before[name], after[name])} == {
        f"model/{name}" for name in ("embedding/embeddings", "dense/kernel", "unused", "variable")
    }
    assert {"model/batch_normalization/moving_mean", "model/dense/lora_kernel_b"} < after.keys()
    assert "no gradient, and stay as they are: unused" in caplog.text
    assert trainer.task.model.head.compute_dtype == "bfloat16"
    assert keras.config.dtype_policy().name == "float32"
    assert tfseq.load_trained(tmp_path, task=Partly, average=2).model.counter.numpy() == 1


def test_xla_compiles_stock_dropout_and_batch_norm(own, tmp_path):
    fixed = {"features.text.max_length": 8, "batching.fixed_shapes": 1}
    config = tfseq.load_config(own(own_tasks.Noisy, updates=2), fixed)
    trainer = tfseq.Trainer(config, tmp_path, runs.two_devices(), jit_compile=True)
    trainer.run()
    assert trainer.task.model.layers[1].moving_mean.numpy().all()


def test_a_keras_hub_model_trains_with_lora(own, tmp_path):
    keras_hub = pytest.importorskip("keras_hub")

    class Tiny(Bag):
        def build_model(self):
            backbone = keras_hub.models.DistilBertBackbone(24, 1, 2, 8, 8)
            backbone.enable_lora(2)
            return keras_hub.models.DistilBertTextClassifier(backbone, 2, preprocessor=None)

        def logits(self, batch, training=False):
            ids = batch["text_ids"]
            mask = tf.sequence_mask(batch["text_length"], tf.shape(ids)[1])
            return self.model({"token_ids": ids, "padding_mask": mask}, training=training)

    trainer = tfseq.Trainer(own(Tiny, updates=2), tmp_path)
    trainer.run()
    moved = [each for each in trainer.task.model.weights if each.name == "lora_kernel_b"]
    assert moved and all(each.numpy().any() for each in moved)


def having(**methods):
    return type("Faulty", (Scored,), {"__module__": __name__, **methods})


def outside(self):
    self.extra = keras.layers.Dense(1)
    self.extra.build([None, 1])
    return Bag.build_model(self)


def test_a_faulty_task_is_explained_before_anything_is_written(own, tmp_path, monkeypatch):
    config = own_tasks.scored(own())
    opened = {mode: tfseq.make_input_fn(config, mode) for mode in ("train", "eval")}
    for module in ("start", "scoring"):
        name = f"tfseq.training.{module}.make_input_fn"
        monkeypatch.setattr(name, lambda _, mode, start=None: opened[mode])
    feed = tfseq.training.loop.Feed(tf.distribute.get_strategy(), opened["train"])
    monkeypatch.setattr("tfseq.training.loop.Feed", lambda *_: feed)
    faults = {
        "no subclass of tfseq.Task": dict,
        "has no build_model": tfseq.Task,
        "builds None": having(build_model=lambda self: None),
        "has no loss": having(loss=tfseq.Task.loss),
        "gives one tensor for loss": having(loss=lambda *given: Bag.loss(*given)[0]),
        r"the shapes \(None,\) and \(\)": having(loss=lambda _, batch, __: (batch["weight"], 1)),
        r"own_task.py:\d+: KeyError: 'lable'": having(loss=lambda _, batch, __: batch["lable"]),
        "depends on no trainable weight": having(loss=lambda *_: (1.0, 1), metrics=lambda *_: {}),
        "outside its model": having(build_model=outside),
        "for the metric a": having(metrics=lambda *_: {"a": 0.5}),
        "with clipnorm": having(build_optimizer=lambda _: keras.optimizers.SGD(clipnorm=1)),
    }
    for message, task in faults.items():
        with pytest.raises(tfseq.PluginError, match=message):
            tfseq.Trainer(config, tmp_path / "model", task=task)
    assert not (tmp_path / "model").exists()
    with pytest.raises(tfseq.ConfigError, match="no option 'widht'. Did you mean 'width'"):
        tfseq.load_config(config, {"model.widht": 4})


def test_a_loss_that_is_not_finite_leaves_the_last_checkpoint(own, tmp_path):
    class Late(Bag):
        def loss(self, batch, training):
            total, count = super().loss(batch, training)
            return total + tf.where(batch["position"][2] > 3, np.inf, 0.0), count

    with pytest.raises(tfseq.Error, match="the loss is not finite in update 4"):
        tfseq.Trainer(own(Late, checkpoint_every=1), tmp_path).run()
    assert checkpoints.latest(str(tmp_path)).endswith("03")


def test_a_changed_model_is_refused(own, own_unbroken, tmp_path):
    config = own()
    with pytest.raises(tfseq.CheckpointError, match="model.width is 4, but"):
        tfseq.load_trained(own_unbroken, tfseq.load_config(config, {"model.width": 4}))
    with pytest.raises(tfseq.CheckpointError, match="lacks model/batch_normalization/gamma"):
        tfseq.load_trained(own_unbroken, task=own_tasks.Noisy)
    swapped = tfseq.load_config(config, {"features.label.names": ["yes", "no"]})
    with pytest.raises(tfseq.CheckpointError, match="features.label.names is"):
        tfseq.load_trained(own_unbroken, swapped)
    with pytest.raises(tfseq.PluginError, match="has no outputs"):
        export.export_model(tfseq.load_trained(own_unbroken), str(tmp_path / "export"))


def test_names_auto_means_those_of_the_trained_model(own, own_unbroken):
    config = own() | {"data": {"train": {"records": [{"text": "w0", "label": "maybe"}]}}}
    config["features"]["label"]["names"] = "auto"
    assert tfseq.load_trained(own_unbroken, config).config.features["label"].names == ("no", "yes")


def test_the_commands_read_tables_and_plain_lines(own, own_unbroken, tmp_path, capfd):
    def run(command, *flags):
        task = f"--set=model.type={own_tasks.__name__}:Scored"
        assert cli.run([command, f"--model_dir={own_unbroken}", task, *flags]) == 0
        return [json.loads(line) for line in capfd.readouterr().out.splitlines()]

    table = own()["data"]["train"]["path"]
    texts, answers = zip(*(line.split(",") for line in support.read_lines(table)), strict=True)
    (scores,) = run("evaluate", f"--input={table}", f"--output={tmp_path}/found")
    found = list(map(json.loads, support.read_lines(tmp_path / "found")))
    right = [["no", "yes"][x["label"]] == y for x, y in zip(found, answers[1:], strict=True)]
    assert scores["accuracy"] == pytest.approx(np.mean(right)) and scores["accuracy"] > 0.7
    assert run("predict", f"--input={support.write_lines(tmp_path / 'a.csv', texts)}") == found
    assert run("predict", f"--input={support.write_lines(tmp_path / 'a', texts[1:])}") == found


def test_an_export_holds_the_tables_of_keras_layers(own, tmp_path):
    class Looking(Scored):
        def build_model(self):
            model = super().build_model()
            self.lookup = keras.layers.IntegerLookup(vocabulary=[7, 3])
            return model

        def outputs(self, batch):
            ids = tf.RaggedTensor.from_tensor(self.lookup(batch["text_ids"]), batch["text_length"])
            return {"ids": ids}

    export.export_model(make_task(tfseq.load_config(own(Looking))), str(tmp_path / "export"))
    found = tf.saved_model.load(str(tmp_path / "export"))(["w0 w4 w1", "w4"])
    assert found["ids"].numpy().tolist() == [[2, 1, 0], [1, 0, 0]]

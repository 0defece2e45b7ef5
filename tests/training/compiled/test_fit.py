"""`fit` and `evaluate`, on any backend of Keras. test_fit_processes.py runs them on JAX."""

import functools
import math

import keras
import numpy as np
import pytest

import tfseq
from tests.training.compiled import models
from tests.training.compiled.models import EVAL, TRAIN, cross_entropy, ids_of, tagger

fit = functools.partial(tfseq.fit, verbose=0)
evaluate = functools.partial(tfseq.evaluate, verbose=0)


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    return functools.partial(models.config, tmp_path_factory.mktemp("corpus"))


def tagging_scores(model, records):
    """The mean loss and the accuracy over all words, in NumPy."""
    table, kernel, bias = model.get_weights()
    logits = table[np.concatenate([ids_of(each) for each in records])] @ kernel + bias
    tags = np.concatenate([each["tags"] for each in records])
    return cross_entropy(logits, tags), logits.argmax(-1) == tags


@pytest.mark.parametrize(
    "batching",
    [
        {"max_sentences": 1},
        {"max_tokens": 64, "max_tokens_per_device": 16},
        {"method": "packed", "max_tokens": 24},
        {"fixed_shapes": 1, "max_sentences": 8},
    ],
    ids=str,
)
@pytest.mark.slow
def test_scores_are_means_over_real_tokens_for_any_batching(config, batching):
    weighted = keras.metrics.SparseCategoricalAccuracy("weighted")
    model = tagger(weighted_metrics=[weighted])
    losses, right = tagging_scores(model, EVAL)
    weights = np.concatenate([[each["weight"]] * len(each["tags"]) for each in EVAL])
    assert evaluate(model, config("words", "tags", "weight", **batching)) == pytest.approx(
        {
            "loss": (losses * weights).mean(),
            "accuracy": right.mean(),
            "weighted": (right * weights).sum() / weights.sum(),
        },
        rel=1e-5,
    )


def test_an_update_is_the_gradient_of_the_mean_over_its_tokens(config):
    model = tagger(optimizer=keras.optimizers.SGD(1.0))
    (losses, right), (table, kernel, _) = tagging_scores(model, TRAIN), model.get_weights()
    history = fit(model, config(max_sentences=50, max_sentences_per_device=7)).history
    logits = table[np.concatenate([ids_of(each) for each in TRAIN])] @ kernel
    tags = np.concatenate([each["tags"] for each in TRAIN])
    errors = np.exp(logits) / np.exp(logits).sum(-1, keepdims=True) - np.eye(3)[tags]
    np.testing.assert_allclose(model.get_weights()[2], -errors.mean(0), atol=1e-6)
    after = tagging_scores(model, EVAL)
    expected = [losses.mean(), right.mean(), after[0].mean(), after[1].mean()]
    found = [history[name][0] for name in ("loss", "accuracy", "val_loss", "val_accuracy")]
    assert found == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("kind", ["tagger", pytest.param("language_model", marks=pytest.mark.slow)])
def test_three_capped_devices_reach_the_weights_of_one(config, kind):
    features = ["text"] if kind == "language_model" else []
    if features:
        pytest.importorskip("keras_hub")
    alone = getattr(models, kind)()
    before = alone.get_weights()
    expected = fit(alone, config(*features), epochs=2).history
    with models.three_devices():
        spread = getattr(models, kind)()
        capped = config(*features, max_sentences=10, max_sentences_per_device=2)
        found = fit(spread, capped, epochs=2).history
    assert models.largest_difference(alone.get_weights(), spread.get_weights()) < 1e-5
    assert models.largest_difference(alone.get_weights(), before) > 0.1
    assert found == {name: pytest.approx(each, rel=1e-5) for name, each in expected.items()}


@pytest.mark.parametrize("bos", [False, True])
def test_a_language_model_predicts_each_token_once_from_the_one_before(config, bos):
    model, settings = tagger(classes=models.ROWS), config("text", method="packed", max_tokens=36)
    settings["features"]["text"] = settings["features"]["text"] | {"bos": bos, "max_length": 9}
    table, kernel, bias = model.get_weights()
    inputs = np.concatenate([[1, *ids_of(each)] for each in EVAL])
    labels = np.concatenate([[*ids_of(each), 2] for each in EVAL])
    expected = cross_entropy(table[inputs] @ kernel + bias, labels).mean()
    assert evaluate(model, settings)["loss"] == pytest.approx(expected, rel=1e-5)


@pytest.mark.slow
def test_two_outputs_each_have_their_own_mean(config):
    def joint():
        keras.utils.set_random_seed(0)
        ids = keras.Input([None], dtype="int32", name="words_ids")
        states = keras.layers.Embedding(models.ROWS, 8)(ids)
        outputs = {
            "label": keras.layers.Dense(1, "sigmoid", kernel_regularizer="l2")(states[:, 0]),
            "tags": keras.layers.Dense(3, "softmax")(states),
        }
        losses = {"label": "binary_crossentropy", "tags": "sparse_categorical_crossentropy"}
        return models.compiled(
            keras.Model(ids, outputs),
            loss=losses,
            loss_weights={"label": 0.5, "tags": 1.0},
            metrics={"label": ["accuracy"], "tags": ["accuracy"]},
        )

    settings, target = config("words", "tags", "label"), ["tags", "label"]
    model = joint()
    penalty, scores = float(sum(model.losses)), evaluate(model, settings, target=target)
    rows = [model(ids_of(each)[None]) for each in EVAL]
    chances = [float(row["label"][0, 0]) for row in rows]
    chances = [p if each["label"] else 1 - p for p, each in zip(chances, EVAL, strict=True)]
    assert scores["label_loss"] == pytest.approx(-np.log(chances).mean(), rel=1e-5)
    assert scores["label_accuracy"] == pytest.approx(np.mean(np.array(chances) > 0.5))
    assert scores["loss"] == pytest.approx(
        scores["tags_loss"] + scores["label_loss"] / 2 + penalty, rel=1e-5
    )
    capped = joint()
    fit(model, settings, target=target)
    settings["batching"] = {"max_sentences": 10, "max_sentences_per_device": 3}
    fit(capped, settings, target=target)
    assert models.largest_difference(model.get_weights(), capped.get_weights()) < 1e-5


class Killed(Exception):
    pass


def dies_after(updates):
    seen = []

    def count(batch, logs):
        seen.append(batch)
        if len(seen) == updates:
            raise Killed

    return keras.callbacks.LambdaCallback(on_train_batch_end=count)


@pytest.mark.slow
def test_a_killed_run_ends_bit_for_bit_as_an_unbroken_one(config, tmp_path):
    settings = config() | {"training": {"checkpoint_every": 2}}

    def run(folder, *more):
        model = tagger(keras.layers.BatchNormalization, lambda: keras.layers.Dropout(0.3))
        # The scores only get better, so each epoch after the first counts as a worse one.
        watched = {"monitor": "val_loss", "mode": "max"}
        callbacks = [
            keras.callbacks.LearningRateScheduler(lambda epoch, rate: rate * 0.9),
            keras.callbacks.ReduceLROnPlateau(patience=2, **watched),
            keras.callbacks.EarlyStopping(patience=3, restore_best_weights=True, **watched),
        ]
        history = fit(model, settings, epochs=9, model_dir=folder, callbacks=[*callbacks, *more])
        return history.epoch, history.history, [each.tolist() for each in model.get_weights()]

    unbroken = run(None)
    assert unbroken[0] == [0, 1, 2, 3]
    with pytest.raises(Killed):
        run(tmp_path, dies_after(13))
    assert run(tmp_path) == unbroken
    assert run(tmp_path, dies_after(1)) == unbroken


@pytest.mark.slow
def test_backup_and_restore_keeps_the_place_in_the_data(config, tmp_path):
    def run(*more):
        model, backup = tagger(), keras.callbacks.BackupAndRestore(str(tmp_path), save_freq=2)
        fit(model, config(), epochs=2, callbacks=[backup, *more])
        return [each.tolist() for each in model.get_weights()]

    unbroken = run()
    assert not (tmp_path / "checkpoints").exists()
    with pytest.raises(Killed):
        run(dies_after(8))
    assert run(dies_after(5)) == unbroken


@pytest.mark.slow
def test_keras_s_callbacks_and_progress_bar_work(config, tmp_path, capsys):
    model = tagger()
    callbacks = [
        keras.callbacks.ModelCheckpoint(tmp_path / "best.keras", save_best_only=True),
        keras.callbacks.TensorBoard(tmp_path / "logs"),
    ]
    history = tfseq.fit(model, config(), epochs=2, callbacks=callbacks)
    assert "Epoch 2/2" in (shown := capsys.readouterr().out) and "5/5" in shown
    loaded = keras.saving.load_model(tmp_path / "best.keras")
    assert tfseq.evaluate(loaded, config())["loss"] == pytest.approx(history.history["val_loss"][1])
    assert int(loaded.optimizer.iterations) == 10
    assert len(list(tmp_path.glob("logs/*/events*"))) == 2


@pytest.mark.slow
def test_the_config_may_limit_the_updates_and_float16_scales_the_loss(config):
    keras.config.set_dtype_policy("mixed_float16")
    try:
        model = tagger()
    finally:
        keras.config.set_dtype_policy("float32")
    history = tfseq.fit(model, config() | {"training": {"updates": 7}}).history
    assert int(model.optimizer.iterations) == 7
    assert history["val_loss"][1] < history["val_loss"][0] < math.log(3)


@pytest.mark.slow
def test_no_row_is_wholly_masked(config):
    class Unmasked(keras.layers.Layer):
        """Its loss is not finite for a row without tokens, which cuDNN's LSTM refuses."""

        def call(self, states, mask=None):
            return states / keras.ops.sum(keras.ops.cast(mask, "float32"), 1)[:, None, None]

    layers = [keras.layers.Embedding(models.ROWS, 4, mask_zero=True), Unmasked()]
    model = models.compiled(keras.Sequential([*layers, keras.layers.Dense(3)]))
    history = fit(model, config(fixed_shapes=1, max_sentences=16)).history
    assert np.isfinite(history["val_loss"]).all()


@pytest.mark.parametrize(
    ("make", "options", "message"),
    [
        (lambda: keras.Sequential([keras.layers.Dense(1)]), {}, "Call model.compile"),
        (lambda: tagger(loss=lambda y, p: keras.ops.mean(p)), {}, "take no mean in it"),
        (tagger, {"inputs": "word_ids"}, "Did you mean 'words_ids'"),
        (tagger, {"epochs": 0}, "epochs is 0"),
        (
            lambda: tagger(optimizer=keras.optimizers.SGD(gradient_accumulation_steps=2)),
            {},
            "max_tokens_per_device",
        ),
    ],
)
@pytest.mark.slow
def test_what_cannot_be_right_is_refused(config, make, options, message):
    with pytest.raises(tfseq.ConfigError, match=message):
        fit(make(), config(), **options)


def test_mean_over_tokens_gives_the_same_step_on_any_devices():
    ids = np.random.default_rng(0).integers(0, models.ROWS, (6, 5))
    weights = (np.arange(5) < np.array([1, 1, 2, 5, 5, 4])[:, None]).astype("float32")

    def step():
        loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
        model = tagger(optimizer=keras.optimizers.SGD(1.0), loss=tfseq.MeanOverTokens(loss))
        losses = cross_entropy(np.reshape(model(ids), (30, 3)), ids.ravel() % 3)
        history = model.fit(ids, ids % 3, sample_weight=weights, shuffle=False, verbose=0).history
        assert history["loss"] == [pytest.approx(losses[weights.ravel() > 0].mean(), rel=1e-5)]
        return model.get_weights()

    alone = step()
    with models.three_devices():
        assert models.largest_difference(alone, step()) < 1e-6


@pytest.mark.skipif(not models.IS_JAX, reason="it is about JAX's backend")
def test_what_needs_tensorflow_says_so(config, tmp_path):
    with pytest.raises(tfseq.ConfigError, match="needs Keras's TensorFlow backend"):
        tfseq.Trainer(config(), tmp_path, task=tfseq.Task)

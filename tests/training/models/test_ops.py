import keras
import numpy as np
import pytest
import tensorflow as tf

from tfseq.training.models import ops

RNG = np.random.default_rng(0)


def random(*shape):
    return tf.constant(RNG.normal(size=shape), tf.float32)


def assert_same_values_and_gradients(ours, reference, *inputs):
    upstream = random(*reference(*inputs).shape)
    results = []
    for function in (ours, reference):
        with tf.GradientTape() as tape:
            tape.watch(inputs)
            value = function(*inputs)
        results.append([value, *map(tf.convert_to_tensor, tape.gradient(value, inputs, upstream))])
    for found, expected in zip(*results, strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(("smoothing", "scale"), [(0.0, 1), (0.1, 1), (0.1, 30)])
def test_cross_entropy_equals_keras(smoothing, scale):
    labels = tf.constant([3, 0, 3, 10, 7])

    def reference(states, table):
        logits = tf.matmul(states, table, transpose_b=True)
        return keras.losses.categorical_crossentropy(
            tf.one_hot(labels, 11), logits, True, smoothing
        )

    assert_same_values_and_gradients(
        lambda states, table: ops.cross_entropy(states, table, labels, smoothing),
        reference,
        random(5, 8) * scale,
        random(11, 8),
    )


def test_standardize_equals_keras():
    def reference(states):
        return keras.ops.rms_normalization(states, epsilon=1e-5)

    assert_same_values_and_gradients(ops.standardize, reference, random(6, 8))


def test_dropout_keeps_the_mean_and_depends_on_the_seed_alone():
    ones = tf.ones([301, 333])
    dropout = ops.Dropout(0.3, tf.constant([1, 2]))
    first, second = dropout(ones).numpy(), dropout(ones).numpy()
    assert (first == 0).mean() == pytest.approx(0.3, abs=0.01)
    assert first.mean() == pytest.approx(1, abs=0.01)
    assert ((first == 0) & (second == 0)).mean() == pytest.approx(0.3**2, abs=0.01)
    np.testing.assert_array_equal(ops.Dropout(0.3, tf.constant([1, 2]))(ones), first)

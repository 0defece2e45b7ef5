import numpy as np
import tensorflow as tf

from tfseq.config.training import Model
from tfseq.training.models.layers import TokenPlaces
from tfseq.training.models.transformer import Transformer

SIZE = Model(layers=2, width=16, feed_forward=24, heads=2)


def test_cached_steps_equal_one_pass_over_the_whole_target():
    model, rng = Transformer(SIZE, 13, 11), np.random.default_rng(0)
    ids = tf.constant(rng.integers(13, size=(2, 5)), tf.int32)
    targets = tf.constant(rng.integers(11, size=(2, 3, 4)), tf.int32)
    source, past = model.encode(ids, TokenPlaces.padded(ids, [5, 2])), model.empty_past(6)
    stepwise = []
    for position in range(4):
        found, past = model.step(source, past, targets[:, :, position], tf.constant(position))
        stepwise.append(found)

    ids, targets = tf.repeat(ids, 3, 0), tf.reshape(targets, [6, 4])
    source = model.encode(ids, TokenPlaces.padded(ids, [5, 5, 5, 2, 2, 2]))
    states = model(source, targets, TokenPlaces.padded(targets, [4] * 6))
    whole = tf.nn.log_softmax(states @ tf.transpose(model.embedding.table.value))
    np.testing.assert_allclose(np.stack(stepwise, 1).reshape(24, 11), whole, atol=1e-5)


def test_checkpoint_names_are_stable_and_cover_every_weight():
    model = Transformer(SIZE, 13, 11)
    names = model.named_weights()
    assert {id(each) for each in names.values()} == {id(each) for each in model.weights}
    assert {
        "embedding/table",
        "source_embedding/table",
        "encoder/blocks/1/attention/query/kernel",
        "decoder/0/source_attention/norm/gain",
        "decoder/1/feed_forward/inner/kernel",
        "norm/gain",
    } < names.keys()
